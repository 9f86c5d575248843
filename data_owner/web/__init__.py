"""The page that does an owner's work in a browser, over the same calls and homes as the commands."""
