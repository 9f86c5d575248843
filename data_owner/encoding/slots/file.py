"""A whole file of signatures as the recipes see it: each row's value in a recipe, and how common that value is."""

from collections.abc import Iterator
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.holders import Entropies, find_holders
from data_owner.encoding.interface import Filters
from data_owner.encoding.minhashes import DAY, FIELD_BYTES, PRESENT, WHOLE, BlockFunction, Columns, transposed
from data_owner.encoding.runs import ROW_BITS, Numbers, Runs, Values, find_runs, sorted_keys
from data_owner.encoding.slots.ladder import Recipe, entropy_of, ladder_of
from protocol.match_keys.layout import Layout

Pieces = NDArray[np.uint32]
Flags = NDArray[np.bool_]

_SEARCHED_RECIPES, _SEARCHED_WHOLE = 32, 12
_SEARCH_MARGIN = 20  # tenths of a bit beyond the file's size, so that few strangers share a searched value
_MOST_UNSEEN = 0.3
# A day of the year is a default, such as 1 January or 1 July, if so many people have it. That is seven times its share.
_DEFAULT_SHARE, _FEWEST_WITH_DEFAULT = 0.02, 10
_STANDS_OUT, _USUAL_RANK = 3, 10  # times the tenth commonest day, since a cohort may be born in one month
_FEWEST_ROWS = 1024
_YEAR = 60  # tenths of a bit: all that a date on a default day says


class Frequencies(NamedTuple):
    """For each distinct value of a field, the share of the other holders who have its piece. A blank's is infinite.

    That for `tags` leaves out one holder. That for `decoys` leaves out two, as two people in different files each leave
    out themselves. `places` has each row's value.
    """

    tags: NDArray[np.float64]
    decoys: NDArray[np.float64]
    places: NDArray[np.int32]


