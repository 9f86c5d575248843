"""How cleaned values are cut into tokens. Two values are as similar as the share of tokens that they have in common.

A token is six bytes, held as an integer. A tokeniser takes values of one length, and gives a row of tokens for each,
in which repeats and zeros do not count.
"""

import hashlib
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import partial
from math import floor

import numpy as np
from numpy.typing import NDArray

from protocol.schema import FieldSpec, Kind, Profile

TOKEN_BYTES = 6
MAX_VALUE_LENGTH = 256  # longer than any name or address, and it bounds the work on a stray note
CACHED_TOKENS = 300_000  # whose hashes an encoder keeps, for all its fields together; about 250 bytes each

Tokens = NDArray[np.uint64]
Text = NDArray[np.uint64]  # [value, byte]: values of one length
Tokeniser = Callable[[Text], Tokens]

_TOLERANCE_STEPS = 8  # so similarity falls in eighths between equal numbers and those a tolerance apart


def tokeniser(field: FieldSpec, profile: Profile) -> Tokeniser:
    """The way in which this field's values are cut into tokens."""
    if profile is Profile.PAPER:
        return _placed_digits if field.kind is Kind.DATE else _bigrams
    if field.tolerance is not None:
        return partial(_measurement_tokens, step=Fraction(str(field.tolerance)) / _TOLERANCE_STEPS)
    return _BY_KIND[field.kind]


def digests(values: list[str]) -> Tokens:
    """A token for each whole text, however long."""
    return np.array([_digest(value) for value in values], np.uint64)


def _bigrams(values: Text) -> Tokens:
    text = padded(values)
    return pack(text[:, :-1], text[:, 1:])


def _placed_digits(values: Text) -> Tokens:
    """Unigrams with their places: without them, a date would be a handful of the same ten tokens."""
    return pack(np.arange(ord("0"), ord("8"), dtype=np.uint64), values)


def _name_tokens(values: Text) -> Tokens:
    """Pairs of letters that are one or two places apart.

    Both distances give the same token, so a pair outlives a letter that is dropped, added or moved within it.
    """
    text = padded(values)
    return np.hstack([pack(text[:, :-gap], text[:, gap:]) for gap in (1, 2)])


def word_tokens(values: Text) -> Tokens:
    """A name's tokens for each word apart, so that the order of the words does not matter."""
    text = padded(values)
    within_a_word = text[:, 1:-1] != ord(" ")
    return np.hstack([pack(text[:, :-1], text[:, 1:]), pack(text[:, :-2], text[:, 2:]) * within_a_word])


def date_tokens(values: Text) -> Tokens:
    """Parts of YYYYMMDD in twos, since different people often share a single part and seldom two.

    One wrong digit leaves at least three of the seven, and a swap of day and month changes only the last.
    """
    digits = values.T
    year, decade, unit, month, day = digits[:4], digits[2], digits[3], digits[4:6], digits[6:]
    return np.column_stack(
        [
            pack(ord("y"), *year),
            pack(ord("t"), decade, *month),
            pack(ord("t"), decade, *day),
            pack(ord("u"), unit, *month),
            pack(ord("u"), unit, *day),
            np.minimum(pack(ord("s"), *month, *day), pack(ord("s"), *day, *month)),
            pack(ord("m"), *month, *day),
        ]
    )


def year_tokens(values: Text) -> Tokens:
    """The one token of YYYY."""
    return pack(ord("y"), *values.T)[:, None]


def new_year_tokens(values: Text) -> Tokens:
    """The one token of a YYYY that came with 1 January."""
    return pack(ord("j"), *values.T)[:, None]


def month_tokens(values: Text) -> Tokens:
    """The three tokens of YYYYMM."""
    digits = values.T
    return np.column_stack(_with_year(digits, digits[4:6], b"tup"))


