"""The comparison level of each field, for many pairs of variants at once."""

from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.duplicates.spelling import Indices, Lexicon
from data_owner.duplicates.variants import Field, FieldRole, Variants
from protocol.schema import Kind

Levels = NDArray[np.uint8]

# So many letters make room for one more edit in a similar value: Stephen and Steven are similar, Ann and Ian are not.
_LETTERS_AN_EDIT = 3
_NAME_EDITS = 2  # with three, long names of different people would be similar: Alexander and Alejandro
_DAYS_A_DIGIT = np.array([372_000, 37_200, 3720, 372, 310, 31, 10, 1])  # of YYYYMMDD, if all months had 31 days
_DATE_PARTS = (slice(0, 4), slice(4, 6), slice(6, 8))


class Level(IntEnum):
    """How two values compare, from the closest down."""

    EXACT = 0
    SWAPPED = 1  # given name and surname, the words of a full name, or day and month
    TYPO = 2  # one edit, or a number within its tolerance
    SHORT = 3  # an initial, a nickname, some of the words, or a date without its day
    SIMILAR = 4  # a few edits, a date with one wrong part or within a month, or a year alone
    DIFFERENT = 5
    MISSING = 6


def compare(variants: Variants, left: Indices, right: Indices) -> Levels:
    """A row of levels for each field, with a column for each pair."""
    lexicon = variants.lexicon
    levels = np.stack([_levels(lexicon, field, field.codes[left], field.codes[right]) for field in variants.fields])
    if variants.names:
        places = list(variants.names)
        given, surname = (variants.fields[place] for place in places)
        unlike = np.flatnonzero(levels[places].min(axis=0) >= Level.SIMILAR)
        left, right = left[unlike], right[unlike]
        crossed = np.stack(
            [
                _levels(lexicon, surname, given.codes[left], surname.codes[right]),
                _levels(lexicon, surname, surname.codes[left], given.codes[right]),
            ]
        )
        # One name alone is not enough: James Lee and Lee Smith have nothing in common.
        is_swapped = (crossed.min(axis=0) <= Level.TYPO) & (crossed != Level.DIFFERENT).all(axis=0)
        crossed = np.sort(crossed[:, is_swapped], axis=0)  # it is not known which is the given name: take the worse
        levels[places[0], unlike[is_swapped]] = np.maximum(crossed[1], int(Level.SWAPPED))
        levels[places[1], unlike[is_swapped]] = crossed[0]
    return levels


def _levels(lexicon: Lexicon, field: Field, left: Indices, right: Indices) -> Levels:
    levels = np.where(left == right, Level.EXACT, Level.DIFFERENT).astype(np.uint8)
    levels[(left == 0) | (right == 0)] = Level.MISSING
    unequal = np.flatnonzero(levels == Level.DIFFERENT)
    left, right = left[unequal], right[unequal]
    match field.spec.kind:
        case Kind.NAME | Kind.TEXT:
            levels[unequal] = _of_words(lexicon, field, left, right)
        case Kind.DATE:
            levels[unequal] = _of_dates(lexicon.letters[left, :8], lexicon.letters[right, :8])
        case Kind.CODE:
            levels[unequal[lexicon.distances(left, right, 1) <= 1]] = Level.TYPO
        case Kind.NUMBER if field.spec.tolerance:
            ours, theirs = (lexicon.texts.gather(side).cast(pl.Float64, strict=False) for side in (left, right))
            levels[unequal[np.abs(ours.to_numpy() - theirs.to_numpy()) < field.spec.tolerance]] = Level.TYPO
    return levels


def _of_words(lexicon: Lexicon, field: Field, left: Indices, right: Indices) -> Indices:
    is_name = field.spec.kind is Kind.NAME
    longer = np.maximum(lexicon.lengths[left], lexicon.lengths[right])
    limit = np.clip(longer // _LETTERS_AN_EDIT, 1, _NAME_EDITS if is_name else None)
    distances = lexicon.distances(left, right, limit)
    is_short = lexicon.is_short_form(left, right)
    if field.role is FieldRole.GIVEN_NAME:
        is_short |= lexicon.is_nickname(left, right)
    is_reordered = is_short & (lexicon.lengths[left] == lexicon.lengths[right]) & (field.role is FieldRole.FULL_NAME)
    return np.select(
        [distances == 0, is_reordered, (distances == 1) & (longer > 2), is_short, (distances <= limit) & (longer > 2)],
        [Level.EXACT, Level.SWAPPED, Level.TYPO, Level.SHORT, Level.SIMILAR],
        Level.DIFFERENT,
    )


def _of_dates(left: NDArray[np.uint8], right: NDArray[np.uint8]) -> Indices:
    """Each row has the digits of YYYYMMDD, with zeros for an unknown part."""
    ours, theirs = (np.ascontiguousarray(side.T).astype(np.int16) - ord("0") for side in (left, right))
    differs = ours != theirs
    year, month, day = (~differs[part].any(axis=0) for part in _DATE_PARTS)
    no_year, no_month, no_day = (~ours[part].any(axis=0) | ~theirs[part].any(axis=0) for part in _DATE_PARTS)
    is_whole = ~(no_year | no_month | no_day)
    is_swapped = year & (ours[4:] == theirs[[6, 7, 4, 5]]).all(axis=0)
    is_transposed = (differs[1:] & (ours[1:] == theirs[:-1]) & (ours[:-1] == theirs[1:])).any(axis=0)
    is_typo = differs.sum(axis=0) == 1 + is_transposed
    # Registers write 1 January where they know only the year.
    is_new_year = (ours[4:].T == (0, 1, 0, 1)).all(axis=1) | (theirs[4:].T == (0, 1, 0, 1)).all(axis=1)
    is_within_a_month = is_whole & (np.abs(_DAYS_A_DIGIT @ (ours - theirs)) <= 31)
    return np.select(
        [
            is_whole & is_swapped,
            is_whole & is_typo & (year | ~is_new_year),
            year & month & no_day & ~no_month,
            (year & (no_month | is_new_year))
            | (year & day & ~no_day)
            | is_within_a_month
            | (month & day & ~no_month & ~no_day & ~is_new_year),
        ],
        [Level.SWAPPED, Level.TYPO, Level.SHORT, Level.SIMILAR],
        Level.DIFFERENT,
    )
