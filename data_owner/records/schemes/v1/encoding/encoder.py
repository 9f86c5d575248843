"""Batches of cleaned records to packed filters.

A batch is reduced to its distinct values, and those are cut into tokens. Only a token that has not been seen lately is
hashed; all the rest is array work.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl

from data_owner.records.schemes.scheme import Filters
from data_owner.records.schemes.v1.encoding.positions import REMEMBERED_HASHES, Hasher, hasher
from data_owner.records.schemes.v1.encoding.tokens import Tokeniser, Tokens, digests, tokeniser
from data_owner.records.schemes.v1.repeats import Memo, Places, by_length, factorise
from protocol.schema import BITS, Kind, Profile, Schema

MAX_VALUE_LENGTH = 256  # longer than any name or address, and it bounds the work on a stray note
_ROWS_AT_ONCE = 2_000  # their filters stay in the processor's cache


class Part(NamedTuple):
    """A value that is taken from the cleaned records, and what sets its bits."""

    value: pl.Expr
    encoder: "FieldEncoder"


class Encoder:
    """Encodes any number of batches, in bounded memory."""

    def __init__(self, schema: Schema, master: bytes) -> None:
        self._schema = schema
        self._all_parts = list(self._parts(schema, master))

    def _parts(self, schema: Schema, master: bytes) -> Iterator[Part]:
        for name, spec in schema.fields.items():
            tokenise = tokeniser(spec, schema.encoding.profile)
            yield Part(pl.col(name), FieldEncoder(schema, tokenise, hasher(schema, name, master)))

    def encode(self, cleaned: pl.DataFrame) -> Filters:
        """One packed filter for each row. `cleaned` has a text column for each field, with null for missing."""
        values = cleaned.select(pl.col(list(self._schema.fields)).cast(pl.String).str.head(MAX_VALUE_LENGTH))
        salts = self._salts(values)

        def encode_part(part: Part) -> tuple[Filters, Places]:
            return part.encoder.encode(values.select(part.value).to_series(), salts)

        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:  # fields share nothing, and array work frees the GIL
            parts = list(pool.map(encode_part, self._all_parts))
        filters = np.zeros((len(values), BITS[self._schema.encoding.profile] // 8), np.uint8)
        for start in range(0, len(filters), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            for bits, places in parts:
                filters[rows] |= bits.take(places[rows], axis=0)
        return _fold(filters) if self._schema.encoding.fold else filters

    def _salts(self, values: pl.DataFrame) -> Tokens | None:
        """A date salts by its year alone, since any error in the salt costs the link."""
        if (name := self._schema.encoding.salt) is None:
            return None
        texts = values[name].str.head(4) if self._schema.fields[name].kind is Kind.DATE else values[name]
        distinct, places = factorise(texts.fill_null(""))
        return digests(distinct.to_list())[places]


class FieldEncoder:
    """Cuts one field's values into tokens, and sets the bits that the hasher gives for each."""

    def __init__(self, schema: Schema, tokenise: Tokeniser, hasher: Hasher) -> None:
        self._bytes = BITS[schema.encoding.profile] // 8
        self._tokenise = tokenise
        self._hasher = hasher
        self._memo = Memo(self._masks, REMEMBERED_HASHES // len(schema.fields))

    def encode(self, values: pl.Series, salts: Tokens | None) -> tuple[Filters, Places]:
        """The bits of the values, which are none for a null, and each value's place among those."""
        values = values.fill_null("")
        # With a salt, equal values no longer give equal bits.
        values, places = factorise(values) if salts is None else (values, np.arange(len(values)))
        filters = np.zeros((len(values), self._bytes), np.uint8)
        for rows, text in by_length(values):
            filters[rows] = self._union(self._tokenise(text), None if salts is None else salts[rows])
        return filters, places

    def _union(self, tokens: Tokens, salts: Tokens | None) -> Filters:
        tokens.sort(axis=1)
        keys = np.ascontiguousarray(tokens.T)
        counted = keys != 0
        counted[1:] &= keys[1:] != keys[:-1]
        if salts is not None:
            keys ^= salts
        # A token's bits depend on how many tokens its value has, which fits in the two bytes that a token leaves free.
        masks, places = self._memo.look_up((keys << 16 | counted.sum(axis=0, dtype=np.uint16)) * counted)
        filters: Filters = masks.take(places[0], axis=0)
        for column in places[1:]:
            filters |= masks.take(column, axis=0)
        return filters

    def _masks(self, keys: Tokens) -> Filters:
        masks = np.zeros(len(keys) * self._bytes, np.uint8)
        if len(rows := np.flatnonzero(keys)):
            tokens, tokens_in_value = np.divmod(keys[rows], 1 << 16)
            positions, counts = self._hasher.positions(tokens, tokens_in_value.astype(np.int64))
            places = np.repeat(rows * self._bytes, counts) + (positions >> 3)
            np.bitwise_or.at(masks, places, (0x80 >> (positions & 7)).astype(np.uint8))
        return masks.reshape(-1, self._bytes)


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