def day_tokens(values: Text) -> Tokens:
    """A day has the tokens of a month of that number, so a swap of the two changes only the last token.

    Where the two are equal it has others, or the date would set fewer bits than the rest.
    """
    digits = values.T
    month, day = digits[4:6], digits[6:]
    like_month, unlike = (np.column_stack(_with_year(digits, day, labels)) for labels in (b"tup", b"TUP"))
    return np.column_stack(
        [
            np.where((month == day).all(axis=0)[:, None], unlike, like_month),
            np.minimum(pack(ord("s"), *month, *day), pack(ord("s"), *day, *month)),
            pack(ord("m"), *month, *day),
        ]
    )


def _with_year(digits: Tokens, number: Tokens, labels: bytes) -> list[Tokens]:
    """Two digits with the year's decade, with its unit, and alone."""
    return [pack(labels[0], digits[2], *number), pack(labels[1], digits[3], *number), pack(labels[2], *number)]


def _text_tokens(values: Text) -> Tokens:
    """Bigrams, and two more tokens around each digit: a house number is short, but tells neighbours apart."""
    text = padded(values)
    before, middle, after = text[:, :-2], text[:, 1:-1], text[:, 2:]
    is_digit = (middle >= ord("0")) & (middle <= ord("9"))
    around = (pack(before, middle, after) * is_digit)[:, is_digit.any(axis=0)]
    return np.hstack([pack(text[:, :-1], text[:, 1:]), around, pack(around, ord("#")) * (around > 0)])


def _code_tokens(values: Text) -> Tokens:
    """Bigrams and trigrams: with only ten digits, unrelated codes share too many bigrams."""
    text = padded(values)
    return np.hstack([pack(text[:, :-1], text[:, 1:]), pack(text[:, :-2], text[:, 1:-1], text[:, 2:])])


def whole_value(values: Text) -> Tokens:
    """One token, so that two values are equal or have nothing in common."""
    return digests(texts(values))[:, None]


def _number_tokens(values: Text) -> Tokens:
    """With no scale given, numbers are near if they differ by a few units, or late in their leading digits."""
    rows = []
    for value in texts(values):
        number = Decimal(value)
        sign, leading = ("-" if number < 0 else "+"), value.replace(".", "").lstrip("-0") + "000"
        # A power of ten has 900 three-digit and 90 two-digit beginnings, so the cells run on from 99 to 100.
        fine = _window("f" + sign, 900 * number.adjusted() + int(leading[:3]), 3)
        coarse = _window("c" + sign, 90 * number.adjusted() + int(leading[:2]), 2)
        rows.append([_digest(value), *_window("n", floor(number), 4), *fine, *coarse])
    return np.array(rows, np.uint64)


def _measurement_tokens(values: Text, step: Fraction) -> Tokens:
    rows = [[_digest(value), *_window("n", Fraction(value) // step, _TOLERANCE_STEPS)] for value in texts(values)]
    return np.array(rows, np.uint64)


def _window(label: str, cell: int, width: int) -> list[int]:
    """Two windows share one token fewer for each cell between their starts."""
    return [_digest(f"{label}{covered}") for covered in range(cell, cell + width)]


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:TOKEN_BYTES])


def texts(values: Text) -> list[str]:
    """The values as strings again."""
    return [value.tobytes().decode() for value in values.astype(np.uint8)]


def padded(values: Text) -> Text:
    """The values with a space at each end."""
    spaces = np.full((len(values), 1), ord(" "), np.uint64)
    return np.hstack([spaces, values, spaces])


def pack(first: Tokens | int, *others: Tokens | int) -> Tokens:
    """Characters side by side, the first in the highest place."""
    token = np.asarray(first, np.uint64)
    for character in others:
        token = np.bitwise_or(np.left_shift(token, 8), character)
    return token


_BY_KIND: dict[Kind, Tokeniser] = {
    Kind.NAME: _name_tokens,
    Kind.DATE: date_tokens,
    Kind.TEXT: _text_tokens,
    Kind.CODE: _code_tokens,
    Kind.CATEGORY: whole_value,
    Kind.NUMBER: _number_tokens,
}
