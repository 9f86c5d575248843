"""Batches of cleaned records to packed filters.

Records repeat values and values repeat tokens, so a batch is reduced to its distinct values, and those to their
distinct tokens. Only a token that has not been seen lately is hashed; all the rest is array work.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.records.schemes.scheme import Filters
from data_owner.records.schemes.v1.encoding.positions import Hasher, hasher
from data_owner.records.schemes.v1.encoding.tokens import Tokeniser, Tokens, digests, tokeniser
from protocol.schema import BITS, Kind, Profile, Schema

MAX_VALUE_LENGTH = 256  # longer than any name or address, and it bounds the work on a stray note
_CHARACTERS_AT_ONCE = 100_000  # their tokens and masks stay within some megabytes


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
        filters = np.zeros((len(values), BITS[self._schema.encoding.profile] // 8), np.uint8)

        def encode_part(part: Part) -> Filters:
            return part.encoder.encode(values.select(part.value).to_series(), salts)

        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:  # fields share nothing, and array work frees the GIL
            for bits in pool.map(encode_part, self._all_parts):
                filters |= bits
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

    def encode(self, values: pl.Series, salts: Tokens | None) -> Filters:
        """The bits of each value, which are none for a null."""
        values = values.fill_null("")
        if salts is not None:  # equal values no longer give equal bits
            return self._encode_each(values, salts)
        distinct, places = factorise(values)
        return self._encode_each(distinct, np.zeros(len(distinct), np.uint64)).take(places, axis=0)

    def _encode_each(self, values: pl.Series, salts: Tokens) -> Filters:
        filters = np.zeros((len(values), self._bytes), np.uint8)
        for rows in rows_of_like_length(values):
            filters[rows] = self._union(self._tokenise(values[rows].to_list()), salts[rows])
        return filters

    def _union(self, tokens: Tokens, salts: Tokens) -> Filters:
        tokens.sort(axis=1)
        counted = np.diff(tokens, axis=1, prepend=np.uint64(0)) != 0  # neither a zero nor a repeat
        # A token's bits depend on how many tokens its value has, which fits in the two bytes that a token leaves free.
        keys = ((tokens ^ salts[:, None]) << 16 | counted.sum(axis=1, keepdims=True, dtype=np.uint64)) * counted
        distinct, places = factorise(pl.Series(keys.ravel()))
        masks = self._masks(distinct.to_numpy())
        filters = np.zeros((len(tokens), self._bytes), np.uint8)
        for column in places.reshape(keys.shape).T:
            filters |= masks.take(column, axis=0)
        return filters

    def _masks(self, keys: Tokens) -> Filters:
        rows = np.flatnonzero(keys)
        tokens, tokens_in_value = np.divmod(keys[rows], 1 << 16)
        positions, counts = self._hasher.positions(tokens, tokens_in_value.astype(np.int64))
        masks = np.zeros(len(keys) * self._bytes, np.uint8)
        places = np.repeat(rows * self._bytes, counts) + (positions >> 3)
        np.bitwise_or.at(masks, places, (0x80 >> (positions & 7)).astype(np.uint8))
        return masks.reshape(-1, self._bytes)


def factorise(series: pl.Series) -> tuple[pl.Series, NDArray[np.intp]]:
    """The distinct items, and each item's place among them."""
    numbered = series.to_frame("item").with_row_index("row")
    firsts = numbered.select(pl.col("row").first().over("item")).to_series().to_numpy()
    rows = np.flatnonzero(firsts == np.arange(len(firsts)))
    places = np.empty(len(firsts), np.intp)
    places[rows] = np.arange(len(rows))
    return series.gather(rows), places.take(firsts)


def rows_of_like_length(values: pl.Series) -> Iterator[NDArray[np.intp]]:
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
