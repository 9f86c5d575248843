"""A first schema for a file: its `columns` and `ids` are judged, and a `draft` is written with `expectations`."""
