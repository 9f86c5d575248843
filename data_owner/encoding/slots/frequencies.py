"""How common the pieces of each row are among some people, and so how many strangers are expected to have its tag."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.minhashes import FIELD_BYTES, PRESENT, WHOLE, Columns
from data_owner.encoding.runs import ROW_BITS, Numbers, is_large, marks_of, sorted_keys
from data_owner.encoding.slots.ladder import Recipe, entropy_of
from protocol.match_keys.layout import Layout

Pieces = NDArray[np.uint32]
Floats = NDArray[np.float64]
_Flags = NDArray[np.bool_]

_MOST_UNSEEN = 0.3
_AT_ONCE = 960  # rows in a kernel, whose working stays in the first-level cache

# What `Population.passes` says of a row: for a tag and for a decoy, whether it is below the narrow and the wide limit.
TAG_NARROW, TAG_WIDE, DECOY_NARROW, DECOY_WIDE = 1, 2, 4, 8


class _Frequencies(NamedTuple):
    """The `counts` of the holders who have each piece, and the number that stands in for those `unseen` in the file."""

    counts: NDArray[np.int32]
    unseen: float


class Population:
    """Some rows, which are sorted by their `holders`."""

    def __init__(self, layout: Layout, columns: Columns, holders: Numbers) -> None:
        self._layout, self._count = layout, 1 + int(np.count_nonzero(np.diff(holders)))
        self._known: dict[tuple[int, tuple[int, ...]], _Frequencies] = {}
        # The distinct values are numbered through all the fields. Each has its bytes, and the count of its holders.
        self._places, self._firsts = np.empty((len(layout.fields), len(holders)), np.int32), [0]
        self._distinct: list[tuple[Columns, Floats]] = []
        for field, own in enumerate(np.split(columns, len(layout.fields))):
            places = numbered(pieces_of(own, 0, ()))
            counts = count_holders(places, holders).astype(np.float64)
            rows = np.empty(len(counts), np.int64)
            rows[places] = np.arange(len(places))
            values = own.take(rows, axis=1)
            self._distinct.append((values, counts * (values[PRESENT] != 0)))
            self._places[field] = places + self._firsts[-1]
            self._firsts.append(self._firsts[-1] + len(counts))

    def passes(self, recipe: Recipe, partners: float, narrow: float, wide: float, is_open: _Flags) -> NDArray[np.uint8]:
        """Which limits the strangers are below who are expected to have a row's value, if each partner has such people.

        Only the open rows are looked at, which must have all the recipe's fields. For a tag, a piece's count leaves
        out one holder. For a decoy it leaves out two, as two people in different files each leave out themselves.
        """
        pieces, tables = np.empty(self._firsts[-1], np.uint32), list[_Frequencies]()
        people, passed = float(partners * self._count), np.zeros(len(is_open), np.uint8)
        for field, lanes in recipe.pieces:
            own, first = self._pieces(field, lanes), sum(len(table.counts) for table in tables)
            np.add(own, first, out=pieces[self._firsts[field] : self._firsts[field + 1]])
            tables.append(self._frequencies(field, lanes, own))
            people /= self._count
        fields, counts = np.array([field for field, _ in recipe.pieces]), np.concatenate([own for own, _ in tables])
        unseen = np.array([table.unseen for table in tables])
        if is_large(len(passed)):
            from data_owner.encoding.kernels import pass_limits

            scratch = np.empty(_AT_ONCE, np.uint32), np.empty(_AT_ONCE, np.int32), np.empty((2, _AT_ONCE))
            limits = people, float(narrow), float(wide)
            pass_limits(self._places, fields, (pieces, counts, unseen), limits, marks_of(is_open), scratch, passed)
            return passed
        expected, rows = np.array(people), np.flatnonzero(is_open)
        for field, least in zip(fields, unseen, strict=True):
            others = counts.take(pieces.take(self._places[field].take(rows))) - np.array([[1.0], [2.0]])
            expected = expected * others.clip(min=least)
        (tag_narrow, decoy_narrow), (tag_wide, decoy_wide) = (
            (expected < most).view(np.uint8) for most in (narrow, wide)
        )
        passed[rows] = (
            tag_narrow * TAG_NARROW | tag_wide * TAG_WIDE | decoy_narrow * DECOY_NARROW | decoy_wide * DECOY_WIDE
        )
        return passed

    def _pieces(self, field: int, lanes: tuple[int, ...]) -> Pieces:
        """A small number for the piece of each of the field's distinct values."""
        columns, holders = self._distinct[field]
        if not lanes:
            return np.arange(len(holders), dtype=np.uint32)
        pieces = pieces_of(columns, 0, lanes)
        return pieces if len(lanes) <= 2 else numbered(pieces).view(np.uint32)

    def _frequencies(self, field: int, lanes: tuple[int, ...], pieces: Pieces) -> _Frequencies:
        if known := self._known.get((field, lanes)):
            return known
        counts = np.bincount(pieces, self._distinct[field][1]).astype(np.int32)
        # Good and Turing's estimate (1953) of how often a piece that one holder has is in another file of this size.
        unseen = min((2 * np.count_nonzero(counts == 2) + 1) / (np.count_nonzero(counts == 1) + 1), _MOST_UNSEEN)
        # In a few dozen rows nearly every piece is alone, and what it is assumed to say is the better guess.
        unseen = min(unseen, self._count / 2 ** (entropy_of(self._layout, {field: lanes}) // 10))
        found = _Frequencies(counts, float(unseen))
        if len(lanes) < 2:  # longer ones seldom come again
            self._known[field, lanes] = found
        return found


def count_holders(values: NDArray[np.int32], holders: Numbers, length: int = 0) -> Numbers:
    """For each of the numbered values, how many different holders have it. A holder's rows follow each other."""
    is_same = holders[1:] == holders[:-1]
    several = np.flatnonzero(np.append(is_same, False) | np.append(False, is_same)) if is_same.any() else holders[:0]
    held = sorted_keys(values[several].astype(np.int64) << ROW_BITS | holders[several])
    counts = np.bincount(values, minlength=length)
    return counts - np.bincount(held[1:][held[1:] == held[:-1]] >> ROW_BITS, minlength=len(counts))


def pieces_of(columns: Columns, field: int, lanes: tuple[int, ...]) -> Pieces:
    """Each row's bytes in these lanes of a field or, without lanes, those of its whole value, as one number."""
    *others, last = lanes or range(WHOLE, FIELD_BYTES)
    pieces: Pieces = columns[FIELD_BYTES * field + last].astype(np.uint32)
    for byte in reversed(others):
        pieces <<= 8
        pieces |= columns[FIELD_BYTES * field + byte]
    return pieces


def numbered(pieces: Pieces) -> NDArray[np.int32]:
    """A number for each piece, which only equal ones share. They count up from 0."""
    places = np.empty(len(pieces), np.int32)
    if is_large(len(pieces)):
        from data_owner.encoding.kernels import number

        number(pieces, np.zeros(2 ** (3 * len(pieces) // 2).bit_length(), np.uint64), places)
    else:
        keys = sorted_keys(pieces.astype(np.int64) << ROW_BITS | np.arange(len(pieces)))
        places[keys & (1 << ROW_BITS) - 1] = np.cumsum(np.diff(keys >> ROW_BITS, prepend=-1) != 0) - 1
    return places
