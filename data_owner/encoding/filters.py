"""Batches of cleaned records to packed Bloom filters.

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

from data_owner.cleaning.distinct import Places, RowCache, by_length, factorise
from data_owner.columns.headers import Attribute, attributes_of
from data_owner.encoding.bloom import DRAWS, BloomFilters
from data_owner.encoding.interface import Filters
from data_owner.encoding.tokens import (
    CACHED_TOKENS,
    MAX_VALUE_LENGTH,
    TOKEN_BYTES,
    Tokeniser,
    Tokens,
    day_tokens,
    digests,
    month_tokens,
    new_year_tokens,
    tokeniser,
    whole_value,
    word_tokens,
    year_tokens,
)
from protocol.schema import BITS, Kind, Profile, Schema

Numbers = NDArray[np.int64]

_ROWS_AT_ONCE = 2_000  # their filters stay in the processor's cache
_ONE = 1 << 16  # budgets are fixed-point numbers, so that every language rounds them alike
_WORDS_PER_BLOCK = 16  # of 16 bits, in one HMAC-SHA256


class FilterEncoder:
    """Encodes any number of batches, in bounded memory."""

    def __init__(self, encoding: BloomFilters, master: bytes) -> None:
        self._schema = encoding.schema
        self._parts = [part for name in self._schema.fields for part in _parts(encoding, name, master)]

    def encode(self, cleaned: pl.DataFrame) -> Filters:
        """One packed filter for each row. `cleaned` has a text column for each field, with null for missing."""
        values = cleaned.select(pl.col(list(self._schema.fields)).cast(pl.String).str.head(MAX_VALUE_LENGTH))
        salts = self._salts(values)

        def encode_part(part: "_Part") -> tuple[Filters, Places]:
            return part.encoder.encode(values.select(part.value).to_series(), salts)

        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:  # fields share nothing, and array work frees the GIL
            parts = list(pool.map(encode_part, self._parts))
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


def _fold(filters: Filters) -> Filters:
    """Bit by bit, since half of the paper's 1,000 bits is no whole number of bytes."""
    first, second = np.hsplit(np.unpackbits(filters, axis=1), 2)
    return np.packbits(first ^ second, axis=1)


class _Part(NamedTuple):
    """A value that is taken from the cleaned records, and what sets its bits."""

    value: pl.Expr
    encoder: "_ValueEncoder"


def _parts(encoding: BloomFilters, name: str, master: bytes) -> Iterator[_Part]:
    """The parts of one field. Only a date has more than one."""
    schema, rules = encoding.schema, encoding.rules
    spec, value = schema.fields[name], pl.col(name)
    tokenise = tokeniser(spec, schema.encoding.profile)
    if rules.ignores_spaces_in_names and attributes_of(schema)[name] is Attribute.FULL_NAME:
        tokenise = word_tokens
    elif rules.ignores_spaces_in_names and spec.kind is Kind.NAME:
        value = value.str.replace_all(" ", "", literal=True)  # Anne-Marie, Anne Marie and ANNEMARIE are one name

    parts = [(value, tokenise, Fraction(1))]
    if rules.splits_dates and spec.kind is Kind.DATE:
        names = [pl.col(other) for other in sorted(schema.fields) if schema.fields[other].kind is Kind.NAME]
        parts = _date_parts(value, names)

    cached = CACHED_TOKENS // len(schema.fields) // len(parts)
    for value, tokenise, share in parts:
        hasher: _Hasher
        if hashes := rules.hashes_per_token:
            hasher = _DoubleHashing(_key(master, f"sha1/{name}"), _key(master, f"md5/{name}"), hashes, cached)
        else:
            # Names share a key, so that a given name and a surname in each other's columns set the same bits.
            key = _key(master, "names" if spec.kind is Kind.NAME else f"field/{name}")
            hasher = _IndependentDraws(key, floor(_ONE * DRAWS * share * encoding.shares()[name]), cached)
        yield _Part(value, _ValueEncoder(schema, tokenise, hasher))


