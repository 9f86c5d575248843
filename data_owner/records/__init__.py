"""From a file to encodings: `reading`, then cleaning and encoding by one of the `schemes`, and `screening`."""
