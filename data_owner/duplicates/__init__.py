"""Finding the rows of one file that are one person, from the plaintext and with no labels."""
