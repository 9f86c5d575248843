"""Match keys: from a file's signatures to each person's slots. docs/spec/match-keys.md specifies them."""
