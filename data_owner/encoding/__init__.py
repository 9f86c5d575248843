"""Cleaned records to keyed Bloom filters. docs/encoding.md specifies the result bit for bit."""

import hmac
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.encoding.tokens import tokeniser
from protocol.schema import Kind, Schema

_DRAWS = 400
_EVIDENCE = {Kind.NAME: 10, Kind.DATE: 12, Kind.TEXT: 8, Kind.CODE: 7, Kind.CATEGORY: 3, Kind.NUMBER: 4}


class Encoder:
    def __init__(self, schema: Schema, master: bytes) -> None:
        self._schema = schema
        self._master = master
        self._token_bits = lru_cache(1 << 16)(self._draw)

    def _draw(self, label: str, token: str, count: int) -> int:
        blocks = (
            hmac.digest(self._master, f"{label}:{at}:{token}".encode(), "sha256") for at in range(count // 16 + 1)
        )
        positions = np.frombuffer(b"".join(blocks), ">u2")[:count] % self._schema.filter_bits
        return sum({1 << position for position in positions.tolist()})

    def encode(self, cleaned: pl.DataFrame) -> NDArray[np.uint8]:
        """One packed filter for each row."""
        size = self._schema.filter_bits // 8
        filters = np.zeros((len(cleaned), size), np.uint8)
        total = sum(_EVIDENCE[field.kind] * field.weight for field in self._schema.fields.values())
        for name, field in self._schema.fields.items():
            budget = _DRAWS * _EVIDENCE[field.kind] * field.weight / total
            values = cleaned[name].drop_nulls().unique().sort()
            table = [bytes(size)]
            for tokens in map(tokeniser(field), values):
                bits = 0
                for token in tokens:
                    label = "" if field.kind is Kind.NAME else name
                    bits |= self._token_bits(label, token, max(1, round(budget / len(tokens))))
                table.append(bits.to_bytes(size))
            rows = cleaned[name].cast(pl.String).rank("dense").fill_null(0).to_numpy()
            filters |= np.frombuffer(b"".join(table), np.uint8).reshape(-1, size)[rows]
        return filters


def set_bit_bounds(schema: Schema) -> tuple[int, int]:
    """The fewest and the most set bits that a record's filter may have."""
    return 16, schema.filter_bits * 3 // 5
