"""Batches of cleaned records to packed filters.

Records repeat values and values repeat tokens, so each is worked out once and remembered. A value's bits are one
Python integer, which ORs a whole filter at a time; numpy spreads the values' bits over the records.
"""

from functools import lru_cache, reduce
from itertools import repeat
from operator import or_

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.encoding.positions import BITS, hasher
from data_owner.encoding.tokens import tokeniser
from protocol.schema import Kind, Profile, Schema

MAX_VALUE_LENGTH = 256

# Shared among the fields. An entry takes about 400 bytes.
_REMEMBERED_VALUES = 300_000
_REMEMBERED_TOKENS = 200_000


class Encoder:
    """Encodes any number of batches in bounded memory."""

    def __init__(self, schema: Schema, master: bytes) -> None:
        self._schema = schema
        self._fields = {name: _FieldEncoder(schema, name, master) for name in schema.fields}

    def encode(self, cleaned: pl.DataFrame) -> NDArray[np.uint8]:
        """One packed filter for each row. `cleaned` has a text column for each field, with null for missing."""
        filters = np.zeros((len(cleaned), BITS[self._schema.encoding.profile] // 8), np.uint8)
        salts = self._salts(cleaned)
        for name, field in self._fields.items():
            values = cleaned[name].cast(pl.String).str.head(MAX_VALUE_LENGTH).replace("", None)
            filters |= field.encode(values if salts is None else salts + "|" + values)
        return _fold(filters) if self._schema.encoding.fold else filters

    def _salts(self, cleaned: pl.DataFrame) -> pl.Series | None:
        """A date salts by its year alone, since any error in the salt costs the link."""
        if (name := self._schema.encoding.salt) is None:
            return None
        length = 4 if self._schema.fields[name].kind is Kind.DATE else MAX_VALUE_LENGTH
        return cleaned[name].cast(pl.String).str.head(length).fill_null("")


class _FieldEncoder:
    def __init__(self, schema: Schema, name: str, master: bytes) -> None:
        self._bits = BITS[schema.encoding.profile]
        self._tokenise = tokeniser(schema.fields[name], schema.encoding.profile)
        self._positions = hasher(schema, name, master)
        self._value_bits = lru_cache(_REMEMBERED_VALUES // len(schema.fields))(self._encode_value)
        self._token_bits = lru_cache(_REMEMBERED_TOKENS // len(schema.fields))(self._encode_token)

    def encode(self, values: pl.Series) -> NDArray[np.uint8]:
        distinct = values.drop_nulls().unique()
        size = self._bits // 8
        table = b"".join([*map(self._value_bits, distinct.to_list()), bytes(size)])
        rows = values.cast(pl.Enum(distinct)).to_physical().cast(pl.UInt32).fill_null(len(distinct))
        return np.frombuffer(table, np.uint8).reshape(-1, size).take(rows.to_numpy(), axis=0)

    def _encode_value(self, salted: str) -> bytes:
        salt, bar, value = salted.rpartition("|")
        tokens = self._tokenise(value)
        if bar:
            tokens = {salt + bar + token for token in tokens}
        return reduce(or_, map(self._token_bits, tokens, repeat(len(tokens)))).to_bytes(self._bits // 8)

    def _encode_token(self, token: str, tokens_in_value: int) -> int:
        bit_zero = 1 << self._bits - 1
        bits = 0
        for position in self._positions(token.encode(), tokens_in_value):
            bits |= bit_zero >> position
        return bits


def _fold(filters: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Bit by bit, since half of the paper's 1,000 bits is no whole number of bytes."""
    first, second = np.hsplit(np.unpackbits(filters, axis=1), 2)
    return np.packbits(first ^ second, axis=1)


def set_bit_bounds(schema: Schema) -> tuple[int, int]:
    """The fewest and the most set bits that a record's filter may have.

    A complete record sets about 275 of 1,024 bits, and the lower bound is a twentieth of that. Folding tends to
    half full and no further. Only the paper's profile, with its fixed count per token, fills up with long values.
    """
    if schema.encoding.fold:
        return 14, schema.filter_bits * 5 // 8
    if schema.encoding.profile is Profile.PAPER:
        return 14, schema.filter_bits * 9 // 10
    return 14, schema.filter_bits * 3 // 8
