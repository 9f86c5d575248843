"""Batches of cleaned records to packed filters.

Records repeat values and values repeat tokens, so a batch is reduced to its distinct values, and those to their
distinct tokens. Only a token that has not been seen lately is hashed; all the rest is array work.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.encoding.positions import BITS, hasher
from data_owner.encoding.tokens import TOKEN_BYTES, Tokens, digests, tokeniser
from protocol.schema import Kind, Profile, Schema

Filters = NDArray[np.uint8]

_MAX_VALUE_LENGTH = 256
_CHARACTERS_AT_ONCE = 200_000
_REMEMBERED_TOKENS = 300_000  # shared among the fields; about 300 bytes each


class Encoder:
    """Encodes any number of batches, and keeps no value from one to the next."""

    def __init__(self, schema: Schema, master: bytes) -> None:
        self._schema = schema
        self._fields = {name: _FieldEncoder(schema, name, master) for name in schema.fields}

    def encode(self, cleaned: pl.DataFrame) -> Filters:
        """One packed filter for each row. `cleaned` has a text column for each field, with null for missing."""
        values = cleaned.select(pl.col(list(self._fields)).cast(pl.String).str.head(_MAX_VALUE_LENGTH))
        salts = self._salts(values)
        filters = np.zeros((len(values), BITS[self._schema.encoding.profile] // 8), np.uint8)
        for name, field in self._fields.items():
            filters |= field.encode(values[name], salts)
        return _fold(filters) if self._schema.encoding.fold else filters

    def _salts(self, values: pl.DataFrame) -> Tokens | None:
        """A date salts by its year alone, since any error in the salt costs the link."""
        if (name := self._schema.encoding.salt) is None:
            return None
        texts = values[name].str.head(4) if self._schema.fields[name].kind is Kind.DATE else values[name]
        distinct, places = _factorise(texts.fill_null(""))
        return digests(distinct.to_list())[places]


class _FieldEncoder:
    def __init__(self, schema: Schema, name: str, master: bytes) -> None:
        self._bytes = BITS[schema.encoding.profile] // 8
        self._tokenise = tokeniser(schema.fields[name], schema.encoding.profile)
        self._positions = hasher(schema, name, master)
        self._mask = lru_cache(_REMEMBERED_TOKENS // len(schema.fields))(self._new_mask)

    def encode(self, values: pl.Series, salts: Tokens | None) -> Filters:
        values = values.fill_null("")
        if salts is not None:  # equal values no longer give equal bits
            return self._encode_each(values, salts)
        distinct, places = _factorise(values)
        return self._encode_each(distinct, np.zeros(len(distinct), np.uint64)).take(places, axis=0)

    def _encode_each(self, values: pl.Series, salts: Tokens) -> Filters:
        filters = np.zeros((len(values), self._bytes), np.uint8)
        for rows in _rows_of_like_length(values):
            filters[rows] = self._union(self._tokenise(values[rows].to_list()), salts[rows])
        return filters

    def _union(self, tokens: Tokens, salts: Tokens) -> Filters:
        tokens.sort(axis=1)
        counts = np.diff(tokens, axis=1, prepend=np.uint64(0)) != 0  # neither a zero nor a repeat
        # A token's bits depend on how many tokens its value has, which fits in the two bytes that a token leaves free.
        keys = ((tokens ^ salts[:, None]) << 16 | counts.sum(axis=1, keepdims=True, dtype=np.uint64)) * counts
        distinct, places = _factorise(pl.Series(keys.ravel()))
        masks = np.frombuffer(b"".join(map(self._mask, distinct.to_list())), np.uint8).reshape(-1, self._bytes)
        filters = np.zeros((len(tokens), self._bytes), np.uint8)
        for column in places.reshape(keys.shape).T:
            filters |= masks.take(column, axis=0)
        return filters

    def _new_mask(self, key: int) -> bytes:
        token, tokens_in_value = divmod(key, 1 << 16)
        mask = bytearray(self._bytes)
        if tokens_in_value:
            for position in self._positions(token.to_bytes(TOKEN_BYTES), tokens_in_value):
                mask[position >> 3] |= 0x80 >> (position & 7)
        return bytes(mask)


def _factorise(series: pl.Series) -> tuple[pl.Series, NDArray[np.uint32]]:
    """The distinct items, and each item's place among them."""
    distinct = series.unique()
    places = pl.int_range(len(distinct), dtype=pl.UInt32, eager=True)
    return distinct, series.replace_strict(distinct, places, return_dtype=pl.UInt32).to_numpy()


def _rows_of_like_length(values: pl.Series) -> Iterator[NDArray[np.intp]]:
    """Values of one length are a matrix of characters. Empty values are left out."""
    lengths = values.str.len_bytes().to_numpy()
    for length in np.unique(lengths[lengths > 0]).tolist():
        rows = np.flatnonzero(lengths == length)
        yield from np.array_split(rows, 1 + len(rows) * length // _CHARACTERS_AT_ONCE)


def _fold(filters: Filters) -> Filters:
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