def _date_parts(date: pl.Expr, names: list[pl.Expr]) -> list[tuple[pl.Expr, Tokeniser, Fraction]]:
    """A date is its year, its month and its day, so that a partial one sets some of the bits of the whole one.

    Registers write 1 January for a birthday that they do not know. So its day and month are no evidence: only the
    year's agreement counts, for six tenths of a date. The other four tenths are tied to the initials as well. So they
    add little between different people, and two namesakes of different years disagree as much as two dates do.
    """
    is_new_year = date.str.slice(4) == "0101"
    has_month = (date.str.slice(4, 2) != "00") & ~is_new_year
    has_day = has_month & (date.str.slice(6) != "00")
    with_initials = pl.concat_str(date.str.head(4), *(name.str.head(1) for name in names), ignore_nulls=True)
    return [
        (date.str.head(4), year_tokens, Fraction(2, 10)),
        (pl.when(has_month).then(date.str.head(6)), month_tokens, Fraction(3, 10)),
        (pl.when(has_day).then(date), day_tokens, Fraction(5, 10)),
        (pl.when(is_new_year).then(date.str.head(4)), new_year_tokens, Fraction(4, 10)),
        (pl.when(is_new_year).then(with_initials), whole_value, Fraction(4, 10)),
    ]


def _key(master: bytes, label: str) -> bytes:
    return HKDFExpand(SHA256(), 32, f"pivotlink/1/encoding/{label}".encode()).derive(master)


class _ValueEncoder:
    """Cuts one part's values into tokens, and sets the bits that the hasher gives for each."""

    def __init__(self, schema: Schema, tokenise: Tokeniser, hasher: "_Hasher") -> None:
        self._bytes = BITS[schema.encoding.profile] // 8
        self._tokenise = tokenise
        self._hasher = hasher
        self._cache = RowCache(self._masks, CACHED_TOKENS // len(schema.fields))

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
        masks, places = self._cache.look_up((keys << 16 | counted.sum(axis=0, dtype=np.uint16)) * counted)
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


class _Hasher(Protocol):
    """Turns tokens into bit positions under a key."""

    def positions(self, tokens: Tokens, tokens_in_value: Numbers) -> tuple[Numbers, Numbers]:
        """The positions of all the tokens one after another, and how many are each token's."""


class _IndependentDraws:
    """A token takes the start of its own stream of positions, as long as its even share of the budget.

    The stream's first word rounds the share up or down. Shares are thus right on average even where a long value
    has more tokens than draws, and a token sets the same bits, or a few more or fewer, in every value that has it.
    """

    def __init__(self, key: bytes, budget: int, cached: int) -> None:
        self._budget = budget
        self._block: Callable[[int, int], bytes] = lru_cache(cached)(partial(_block, key))

    def positions(self, tokens: Tokens, tokens_in_value: Numbers) -> tuple[Numbers, Numbers]:
        shares = self._budget // tokens_in_value
        blocks = range(1 + (int(shares.max()) // _ONE + 1) // _WORDS_PER_BLOCK)
        streams = b"".join([self._block(number, token) for token in tokens.tolist() for number in blocks])
        words = np.frombuffer(streams, ">u2").reshape(len(tokens), -1).astype(np.int64)
        rounding, draws = words[:, 0], words[:, 1:]
        counts = (shares + rounding) // _ONE
        return draws[np.arange(draws.shape[1]) < counts[:, None]] % BITS[Profile.FILTERS], counts


def _block(key: bytes, number: int, token: int) -> bytes:
    return hmac.digest(key, bytes([number]) + token.to_bytes(TOKEN_BYTES), "sha256")


class _DoubleHashing:
    """Equation 1 of Sehili and Rahm: position i of a token is (sha1 + i * md5) modulo the length."""

    def __init__(self, sha1_key: bytes, md5_key: bytes, hashes: int, cached: int) -> None:
        self._hashes = hashes
        self._first = lru_cache(cached // 2)(partial(_base_hash, sha1_key, "sha1"))
        self._step = lru_cache(cached // 2)(partial(_base_hash, md5_key, "md5"))

    def positions(self, tokens: Tokens, tokens_in_value: Numbers) -> tuple[Numbers, Numbers]:
        first, step = (np.array([*map(base, tokens.tolist())])[:, None] for base in (self._first, self._step))
        positions = (first + np.arange(self._hashes) * step) % BITS[Profile.PAPER]
        return positions.ravel(), np.full(len(tokens), self._hashes)


def _base_hash(key: bytes, algorithm: str, token: int) -> int:
    return int.from_bytes(hmac.digest(key, token.to_bytes(TOKEN_BYTES), algorithm)) % BITS[Profile.PAPER]
