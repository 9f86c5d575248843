"""A whole file of signatures as the recipes see it: its holders, and each row's value in a recipe."""

from collections.abc import Iterator
from functools import cached_property, reduce
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding.holders import Entropies, find_holders
from data_owner.encoding.interface import Filters
from data_owner.encoding.minhashes import DAY, FIELD_BYTES, PRESENT, WHOLE, BlockFunction, Columns, transposed
from data_owner.encoding.runs import ROW_BITS, Numbers, Runs, Values, find_runs, is_large, sorted_keys
from data_owner.encoding.slots.frequencies import Population, count_holders, numbered, pieces_of
from data_owner.encoding.slots.ladder import Recipe, ladder_of
from protocol.match_keys.layout import Layout

Flags = NDArray[np.bool_]

_SEARCHED_RECIPES, _SEARCHED_WHOLE = 32, 12
_SEARCH_MARGIN = 20  # tenths of a bit beyond the file's size, so that few strangers share a searched value
# A day of the year is a default, such as 1 January or 1 July, if so many people have it, and so many times as many as
# have the tenth commonest. That allows for a cohort that was born in one month.
_FEWEST_WITH_DEFAULT, _STANDS_OUT, _USUAL_RANK = 10, 3, 10
_CAUTION = 4  # since those people are few, and many a common name of theirs is seen only once
_EXCHANGED = 8  # times as likely in each other's fields
_FEWEST_ROWS, _STRETCH = 1024, 64
_YEAR = 60  # tenths of a bit: all that a date on a default day says


class Rows:
    """A person's rows follow each other, and `people[row]` is the row's person."""

    def __init__(self, signatures: Filters, people: Numbers, ranks: Numbers, layout: Layout, master: bytes) -> None:
        """`people` never decreases. `ranks[p]` is the place of person p in the order of the refs."""
        self.layout = layout
        words = BlockFunction(master, "2/factors").streams(np.arange(len(layout.fields), dtype=np.uint64), 1)
        self._factors = words.view("<u8")[:, 0] | 1
        order = sorted_keys(ranks[people] << ROW_BITS | np.arange(len(people))) & (1 << ROW_BITS) - 1
        self.columns, self.people = transposed(signatures, order), people[order]
        _fill_blanks(self.columns, self.people)
        if layout.swappable:
            self.columns, self.people = _with_exchanged_names(self.columns, self.people, layout.swappable)
        self.searched = _searched(layout, len(ranks))

    def values(self, recipe: Recipe, columns: Columns) -> Values:
        """Each row's value in the recipe: a keyed multilinear hash of its pieces."""
        if is_large(len(self.people)):
            from data_owner.encoding.kernels import find_values

            find_values(columns, *self.terms(recipe), recipe.mirrored, values := np.empty(columns.shape[1], np.uint64))
            return values
        pieces = {field: pieces_of(columns, field, lanes) for field, lanes in recipe.pieces}
        if recipe.mirrored and (names := self.layout.swappable):
            both = [pieces[name] for name in names]
            pieces[names[0]], pieces[names[1]] = np.minimum(*both), np.maximum(*both)
        values = np.zeros(columns.shape[1], np.uint64)
        for field, own in pieces.items():
            values += own * self._factors[field]
        return values

    def terms(self, recipe: Recipe) -> tuple[Numbers, Values]:
        """The recipe as `find_values` takes it."""
        fields, terms = [], []
        for field, lanes in sorted(recipe.pieces, key=lambda piece: piece[0] not in (self.layout.swappable or ())):
            own = [FIELD_BYTES * field + byte for byte in lanes or range(WHOLE, FIELD_BYTES)]
            fields.append(field)
            terms.append([*(4 * own)[:4], 256 ** len(own) - 1])
        return np.array(terms, np.int64), self._factors[fields]

    def is_complete(self, recipe: Recipe) -> Flags:
        """Whether each row has all the recipe's fields."""
        marks = (self.columns[FIELD_BYTES * field + PRESENT] for field, _ in recipe.pieces)
        return np.asarray(reduce(np.bitwise_and, marks) != 0)

    def searched_runs(self, is_wanted: Flags | None = None) -> Iterator[Runs]:
        """The rows that have a value in common, in each of the `searched` recipes. See `find_runs`."""
        for recipe in self.searched:
            yield find_runs(self.values(recipe, self.columns), self.is_complete(recipe), is_wanted)


