"""Talking to the linkage unit: a `session`, and the `steps` of `link` from `handshake` to `results`."""
