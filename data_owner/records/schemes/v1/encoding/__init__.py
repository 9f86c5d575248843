"""Cleaned records to keyed Bloom filters: tokens, then positions. docs/encoding.md specifies them bit for bit."""
