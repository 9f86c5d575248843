"""How a cleaned value is cut into tokens. Two values are as similar as the share of tokens that they have in common."""

from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import partial
from math import floor
from operator import add

from protocol.schema import FieldSpec, Kind, Profile

Tokeniser = Callable[[str], set[str]]

_TOLERANCE_STEPS = 8


def tokeniser(field: FieldSpec, profile: Profile) -> Tokeniser:
    if profile is Profile.PAPER:
        return placed_digits if field.kind is Kind.DATE else bigrams
    if field.tolerance is not None:
        return partial(measurement_tokens, step=Fraction(str(field.tolerance)) / _TOLERANCE_STEPS)
    return _BY_KIND[field.kind]


def bigrams(value: str) -> set[str]:
    return set(map(add, " " + value, value + " "))


def placed_digits(value: str) -> set[str]:
    """Unigrams with their places: without them, a date would be a handful of the same ten tokens."""
    return {f"{place}{digit}" for place, digit in enumerate(value)}


def name_tokens(value: str) -> set[str]:
    """Pairs of letters that are one or two places apart.

    Both distances give the same token, so a pair outlives a letter that is dropped, added or moved within it.
    """
    return bigrams(value).union(map(add, " " + value, value[1:] + " "))


def date_tokens(value: str) -> set[str]:
    """Parts of YYYYMMDD in twos, since strangers often share a single part and seldom two.

    One wrong digit leaves at least three of the seven, and a swap of day and month changes only the last.
    """
    decade, unit, month, day = value[2], value[3], value[4:6], value[6:]
    either_order = month + day if month < day else day + month
    return {
        "y" + value[:4],
        "t" + decade + month,
        "t" + decade + day,
        "u" + unit + month,
        "u" + unit + day,
        "s" + either_order,
        "m" + month + day,
    }


def text_tokens(value: str) -> set[str]:
    """Bigrams, and extra tokens for a word with a digit: a house number is short, but tells neighbours apart."""
    tokens = bigrams(value)
    for word in value.split():
        if not word.isalpha():
            tokens.update(("#0" + word, "#1" + word, "#2" + word))
    return tokens


def code_tokens(value: str) -> set[str]:
    """Bigrams and trigrams: with only ten digits, unrelated codes share too many bigrams."""
    padded = f" {value} "
    return bigrams(value).union([padded[start : start + 3] for start in range(len(value))])


def category_tokens(value: str) -> set[str]:
    return {value}


def number_tokens(value: str) -> set[str]:
    """With no scale given, numbers are near if they differ by a few units, or late in their leading digits."""
    number = Decimal(value)
    sign = "-" if number < 0 else "+"
    tokens = {"=" + value} | _window("n", floor(number), 4)
    if number:
        digits = value.replace(".", "").lstrip("-0") + "00"
        # There are 900 three-digit and 90 two-digit beginnings, so the cells run on from 99 to 100 without a gap.
        tokens |= _window("f" + sign, 900 * number.adjusted() + int(digits[:3]), 3)
        tokens |= _window("c" + sign, 90 * number.adjusted() + int(digits[:2]), 2)
    return tokens


def measurement_tokens(value: str, step: Fraction) -> set[str]:
    return {"=" + value} | _window("n", Fraction(value) // step, _TOLERANCE_STEPS)


def _window(label: str, cell: int, width: int) -> set[str]:
    """Two windows share one token fewer for each cell between their starts."""
    return {f"{label}{covered}" for covered in range(cell, cell + width)}


_BY_KIND: dict[Kind, Tokeniser] = {
    Kind.NAME: name_tokens,
    Kind.DATE: date_tokens,
    Kind.TEXT: text_tokens,
    Kind.CODE: code_tokens,
    Kind.CATEGORY: category_tokens,
    Kind.NUMBER: number_tokens,
}
