"""How common the pieces of each row are among some people, and so how many strangers are expected to have its tag."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.minhashes import FIELD_BYTES, PRESENT, WHOLE, Columns
from data_owner.encoding.runs import ROW_BITS, Numbers, sorted_keys
from data_owner.encoding.slots.ladder import Recipe, entropy_of
from protocol.match_keys.layout import Layout

Pieces = NDArray[np.uint32]
Floats = NDArray[np.float64]

_MOST_UNSEEN = 0.3


class _Frequencies(NamedTuple):
    """For each distinct value of a field, the share of the other holders who have its piece. A blank's is infinite.

    That for `tags` leaves out one holder. That for `decoys` leaves out two, as two people in different files each leave
    out themselves. `places` has each row's value.
    """

    tags: Floats
    decoys: Floats
    places: NDArray[np.int32]


class Population:
    """Some rows, which are sorted by their `holders`."""

    def __init__(self, layout: Layout, columns: Columns, holders: Numbers) -> None:
        self._layout, self._columns, self._holders = layout, columns, holders
        self._count = 1 + int(np.count_nonzero(np.diff(holders)))
        self._distinct = cache(self._distinct_values)
        self._of_whole = cache(lambda field: self._frequencies(field, ()))

    def strangers(self, recipe: Recipe, partners: int) -> tuple[Floats, Floats]:
        """Those expected to have each row's value, for a tag and for a decoy, if each partner has such people."""
        for_tags = for_decoys = np.array(float(partners * self._count))
        for field, lanes in recipe.pieces:
            frequencies = self._frequencies(field, lanes) if lanes else self._of_whole(field)
            for_tags = for_tags * frequencies.tags.take(frequencies.places)
            for_decoys = for_decoys * frequencies.decoys.take(frequencies.places)
        return for_tags, for_decoys

    def _frequencies(self, field: int, lanes: tuple[int, ...]) -> _Frequencies:
        columns, holders, places = self._distinct(field)
        counts = holders
        if lanes:
            groups = pieces_of(columns, 0, lanes) if len(lanes) == 1 else numbered(pieces_of(columns, 0, lanes))
            counts = np.bincount(groups, holders).astype(np.float64, copy=False)
            holders = counts.take(groups) * (holders > 0)
        # Good and Turing's estimate (1953) of how often a piece that one holder has is in another file of this size.
        unseen = min((2 * np.count_nonzero(counts == 2) + 1) / (np.count_nonzero(counts == 1) + 1), _MOST_UNSEEN)
        # In a few dozen rows nearly every piece is alone, and what it is assumed to say is the better guess.
        unseen = min(unseen, self._count / 2 ** (entropy_of(self._layout, {field: lanes}) // 10))
        tags, decoys = (np.where(holders, np.maximum(holders - own, unseen), np.inf) for own in (1, 2))
        return _Frequencies(tags / self._count, decoys / self._count, places)

    def _distinct_values(self, field: int) -> tuple[Columns, Floats, NDArray[np.int32]]:
        places = numbered(pieces_of(self._columns, field, ()))
        counts = count_holders(places, self._holders).astype(np.float64)
        rows = np.empty(len(counts), np.int64)
        rows[places] = np.arange(len(places))
        columns = self._columns[FIELD_BYTES * field :][:FIELD_BYTES].take(rows, axis=1)
        return columns, counts * (columns[PRESENT] != 0), places


def count_holders(values: NDArray[np.int32], holders: Numbers, length: int = 0) -> Numbers:
    """For each of the numbered values, how many different holders have it."""
    held = sorted_keys(values.astype(np.int64) << ROW_BITS | holders)
    return np.bincount(held[np.diff(held, prepend=-1) != 0] >> ROW_BITS, minlength=length)


def pieces_of(columns: Columns, field: int, lanes: tuple[int, ...]) -> Pieces:
    """Each row's bytes in these lanes of a field or, without lanes, those of its whole value, as one number."""
    pieces = np.zeros(columns.shape[1], np.uint32)
    for byte in reversed(lanes or range(WHOLE, FIELD_BYTES)):
        pieces <<= 8
        pieces |= columns[FIELD_BYTES * field + byte]
    return pieces


def numbered(pieces: Pieces) -> NDArray[np.int32]:
    """Each piece's place among the distinct ones."""
    keys = sorted_keys(pieces.astype(np.int64) << ROW_BITS | np.arange(len(pieces)))
    places = np.empty(len(pieces), np.int32)
    places[keys & (1 << ROW_BITS) - 1] = np.cumsum(np.diff(keys >> ROW_BITS, prepend=-1) != 0) - 1
    return places
