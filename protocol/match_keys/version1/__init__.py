"""What both sides know of match keys 1, which only stored projects use: their `recipes`, and what `agreement` shows."""
