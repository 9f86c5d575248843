"""Cleaned records to keyed Bloom filters: tokens, then positions. docs/spec/encoding.md specifies them bit for bit."""
