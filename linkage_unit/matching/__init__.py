"""From filters to links (`pipeline.py`) or to person keys (`clusters`). Arrays in, arrays out: no HTTP, no storage."""
