"""Telling when rows under one person value are plainly different people.

A person's surname and address change, and any cell may be mistyped. So rows are a non-match only if none of the given
name, the date of birth and a personal number is alike. Each of those is kept as a sketch: 64 bits, one for each of
its tokens. Sketches need no key, so `check` and `link` find the same, but a study keeps them in its
home, so a change to one needs a new version of those tables.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.columns.headers import Attribute, attributes_of
from data_owner.reading import RawBatch
from protocol.schema import Kind, Schema

SKETCHES = ("given", "surname", "birth", "number")

# The share of a sketch's bits that one typing error leaves: in a name of four letters, in six digits of a date, and
# in a number of ten digits. Two unrelated people reach one of these about three times in a hundred.
_ALIKE = {"given": 0.6, "birth": 0.8, "number": 0.75}
_UNLIKE = 0.5  # below this, values have no more in common than chance gives
_SKETCHED_CHARACTERS = 14  # more would fill the 64 bits
_LEAST_DIGITS = 6  # a shorter code is a ward's or a diagnosis's, not a person's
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
        number=pl.when(number.str.len_bytes() >= _LEAST_DIGITS).then(number),
    )
    return pl.DataFrame({name: (_date_bits if name == "birth" else _bigram_bits)(texts[name]) for name in SKETCHES})


def compare(rows: pl.DataFrame, others: pl.DataFrame) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For each two rows of sketches: whether anything personal is alike, and whether they are a plain non-match.

    Rows with little in them are neither.
    """
    ours, theirs = ({name: frame[name].to_numpy() for name in SKETCHES} for frame in (rows, others))
    shared = {name: _overlap(ours[name], theirs[name]) for name in SKETCHES}
    is_alike = np.any([shared[name] >= least for name, least in _ALIKE.items()], axis=0)
    is_alike |= _overlap(ours["birth"], _day_for_month(theirs["birth"])) >= _ALIKE["birth"]
    swapped_names = (_overlap(ours["given"], theirs["surname"]) + _overlap(ours["surname"], theirs["given"])) / 2
    is_alike |= swapped_names >= _ALIKE["given"]

    personal = np.array([shared[name] for name in _ALIKE])
    compared = np.isfinite(personal).sum(axis=0)
    differ_in_two = (compared >= 2) & (np.nansum(personal, axis=0) < _UNLIKE * compared)
    differ_with_surname = (compared >= 1) & (shared["surname"] < _UNLIKE)
    # With one surname and one year of birth, a nickname and a wrong birthday are likelier than a relative.
    is_same_year = np.bitwise_count(ours["birth"] & theirs["birth"] & np.uint64(2**_TWO_DIGITS - 1)) == 2
    is_unclear = is_same_year & (shared["surname"] >= _ALIKE["given"])
    return is_alike, ~is_alike & ~is_unclear & (differ_in_two | differ_with_surname)


def differ_in_any(rows: pl.DataFrame, others: pl.DataFrame) -> NDArray[np.bool_]:
    """For each two rows of sketches, whether something personal is wholly different, as twins' given names are."""
    shared = np.array([_overlap(rows[name].to_numpy(), others[name].to_numpy()) for name in _ALIKE])
    return np.asarray((shared < _UNLIKE).any(axis=0))


def _overlap(one: NDArray[np.uint64], other: NDArray[np.uint64]) -> NDArray[np.float32]:
    """The share of the smaller sketch that the other has too, so Anna is like Anna Maria. NaN if either is missing."""
    smaller = np.minimum(np.bitwise_count(one), np.bitwise_count(other)).astype(np.float32)
    return np.asarray(np.bitwise_count(one & other) / np.where(smaller > 0, smaller, np.nan), np.float32)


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


def _day_for_month(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    year, month, day = (bits >> np.uint64(_TWO_DIGITS * part) & np.uint64(2**_TWO_DIGITS - 1) for part in range(3))
    swapped: NDArray[np.uint64] = year | day << np.uint64(_TWO_DIGITS) | month << np.uint64(2 * _TWO_DIGITS)
    return swapped
