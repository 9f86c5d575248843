"""ALIAS: this file goes once tests/linkage_bench/test_privacy.py calls `encoding_of`."""

from data_owner.encoding import encoding_of
from data_owner.encoding.interface import Encoder as _Encoder
from protocol.schema import Schema


def Encoder(schema: Schema, master: bytes) -> _Encoder:  # noqa: N802
    """ALIAS."""
    return encoding_of(schema).encoder(master)