class File(Rows):
    """The rows are sorted by holder. `holders[row]` is the row's holder, which counts up from 0."""

    def __init__(self, signatures: Filters, people: Numbers, ranks: Numbers, layout: Layout, master: bytes) -> None:
        super().__init__(signatures, people, ranks, layout, master)
        self._defaults = _default_days(layout, self.columns, self.people)
        firsts = find_holders(layout, self.columns, ranks[self.people], self.searched_runs(), self.entropies())
        is_first = firsts == np.arange(len(firsts))
        self.holders = (np.cumsum(is_first) - 1)[firsts][ranks[self.people]]
        if not is_first.all():
            order = np.argsort(self.holders, kind="stable")
            self.people, self.holders = self.people[order], self.holders[order]
            for field in np.split(self.columns, len(layout.fields)):
                field[:] = _taken(field, order)
        self.holder_count = int(self.holders[-1]) + 1
        marks = [np.isin(_days_of(self.columns, place), days) for place, days in self._defaults.items()]
        self._vague_dates = [
            place
            for place, own in zip(self._defaults, marks, strict=True)
            if 2 * np.count_nonzero(own) < len(own) and not layout.fields[place].required
        ]
        self.has_default_day: Flags = np.any([np.zeros(len(self.people), np.bool_), *marks], axis=0)
        self._counting = Lock()  # from Python 3.12 on, each thread would otherwise work out a cached property

    @cached_property
    def _everybody(self) -> Population:
        return Population(self.layout, self.columns, self.holders)

    @cached_property
    def _among_those(self) -> Population:
        return Population(self.layout, self.columns[:, self.has_default_day], self.holders[self.has_default_day])

    def compared(self, columns: Columns) -> Columns:
        """Some of the rows as their atoms show them. A date on a default day is a blank there.

        Otherwise namesakes of any age would be alike in it, and the person's true birth date would be as unlike it as a
        parent's. But a required date stays, and so do those of a file that mostly has only the year.
        """
        columns = columns.copy()
        for place in self._vague_dates:
            columns[FIELD_BYTES * place :][:FIELD_BYTES, np.isin(_days_of(columns, place), self._defaults[place])] = 0
        return columns

    def entropies(self) -> Entropies:
        """What each row's values say: their field's entropy, or log2(n / k) if that is less.

        Of n distinct rows, k others have the value. In a small file, n is taken to be `_FEWEST_ROWS`.
        """
        fields = self.layout.fields
        wholes = [pieces_of(self.columns, field, ()) for field in range(len(fields))]
        hashes = reduce(np.add, map(np.multiply, wholes, self._factors))
        rows = numbered((hashes >> 32).astype(np.uint32))
        distinct = np.empty(rows.max() + 1, np.int64)
        distinct[rows] = np.arange(len(rows))
        entropies = np.empty((len(fields), len(rows)), np.uint8)
        for place, (field, whole) in enumerate(zip(fields, wholes, strict=True)):
            values = numbered(whole[distinct])
            others = (np.bincount(values) - 1).clip(min=2.0**-24)
            tenths = (10 * np.log2(max(len(distinct), _FEWEST_ROWS) / others)).clip(max=field.entropy)
            entropies[place] = tenths.astype(np.uint8)[values][rows]
        for place, days in self._defaults.items():
            np.minimum(
                entropies[place], _YEAR, out=entropies[place], where=np.isin(_days_of(self.columns, place), days)
            )
        return entropies

    def passes(self, recipe: Recipe, partners: float, narrow: float, wide: float, is_open: Flags) -> NDArray[np.uint8]:
        """As `Population.passes`. People on a default day may be of one community, whose names are common in it and
        rare in the file. So they expect at least as many strangers as they would among themselves.
        """
        with self._counting:
            everybody, among_those = self._everybody, self._among_those if self._defaults else None
        passed = everybody.passes(recipe, partners, narrow, wide, is_open)
        if among_those:
            own = is_open[self.has_default_day]
            passed[self.has_default_day] &= among_those.passes(recipe, _CAUTION * partners, narrow, wide, own)
        return passed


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
        if len(days := np.flatnonzero(counts >= max(_FEWEST_WITH_DEFAULT, _STANDS_OUT * usual))):
            found[place] = days
    return found


def _with_exchanged_names(columns: Columns, people: Numbers, names: tuple[int, int]) -> tuple[Columns, Numbers]:
    """Each row whose given name and surname seem to be in each other's fields is followed by one that has them right.

    That is common where the surname is spoken first. Say that 300 other people have Nguyen as a surname and 30 as a
    given name, and that Hung is the given name of 20 and the surname of 2. Then Nguyen, Hung is 301 × 21 / (31 × 3)
    times as likely the other way round.
    """
    values = numbered(np.concatenate([pieces_of(columns, name, ()) for name in names])).reshape(2, -1)
    counts = np.stack([count_holders(own, people, values.max() + 1) for own in values])
    as_is, crosswise = np.take_along_axis(counts, values, 1), np.take_along_axis(counts[::-1], values, 1) + 1
    is_exchanged = (crosswise >= as_is).all(axis=0) & (crosswise.prod(axis=0) >= _EXCHANGED * as_is.prod(axis=0))
    is_exchanged &= columns[[FIELD_BYTES * name + PRESENT for name in names]].all(axis=0)
    if not len(rows := np.flatnonzero(is_exchanged)):
        return columns, people
    order = np.arange(len(people)).repeat(1 + is_exchanged)
    columns, added = _taken(columns, order), rows + np.arange(len(rows)) + 1
    given, surname = (columns[FIELD_BYTES * name :][:FIELD_BYTES] for name in names)
    given[:, added], surname[:, added] = surname[:, added], given[:, added]
    return columns, people[order]


def _taken(columns: Columns, order: Numbers) -> Columns:
    """These rows. If few are out of their order, whole stretches are copied, which is several times as fast."""
    breaks = np.flatnonzero(np.diff(order) != 1) + 1
    if len(breaks) > len(order) // _STRETCH:
        return columns.take(order, axis=1)
    return np.hstack([columns[:, own[0] : own[-1] + 1] for own in np.split(order, breaks)])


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
