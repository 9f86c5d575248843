"""What both sides know of match keys: the `layout` in the terms, its `recipes`, and what `agreement` in them shows."""
