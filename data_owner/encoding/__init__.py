"""Cleaned records to keyed Bloom filters: tokens, then positions. docs/encoding.md specifies them bit for bit."""

from data_owner.encoding.encoder import Encoder, set_bit_bounds

__all__ = ["Encoder", "set_bit_bounds"]
