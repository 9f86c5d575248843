"""How common the pieces of each row are among some people, and so how many strangers are expected to have its tag."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.minhashes import FIELD_BYTES, PRESENT, WHOLE, Columns
from data_owner.encoding.runs import ROW_BITS, Numbers, is_large, sorted_keys
from data_owner.encoding.slots.ladder import Recipe, entropy_of
from protocol.match_keys.layout import Layout

Pieces = NDArray[np.uint32]
Floats = NDArray[np.float64]

_MOST_UNSEEN = 0.3


# What `Population.passes` says of a row: for a tag and for a decoy, whether it is below the narrow and the wide limit.
TAG_NARROW, TAG_WIDE, DECOY_NARROW, DECOY_WIDE = 1, 2, 4, 8


class _Frequencies(NamedTuple):
    """The `counts` of the holders who have the piece of each distinct value of a field, and `shares[count]`.

    A share is that of the other holders. The first, for a tag, leaves out one. The second, for a decoy, leaves out two,
    as two people in different files each leave out themselves. A blank's count is 0, and its shares are infinite.
    """

    counts: NDArray[np.int32]
    shares: Floats


class Population:
    """Some rows, which are sorted by their `holders`."""

    def __init__(self, layout: Layout, columns: Columns, holders: Numbers) -> None:
        self._layout, self._count = layout, 1 + int(np.count_nonzero(np.diff(holders)))
        self._of_whole = cache(lambda field: self._frequencies(field, ()))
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

    def passes(self, recipe: Recipe, partners: float, narrow: float, wide: float, rows: Numbers) -> NDArray[np.uint8]:
        """Which limits the strangers are below who are expected to have a row's value, if each partner has such people.

        Only these `rows` are looked at, and the others pass none.
        """
        counts, tables = np.empty(self._firsts[-1], np.int32), list[Floats]()
        for field, lanes in recipe.pieces:
            own = self._frequencies(field, lanes) if lanes else self._of_whole(field)
            np.add(own.counts, sum(map(len, tables)), out=counts[self._firsts[field] : self._firsts[field + 1]])
            tables.append(own.shares)
        fields, shares = np.array([field for field, _ in recipe.pieces]), np.concatenate(tables)
        people, passed = float(partners * self._count), np.zeros(self._places.shape[1], np.uint8)
        if is_large(len(passed)):
            from data_owner.encoding.kernels import pass_limits

            pass_limits(self._places, fields, counts, shares, (people, float(narrow), float(wide)), rows, passed)
            return passed
        expected = np.array(people)
        for field in fields:
            expected = expected * shares.take(counts.take(self._places[field].take(rows)), axis=0)
        (tag_narrow, decoy_narrow), (tag_wide, decoy_wide) = (
            (expected < most).view(np.uint8).T for most in (narrow, wide)
        )
        passed[rows] = (
            tag_narrow * TAG_NARROW | tag_wide * TAG_WIDE | decoy_narrow * DECOY_NARROW | decoy_wide * DECOY_WIDE
        )
        return passed

    def _frequencies(self, field: int, lanes: tuple[int, ...]) -> _Frequencies:
        columns, holders = self._distinct[field]
        counts = of_values = holders.astype(np.int32)
        if lanes:
            pieces = pieces_of(columns, 0, lanes)
            groups = (pieces if len(lanes) <= 2 else numbered(pieces)).astype(np.intp)
            counts = np.bincount(groups, holders).astype(np.int32)
            of_values = counts.take(groups) * (of_values > 0)
        # Good and Turing's estimate (1953) of how often a piece that one holder has is in another file of this size.
        unseen = min((2 * np.count_nonzero(counts == 2) + 1) / (np.count_nonzero(counts == 1) + 1), _MOST_UNSEEN)
        # In a few dozen rows nearly every piece is alone, and what it is assumed to say is the better guess.
        unseen = min(unseen, self._count / 2 ** (entropy_of(self._layout, {field: lanes}) // 10))
        others = np.arange(-2.0, counts.max(initial=0)).clip(min=unseen) / self._count
        shares = np.column_stack([others[1:], others[:-1]])
        shares[0] = np.inf
        return _Frequencies(of_values, shares)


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
