"""Sketches: what a home keeps of a row's given name, surname, birth date and personal number, to compare it later.

A sketch is 64 bits, with one set for each pair of letters or each digit of the value. It needs no key, so `check` and
`link` find the same. Homes store sketches, so a change to one needs a new version of their tables.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.columns.headers import Attribute, attributes_of
from data_owner.reading import RawBatch
from protocol.schema import Kind, Schema

SKETCHES = ("given", "surname", "birth", "number")
SHORTEST_NUMBER = 6  # characters; a shorter code is a ward's or a diagnosis's, not a person's

_SKETCHED_CHARACTERS = 14  # more would fill the 64 bits
_BIRTH_PARTS = (Attribute.BIRTH_YEAR, Attribute.BIRTH_MONTH, Attribute.BIRTH_DAY)
_TWO_DIGITS = 20  # bits of a date's sketch


def sketch(values: pl.DataFrame, schema: Schema, batch: RawBatch | None = None) -> pl.DataFrame:
    """The `SKETCHES` of cleaned values, with 0 for a missing one. Give their `batch` if it has a person column."""
    fields: dict[Attribute, pl.Expr] = {}
    for name, attribute in attributes_of(schema).items():
        if attribute is not Attribute.OTHER or schema.fields[name].kind is Kind.CODE:
            # A field that is the person column itself is equal whoever the rows are.
            is_own = batch.cells[name].ne_missing(batch.rows["person"]) if batch else pl.lit(True)
            fields.setdefault(attribute, pl.when(is_own).then(name))
    missing = pl.lit(None, pl.String)
    year, month, day = (fields.get(part, missing).fill_null("").str.zfill(2).str.tail(2) for part in _BIRTH_PARTS)
    number = fields.get(Attribute.OTHER, missing)
    full_name = fields.get(Attribute.FULL_NAME, missing)
    texts = values.with_columns(
        given=fields.get(Attribute.GIVEN_NAME, full_name.str.extract(r"^(\S+)")),
        surname=fields.get(Attribute.SURNAME, full_name.str.extract(" (.+)")),
        birth=fields.get(Attribute.BIRTH_DATE, pl.when(year != "00").then(year + month + day)),
        number=pl.when(number.str.len_bytes() >= SHORTEST_NUMBER).then(number),
    )
    return pl.DataFrame({name: (_date_bits if name == "birth" else _bigram_bits)(texts[name]) for name in SKETCHES})


def overlap(one: NDArray[np.uint64], other: NDArray[np.uint64]) -> NDArray[np.float32]:
    """The share of the smaller sketch that the other has too, so Anna is like Anna Maria. NaN if either is missing."""
    smaller = np.minimum(np.bitwise_count(one), np.bitwise_count(other)).astype(np.float32)
    return np.asarray(np.bitwise_count(one & other) / np.where(smaller > 0, smaller, np.nan), np.float32)


def have_one_year(one: NDArray[np.uint64], other: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Whether the sketches of two dates share both digits of the year."""
    return np.asarray(np.bitwise_count(one & other & np.uint64(2**_TWO_DIGITS - 1)) == 2)


def day_for_month(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The sketch of the date with its day and month swapped."""
    year, month, day = (bits >> np.uint64(_TWO_DIGITS * part) & np.uint64(2**_TWO_DIGITS - 1) for part in range(3))
    swapped: NDArray[np.uint64] = year | day << np.uint64(_TWO_DIGITS) | month << np.uint64(2 * _TWO_DIGITS)
    return swapped


def _characters(texts: pl.Series, width: int) -> NDArray[np.uint8]:
    padded = texts.fill_null("").str.pad_end(width).cast(pl.Binary)
    return padded.bin.reinterpret(dtype=pl.Array(pl.UInt8, width)).to_numpy()


def _bigram_bits(texts: pl.Series) -> NDArray[np.uint64]:
    plain = texts.str.replace_all("[^0-9A-Za-z]", "").str.head(_SKETCHED_CHARACTERS)
    text = _characters(" " + plain, _SKETCHED_CHARACTERS + 2).astype(np.uint32)
    bigrams = text[:, :-1] << 8 | text[:, 1:]
    places = bigrams * np.uint32(0x9E3779B1) >> 26  # Knuth's multiplicative hash, to six bits
    bits: NDArray[np.uint64] = np.bitwise_or.reduce((bigrams != 0x2020).astype(np.uint64) << places, axis=1)
    return bits


def _date_bits(dates: pl.Series) -> NDArray[np.uint64]:
    """Ten bits for each digit of YYMMDD. An unknown month or day sets none."""
    digits = _characters(dates.str.extract("([0-9]{6})$").str.replace("^(..)0000$|^(....)00$", "${1}${2}"), 6)
    places = (digits % 16 + np.arange(0, 60, 10)).astype(np.uint64)
    bits: NDArray[np.uint64] = np.bitwise_or.reduce((digits != ord(" ")).astype(np.uint64) << places, axis=1)
    return bits
