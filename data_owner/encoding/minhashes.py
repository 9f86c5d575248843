"""Cleaned records to signatures: for each field, a byte of each MinHash of its tokens, and three of its whole value.

A signature stays with the owner. Both versions of match keys are made from it.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import polars as pl
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from numpy.typing import NDArray

from data_owner.cleaning.distinct import RowCache, by_length, factorise
from data_owner.columns.headers import Attribute, attributes_of
from data_owner.encoding.interface import Filters
from data_owner.encoding.tokens import (
    CACHED_TOKENS,
    MAX_VALUE_LENGTH,
    Text,
    Tokeniser,
    Tokens,
    date_tokens,
    pack,
    tokeniser,
    whole_value,
    word_tokens,
)
from protocol.match_keys.layout import FieldLayout, Layout
from protocol.schema import Kind, Profile, Schema

Columns = NDArray[np.uint8]  # [byte, row]: signatures, transposed so that each of their bytes is contiguous

MINHASHES = 28  # of each field. With fewer, the chance of which tokens they fall on costs links
WHOLE = MINHASHES  # the first byte of the whole value
DAY = WHOLE - 2  # in version 2, a date has two bytes of its day and month in place of its last MinHashes
PRESENT = WHOLE + 3  # the byte of a field that is odd if it has a value. Without one, all its bytes are 0
FIELD_BYTES = PRESENT + 1

_NAMES = (Attribute.GIVEN_NAME, Attribute.SURNAME)
_AT_ONCE = 6000  # rows that are transposed. A power of two would make poor use of the cache
_BLOCKS = MINHASHES // 4 + 1  # of a token, which give it a word of 32 bits for each MinHash and one for the whole value


class BlockFunction:
    """A pseudorandom function of 16 bytes: AES-256 on one block, under a key from HKDF.

    ECB applies it to many inputs in one call, and nothing is ever decrypted.
    """

    def __init__(self, secret: bytes, label: str) -> None:
        key = HKDFExpand(SHA256(), 32, f"pivotlink/match-keys/{label}".encode()).derive(secret)
        self._cipher = Cipher(algorithms.AES(key), modes.ECB()).encryptor()

    def __call__(self, blocks: NDArray[np.generic]) -> NDArray[np.uint64]:
        """For a contiguous array of whole blocks, each block's output as two little-endian words."""
        output = np.empty(blocks.nbytes + 16, np.uint8)  # `update_into` asks for a spare block
        self._cipher.update_into(blocks.reshape(-1).view(np.uint8).data, output.data)
        return output[:-16].view("<u8").reshape(-1, 2)

    def streams(self, seeds: NDArray[np.uint64], blocks: int, first: int = 0) -> NDArray[np.uint8]:
        """[seed, byte]: the outputs for each seed with so many counters, as in counter mode."""
        inputs = np.empty((len(seeds), blocks, 2), "<u8")
        inputs[:, :, 0], inputs[:, :, 1] = seeds[:, None], np.arange(first, first + blocks)
        return self(inputs).view(np.uint8).reshape(len(seeds), 16 * blocks)


class MinHasher:
    """Encodes any number of batches, in bounded memory."""

    def __init__(self, schema: Schema, layout: Layout, master: bytes) -> None:
        kind = _Field if layout.version == 1 else _ExactField
        self._fields = [
            kind(schema, *field, master) for field in zip(sorted(schema.fields), layout.fields, strict=True)
        ]

    def encode(self, cleaned: pl.DataFrame) -> Filters:
        """One signature for each row. `cleaned` has a text column for each field, with null for missing."""
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            return np.hstack(list(pool.map(lambda field: field.signatures(cleaned), self._fields)))


def transposed(signatures: Filters, order: NDArray[np.int64]) -> Columns:
    """These rows of the signatures, as columns."""
    columns = np.empty((signatures.shape[1], len(order)), np.uint8)
    for start in range(0, len(order), _AT_ONCE):
        columns[:, start : start + _AT_ONCE] = signatures.take(order[start : start + _AT_ONCE], axis=0).T
    return columns