class File:
    """The rows are sorted by holder, and a person's follow each other.

    `people[row]` is the row's person, and `holders[row]` its holder, which counts up from 0.
    """

    def __init__(self, signatures: Filters, people: Numbers, ranks: Numbers, layout: Layout, master: bytes) -> None:
        """`people` never decreases. `ranks[p]` is the place of person p in the order of the refs."""
        self.layout = layout
        words = BlockFunction(master, "2/factors").streams(np.arange(len(layout.fields), dtype=np.uint64), 1)
        self._factors = words.view("<u8")[:, 0] | 1
        order = np.argsort(ranks[people], kind="stable")
        self.columns, self.people = transposed(signatures, order), people[order]
        _fill_blanks(self.columns, self.people)
        self.searched = _searched(layout, len(ranks))

        firsts = find_holders(layout, self.columns, ranks[self.people], self.searched_runs(), self.entropies())
        is_first = firsts == np.arange(len(firsts))
        self.holders = (np.cumsum(is_first) - 1)[firsts][ranks[self.people]]
        if not is_first.all():
            order = np.argsort(self.holders, kind="stable")
            self.people, self.holders = self.people[order], self.holders[order]
            for column in self.columns:
                column[:] = column.take(order)
        self.holder_count = int(self.holders[-1]) + 1
        self._distinct = cache(self._distinct_values)
        self._of_whole = cache(lambda field: self._frequencies(field, ()))

    def values(self, recipe: Recipe, columns: Columns) -> Values:
        """Each row's value in the recipe: a keyed multilinear hash of its pieces."""
        pieces = {field: _pieces(columns, field, lanes) for field, lanes in recipe.pieces}
        if recipe.mirrored and (names := self.layout.swappable):
            both = [pieces[name] for name in names]
            pieces[names[0]], pieces[names[1]] = np.minimum(*both), np.maximum(*both)
        values = np.zeros(columns.shape[1], np.uint64)
        for field, own in pieces.items():
            values += own * self._factors[field]
        return values

    def is_complete(self, recipe: Recipe) -> Flags:
        """Whether each row has all the recipe's fields."""
        return np.asarray(self.columns[[FIELD_BYTES * field + PRESENT for field, _ in recipe.pieces]].all(axis=0))

    def searched_runs(self) -> Iterator[Runs]:
        """The rows that have a value in common, in each of the `searched` recipes."""
        for recipe in self.searched:
            yield find_runs(self.values(recipe, self.columns) >> np.uint64(ROW_BITS), self.is_complete(recipe))

    def entropies(self) -> Entropies:
        """What each row's values say: their field's entropy, or log2(n / k) if that is less.

        Of n distinct rows, k others have the value. In a small file, n is taken to be `_FEWEST_ROWS`.
        """
        fields = self.layout.fields
        wholes = [_pieces(self.columns, field, ()) for field in range(len(fields))]
        hashes = reduce(np.add, map(np.multiply, wholes, self._factors))
        rows = _numbered((hashes >> 32).astype(np.uint32))
        distinct = np.empty(rows.max() + 1, np.int64)
        distinct[rows] = np.arange(len(rows))
        entropies = np.empty((len(fields), len(rows)), np.uint8)
        for place, (field, whole) in enumerate(zip(fields, wholes, strict=True)):
            values = _numbered(whole[distinct])
            others = (np.bincount(values) - 1).clip(min=2.0**-24)
            tenths = (10 * np.log2(max(len(distinct), _FEWEST_ROWS) / others)).clip(max=field.entropy)
            entropies[place] = tenths.astype(np.uint8)[values][rows]
        for place, days in _default_days(self.layout, self.columns, self.people).items():
            np.minimum(
                entropies[place], _YEAR, out=entropies[place], where=np.isin(_days_of(self.columns, place), days)
            )
        return entropies

    def frequencies(self, field: int, lanes: tuple[int, ...]) -> Frequencies:
        """How common each row's piece of this field is."""
        return self._frequencies(field, lanes) if lanes else self._of_whole(field)

    def _frequencies(self, field: int, lanes: tuple[int, ...]) -> Frequencies:
        columns, holders, places = self._distinct(field)
        counts = holders
        if lanes:
            groups = _pieces(columns, 0, lanes) if len(lanes) == 1 else _numbered(_pieces(columns, 0, lanes))
            counts = np.bincount(groups, holders).astype(np.float64, copy=False)
            holders = counts.take(groups) * (holders > 0)
        # Good and Turing's estimate (1953) of how often a piece that one holder has is in another file of this size.
        unseen = min((2 * np.count_nonzero(counts == 2) + 1) / (np.count_nonzero(counts == 1) + 1), _MOST_UNSEEN)
        # In a few dozen rows nearly every piece is alone, and what it is assumed to say is the better guess.
        unseen = min(unseen, self.holder_count / 2 ** (entropy_of(self.layout, {field: lanes}) // 10))
        tags, decoys = (np.where(holders, np.maximum(holders - own, unseen), np.inf) for own in (1, 2))
        return Frequencies(tags / self.holder_count, decoys / self.holder_count, places)

    def _distinct_values(self, field: int) -> tuple[Columns, NDArray[np.float64], NDArray[np.int32]]:
        places = _numbered(_pieces(self.columns, field, ()))
        held = sorted_keys(places.astype(np.int64) << ROW_BITS | self.holders)
        counts = np.bincount(held[np.diff(held, prepend=-1) != 0] >> ROW_BITS).astype(np.float64)
        rows = np.empty(len(counts), np.int64)
        rows[places] = np.arange(len(places))
        columns = self.columns[FIELD_BYTES * field :][:FIELD_BYTES].take(rows, axis=1)
        return columns, counts * (columns[PRESENT] != 0), places


def _searched(layout: Layout, people: int) -> list[Recipe]:
    """The recipes in which duplicates are sought: the first strong ones, of which only some are of whole values."""
    least = 10 * people.bit_length() + _SEARCH_MARGIN
    recipes = sorted(ladder_of(layout), key=lambda recipe: recipe.entropy < least)
    whole = [recipe for recipe in recipes if not any(lanes for _, lanes in recipe.pieces)]
    last = set(whole[_SEARCHED_WHOLE:])
    return sorted(recipes, key=lambda recipe: recipe in last)[:_SEARCHED_RECIPES]


def _days_of(columns: Columns, field: int) -> NDArray[np.uint16]:
    """A hash of the day and month of each row's date."""
    low, high = columns[FIELD_BYTES * field + DAY :][:2].astype(np.uint16)
    return np.asarray(low | high << 8)


def _default_days(layout: Layout, columns: Columns, people: Numbers) -> dict[int, NDArray[np.intp]]:
    """For each date, the days of the year that the file has for unknown ones."""
    firsts, found = np.flatnonzero(np.diff(people, prepend=-1)), {}
    for place in (place for place, field in enumerate(layout.fields) if field.is_date):
        counts = np.bincount(_days_of(columns, place)[firsts])
        counts[0] = 0  # the blanks
        usual = np.sort(counts)[-_USUAL_RANK:][0]
        found[place] = np.flatnonzero(
            counts >= max(_DEFAULT_SHARE * len(firsts), _FEWEST_WITH_DEFAULT, _STANDS_OUT * usual)
        )
    return found


def _pieces(columns: Columns, field: int, lanes: tuple[int, ...]) -> Pieces:
    """Each row's bytes in these lanes of a field or, without lanes, those of its whole value, as one number."""
    pieces = np.zeros(columns.shape[1], np.uint32)
    for byte in reversed(lanes or range(WHOLE, FIELD_BYTES)):
        pieces <<= 8
        pieces |= columns[FIELD_BYTES * field + byte]
    return pieces


def _numbered(pieces: Pieces) -> NDArray[np.int32]:
    """Each piece's place among the distinct ones."""
    keys = sorted_keys(pieces.astype(np.int64) << ROW_BITS | np.arange(len(pieces)))
    places = np.empty(len(pieces), np.int32)
    places[keys & (1 << ROW_BITS) - 1] = np.cumsum(np.diff(keys >> ROW_BITS, prepend=-1) != 0) - 1
    return places


def _fill_blanks(columns: Columns, people: Numbers) -> None:
    """A variant that lacks a field takes it from the first of its person's variants that has it."""
    starts = np.flatnonzero(np.diff(people, prepend=-1))
    if len(starts) == len(people):
        return
    counts, none = np.diff(starts, append=len(people)), len(people)
    for field in np.split(columns, len(columns) // FIELD_BYTES):
        donors = np.minimum.reduceat(np.where(field[PRESENT], np.arange(none), none), starts).repeat(counts)
        blanks = np.flatnonzero((field[PRESENT] == 0) & (donors < none))
        field[:, blanks] = field[:, donors[blanks]]
