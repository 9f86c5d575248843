"""Cleaned records to sketches: for each field, one byte of each MinHash of its tokens, and three of its whole value."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from data_owner.records.schemes.match_keys.ciphers import BlockFunction
from data_owner.records.schemes.scheme import Filters
from data_owner.records.schemes.v1.encoding.encoder import MAX_VALUE_LENGTH, factorise, rows_of_like_length
from data_owner.records.schemes.v1.encoding.tokens import Tokeniser, Tokens, characters, tokeniser
from data_owner.records.schemes.v2.attributes import Attribute, attributes_of
from data_owner.records.schemes.v2.encoding.encoder import word_tokens
from protocol.match_keys.recipes import MINHASHES, WHOLE, WHOLE_BYTES
from protocol.schema import FieldSpec, Kind, Profile, Schema

PRESENT = MINHASHES + WHOLE_BYTES  # the byte of a field that is 1 if it has a value. Without one, all its bytes are 0
FIELD_BYTES = PRESENT + 1

_BLOCKS = MINHASHES // 4 + 1  # of a token, which give it a word of 32 bits for each MinHash and one for the whole value


class Sketcher:
    """Sketches any number of batches, in bounded memory."""

    def __init__(self, schema: Schema, master: bytes) -> None:
        attributes = attributes_of(schema)
        self._fields = [_Field(name, schema.fields[name], attributes[name], master) for name in sorted(schema.fields)]

    def encode(self, cleaned: pl.DataFrame) -> Filters:
        """One sketch for each row. `cleaned` has a text column for each field, with null for missing."""
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            return np.hstack(list(pool.map(lambda field: field.sketch(cleaned), self._fields)))


class _Field:
    def __init__(self, name: str, spec: FieldSpec, attribute: Attribute, master: bytes) -> None:
        self._value = pl.col(name).cast(pl.String).str.head(MAX_VALUE_LENGTH).fill_null("")
        self._tokenise: Tokeniser = tokeniser(spec, Profile.DEFAULT)
        if spec.kind is Kind.DATE:
            self._tokenise = _date_tokens
        elif attribute is Attribute.FULL_NAME:
            self._tokenise = word_tokens
        elif spec.kind is Kind.NAME:
            self._value = self._value.str.replace_all(" ", "", literal=True)
        # Names share a key, so that a mirrored recipe finds them in each other's columns.
        self._hash = BlockFunction(master, "names" if spec.kind is Kind.NAME else f"field/{name}")

    def sketch(self, cleaned: pl.DataFrame) -> Filters:
        values, places = factorise(cleaned.select(self._value).to_series())
        sketches = np.zeros((len(values), FIELD_BYTES), np.uint8)
        for rows in rows_of_like_length(values):
            sketches[rows] = self._of_tokens(self._tokenise(values[rows].to_list()))
        return sketches.take(places, axis=0)

    def _of_tokens(self, tokens: Tokens) -> Filters:
        distinct, places = factorise(pl.Series(tokens.ravel()))
        blocks = np.empty((len(distinct), _BLOCKS, 2), "<u8")
        blocks[:, :, 0], blocks[:, :, 1] = distinct.to_numpy()[:, None], np.arange(_BLOCKS)
        words = self._hash(blocks).view("<u4").reshape(len(distinct), -1)
        is_token = distinct.to_numpy() != 0
        # As in Ertl's SuperMinHash (2017), each token is first in a lane of its own, second in another, and so on. So
        # a value's tokens win about equally often, and 28 MinHashes measure a likeness as well as twice as many.
        own = words[:, :MINHASHES]
        order = own.argsort(axis=1, kind="stable").argsort(axis=1).astype(np.uint32)
        ranks = np.where(is_token[:, None], order << 24 | own & 2**24 - 1, np.uint32(2**32 - 1))
        places = places.reshape(tokens.shape)

        least = ranks.take(places[:, 0], axis=0)
        for column in places.T[1:]:
            np.minimum(least, ranks.take(column, axis=0), out=least)
        whole = (words[:, WHOLE] * is_token).take(places).sum(axis=1, dtype="<u4")
        sketches = np.ones((len(tokens), FIELD_BYTES), np.uint8)
        sketches[:, :MINHASHES] = least  # the lowest byte, which the choice of the least word has left uniform
        sketches[:, WHOLE:PRESENT] = whole.view(np.uint8).reshape(-1, 4)[:, :WHOLE_BYTES]
        return sketches


def _date_tokens(values: list[str]) -> Tokens:
    """Encoding 1's tokens, but for those of an unknown part. Registers write 1 January for an unknown birthday."""
    digits = characters(values) - ord("0")
    month, day = digits[:, 4] * 10 + digits[:, 5], digits[:, 6] * 10 + digits[:, 7]
    has_month = (month != 0) & ((month != 1) | (day != 1))
    has_day = has_month & (day != 0)
    known = [np.ones_like(has_day), has_month, has_day, has_month, has_day, has_day, has_day]
    return np.where(np.column_stack(known), tokeniser(FieldSpec(kind=Kind.DATE), Profile.DEFAULT)(values), 0)
