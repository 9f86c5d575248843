"""What both sides know of match keys: the `layout` in the terms, the `patterns` of pairs, and their `evidence`."""
