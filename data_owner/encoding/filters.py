"""Batches of cleaned records to packed filters.

A batch is reduced to its distinct values, and those are cut into tokens. Only a token that has not been seen lately is
hashed; all the rest is array work.
"""

import hmac
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import lru_cache, partial
from math import floor
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from numpy.typing import NDArray

from data_owner.cleaning.repeats import Memo, Places, by_length, factorise
from data_owner.encoding.scheme import Filters
from data_owner.encoding.tokens import TOKEN_BYTES, Tokeniser, Tokens, digests, tokeniser
from protocol.schema import BITS, Kind, Profile, Schema

# Which bits a token sets: keyed hashes, and each field's share of the filter.

Numbers = NDArray[np.int64]

# A complete record draws this many positions, whatever its fields and their lengths: a fill of 27%.
_DRAWS = 320
# Roughly the bits of evidence in the agreement of two values. A field's share of the draws follows it.
_EVIDENCE = {Kind.NAME: 10, Kind.DATE: 11, Kind.TEXT: 8, Kind.CODE: 8, Kind.CATEGORY: 4, Kind.NUMBER: 5}
_ONE = 1 << 16  # budgets are fixed-point numbers, so that every language rounds them alike
_WORDS_PER_BLOCK = 16
_PAPER_HASHES = 20
REMEMBERED_HASHES = 300_000  # shared among the fields; about 250 bytes each


class Hasher(Protocol):
    """Turns tokens into bit positions under a key."""

    def positions(self, tokens: Tokens, tokens_in_value: Numbers) -> tuple[Numbers, Numbers]:
        """The positions of all the tokens one after another, and how many are each token's."""


def hasher(schema: Schema, name: str, master: bytes) -> Hasher:
    """The hashing of one field, under keys that expand from the owners' master key."""
    remembered = REMEMBERED_HASHES // len(schema.fields)
    if schema.encoding.profile is Profile.PAPER:
        return _DoubleHashing(_key(master, f"sha1/{name}"), _key(master, f"md5/{name}"), remembered)
    return IndependentDraws(field_key(master, schema, name), budget(_share(schema, name)), remembered)


def field_key(master: bytes, schema: Schema, name: str) -> bytes:
    """Names share a key, so that a given name and a surname in each other's columns set the same bits."""
    return _key(master, "names" if schema.fields[name].kind is Kind.NAME else f"field/{name}")


def budget(share: Fraction) -> int:
    """That share of a complete record's draws, as a fixed-point number."""
    return floor(_ONE * _DRAWS * share)


def _key(master: bytes, label: str) -> bytes:
    return HKDFExpand(SHA256(), 32, f"pivotlink/1/encoding/{label}".encode()).derive(master)


def _share(schema: Schema, name: str) -> Fraction:
    evidence = {other: _EVIDENCE[field.kind] * Fraction(str(field.weight)) for other, field in schema.fields.items()}
    return evidence[name] / sum(evidence.values())


class IndependentDraws:
    """A token takes the start of its own stream of positions, as long as its even share of the budget.

    The stream's first word rounds the share up or down. Shares are thus right on average even where a long value
    has more tokens than draws, and a token sets the same bits, or a few more or fewer, in every value that has it.
    """

    def __init__(self, key: bytes, budget: int, remembered: int) -> None:
        self._budget = budget
        self._block: Callable[[int, int], bytes] = lru_cache(remembered)(partial(_block, key))

    def positions(self, tokens: Tokens, tokens_in_value: Numbers) -> tuple[Numbers, Numbers]:
        shares = self._budget // tokens_in_value
        blocks = range(1 + (int(shares.max()) // _ONE + 1) // _WORDS_PER_BLOCK)
        streams = b"".join([self._block(number, token) for token in tokens.tolist() for number in blocks])
        words = np.frombuffer(streams, ">u2").reshape(len(tokens), -1).astype(np.int64)
        rounding, draws = words[:, 0], words[:, 1:]
        counts = (shares + rounding) // _ONE
        return draws[np.arange(draws.shape[1]) < counts[:, None]] % BITS[Profile.DEFAULT], counts


def _block(key: bytes, number: int, token: int) -> bytes:
    return hmac.digest(key, bytes([number]) + token.to_bytes(TOKEN_BYTES), "sha256")


class _DoubleHashing:
    """Equation 1 of Sehili and Rahm."""

    def __init__(self, sha1_key: bytes, md5_key: bytes, remembered: int) -> None:
        self._first = lru_cache(remembered // 2)(partial(_base_hash, sha1_key, "sha1"))
        self._step = lru_cache(remembered // 2)(partial(_base_hash, md5_key, "md5"))

    def positions(self, tokens: Tokens, tokens_in_value: Numbers) -> tuple[Numbers, Numbers]:
        first, step = (np.array([*map(base, tokens.tolist())])[:, None] for base in (self._first, self._step))
        positions = (first + np.arange(_PAPER_HASHES) * step) % BITS[Profile.PAPER]
        return positions.ravel(), np.full(len(tokens), _PAPER_HASHES)


def _base_hash(key: bytes, algorithm: str, token: int) -> int:
    return int.from_bytes(hmac.digest(key, token.to_bytes(TOKEN_BYTES), algorithm)) % BITS[Profile.PAPER]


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