class _Field:
    """A field of version 1, whose whole value is a sum over its tokens."""

    version = 1

    def __init__(self, schema: Schema, name: str, layout: FieldLayout, master: bytes) -> None:
        spec, attribute = schema.fields[name], attributes_of(schema)[name]
        self._value = pl.col(name).cast(pl.String).str.head(MAX_VALUE_LENGTH).fill_null("")
        self._tokenise: Tokeniser = tokeniser(spec, Profile.FILTERS)
        if spec.kind is Kind.DATE:
            self._tokenise = _date_tokens
        elif attribute is Attribute.FULL_NAME:
            self._tokenise = word_tokens
        elif spec.kind is Kind.NAME:
            self._value = self._value.str.replace_all(" ", "", literal=True)
        # Names share a key, so that a mirrored recipe finds them in each other's columns.
        self._hash = BlockFunction(
            master, f"{self.version}/" + ("names" if spec.kind is Kind.NAME else f"field/{name}")
        )
        self._cache = RowCache(self._ranks, CACHED_TOKENS // len(schema.fields))

    def signatures(self, cleaned: pl.DataFrame) -> Filters:
        values, places = factorise(cleaned.select(self._value).to_series())
        signatures = np.zeros((len(values), FIELD_BYTES), np.uint8)
        for rows, text in by_length(values):
            signatures[rows] = self._of_text(text)
        return signatures.take(places, axis=0)

    def _of_text(self, text: Text) -> Filters:
        ranks, places = self._cache.look_up(np.ascontiguousarray(self._tokenise(text).T))
        least = ranks.take(places[0], axis=0)
        whole = least[:, WHOLE].copy()
        for column in places[1:]:
            own = ranks.take(column, axis=0)
            np.minimum(least, own, out=least)
            whole += own[:, WHOLE]
        # The lowest byte, which the choice of the least word has left uniform.
        signatures: Filters = least[:, :FIELD_BYTES].astype(np.uint8)
        signatures[:, WHOLE:PRESENT] = whole.view(np.uint8).reshape(-1, 4)[:, : PRESENT - WHOLE]
        signatures[:, PRESENT] = 1
        return signatures

    def _ranks(self, tokens: Tokens) -> NDArray[np.uint32]:
        """Each token's rank in each MinHash, and then what it adds to the whole value. A zero wins and adds nothing."""
        words = self._hash.streams(tokens, _BLOCKS).view("<u4")
        # As in Ertl's SuperMinHash (2017), each token is first in a lane of its own, second in another, and so on. So
        # a value's tokens win about equally often, and 28 MinHashes measure a likeness as well as twice as many.
        own = words[:, :MINHASHES]
        order = own.argsort(axis=1, kind="stable").argsort(axis=1).astype(np.uint32)
        words[:, :MINHASHES] = order << 24 | own & 2**24 - 1
        words[tokens == 0, :MINHASHES], words[tokens == 0, WHOLE] = 2**32 - 1, 0
        return words


class _ExactField(_Field):
    """A field of version 2. Its whole value is a tabulation hash: the sum of a keyed word for each byte in its place.

    A sum over tokens would not tell `0000123000` from `0001230000`, which have the same ones.
    """

    version = 2

    def __init__(self, schema: Schema, name: str, layout: FieldLayout, master: bytes) -> None:
        super().__init__(schema, name, layout, master)
        if not layout.minhash_entropy:
            self._tokenise = whole_value
        if attributes_of(schema)[name] is Attribute.FULL_NAME:
            self._value = self._value.str.split(" ").list.sort().list.join(" ")
        self._is_date = schema.fields[name].kind is Kind.DATE and bool(layout.minhash_entropy)
        names = [other for other, attribute in attributes_of(schema).items() if attribute in _NAMES][:2]
        if self._is_date and layout.personal and names and not layout.required:
            # Many people without papers have 1 January, and a few common names. Their initials keep those who were only
            # born in one year from having equal dates.
            initials = pl.concat_list(pl.col(other).cast(pl.String).str.head(1).fill_null("-") for other in names)
            is_new_year = self._value.str.slice(4) == "0101"
            self._value = (
                pl.when(is_new_year).then(self._value + initials.list.sort().list.join("")).otherwise(self._value)
            )
            self._tokenise = _birth_date_tokens
        self._words = cache(self._words_at)

    def _of_text(self, text: Text) -> Filters:
        signatures = super()._of_text(text)
        signatures[:, WHOLE:] = (self._tabulated(text) | 1 << 24).view(np.uint8).reshape(-1, 4)
        if self._is_date:
            has_day = (text[:, 6:8] != ord("0")).any(axis=1)
            signatures[has_day, DAY:WHOLE] = self._tabulated(text[has_day, 4:8]).view(np.uint8).reshape(-1, 4)[:, :2]
        return signatures

    def _tabulated(self, text: Text) -> NDArray[np.uint32]:
        sums = np.zeros(len(text), "<u4")
        for place, column in enumerate(text.T):
            sums += self._words(place).take(column.astype(np.intp))
        return sums

    def _words_at(self, place: int) -> NDArray[np.uint32]:
        """A word for each byte. No token has its top bit set, so these blocks are not a token's."""
        return self._hash.streams(np.array([2**63 + place], np.uint64), 64).view("<u4").ravel()


def _date_tokens(values: Text) -> Tokens:
    """Encoding 1's tokens, but for those of an unknown part. Registers write 1 January for an unknown birthday."""
    digits = values - ord("0")
    month, day = digits[:, 4] * 10 + digits[:, 5], digits[:, 6] * 10 + digits[:, 7]
    has_month = (month != 0) & ((month != 1) | (day != 1))
    has_day = has_month & (day != 0)
    known = [np.ones_like(has_day), has_month, has_day, has_month, has_day, has_day, has_day]
    return np.where(np.column_stack(known), date_tokens(values), 0)


def _birth_date_tokens(values: Text) -> Tokens:
    """A date that comes with initials also has two tokens of those and the year's last two digits."""
    if values.shape[1] == len("YYYYMMDD"):
        return _date_tokens(values)
    with_initials = (pack(label, *values.T[2:4], *values.T[8:]) for label in b"ij")
    return np.column_stack([_date_tokens(values[:, :8]), *with_initials])
