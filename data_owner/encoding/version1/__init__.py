"""Match keys 1, which only stored projects use. docs/spec/match-keys-1.md specifies them."""
