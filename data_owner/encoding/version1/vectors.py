"""What an owner uploads with match keys: a vector of tags for each person, and a histogram of what strangers score.

A tag is sent only if one holder alone has it in the file (holders.py), and a dummy otherwise. The linkage unit chooses
its threshold from the histogram.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import log2
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.encoding.holders import find_holders
from data_owner.encoding.interface import Filters
from data_owner.encoding.minhashes import Columns, transposed
from data_owner.encoding.runs import ROW_BITS, Numbers, Runs, Values, count_shared, find_runs, rows_of, sorted_keys
from data_owner.encoding.version1.tags import Dummies, Tagger
from protocol.match_keys.layout import GROUPS, SLOTS_1, TAG_BYTES_1, Histogram, Layout
from protocol.match_keys.version1.agreement import BAND, BANDS, compare_fields, groups_of, levels, score, total_weight

Flags = NDArray[np.bool_]

# People whose vectors are made. A power of two would make poor use of the cache.
_AT_ONCE = 6000

# Once two people are linked, a slot in which they do not agree hints that they have a common name or street. So a slot
# in which more than this percentage of the rows share their value is closed, and has dummies for everybody.
_MOST_SHARED = 40
_FEW = 10  # rows that do not count towards it, so that one family does not close the slots of a short file

_SEARCHED_SLOTS = 32  # duplicates share a third of their slots or more, so hardly any share none of these
_STRONG_SLOTS = 64  # at least so many are drawn from, however large the file
_SLOT_MARGIN = 2  # bits beyond the file's size, so that few strangers share a searched slot

SAMPLED_HOLDERS = 100_000  # whose strangers are counted. At a million people, a count then stands for about 3 links

# A duplicate with so many errors that it was not found would pass for a close stranger, and raise the threshold. So
# for every few that were found in spite of an error, the closest pair is left out, if it is closer than is usual.
_FOUND_PER_MISSED = 4
_CLOSE = 24  # the highest score divided by this is about the highest usual threshold


class File(NamedTuple):
    """A file's variants. The rows are sorted by holder, and a person's follow each other. `refs` are by person."""

    columns: Columns
    people: Numbers
    holders: NDArray[np.int32]
    refs: NDArray[np.uint8]


class Vectors:
    """The vectors of a whole file. Making this finds which tags may be sent, and `of` then gives any people's vectors.

    `people` has the person of each of the `signatures` and never decreases, and `refs[p]` is the ref of person p.
    `duplicates` counts the people who share their tags with an earlier one.
    """

    def __init__(
        self,
        signatures: Filters,
        people: NDArray[np.integer],
        refs: NDArray[np.uint8],
        layout: Layout,
        keys: tuple[bytes, bytes],
        on_progress: Callable[[float], None] = lambda _: None,
    ) -> None:
        master, ref_key = keys
        self._tagger = Tagger(layout, master)
        refs, people = np.ascontiguousarray(refs), people.astype(np.int64)
        # Refs are random, so their order makes the first holders a fair sample, whatever the file's order.
        by_ref = np.argsort(refs.view(">u8")[:, 0].astype(np.uint64), kind="stable")
        ranks = np.argsort(by_ref)[people]
        order = np.argsort(ranks, kind="stable")
        columns, ranks = transposed(signatures, order), ranks[order]

        firsts = find_holders(layout, columns, ranks, _searched_runs(self._tagger, columns, len(refs)))
        is_first = firsts == np.arange(len(firsts))
        holders = (np.cumsum(is_first, dtype=np.int32) - 1)[firsts][ranks]
        by_holder = np.argsort(holders, kind="stable")
        for column in columns if not is_first.all() else ():
            column[:] = column.take(by_holder)
        self._file = File(columns, people[order[by_holder]], holders[by_holder], refs)

        self._counts = np.bincount(people)
        self._starts = np.empty(len(refs), np.int64)
        starts = np.flatnonzero(np.diff(self._file.people, prepend=-1))
        self._starts[self._file.people[starts]] = starts
        self.duplicates = int(np.count_nonzero(~is_first))
        dummies = partial(Dummies, ref_key)
        usable, is_closed, self.histogram = find_usable(self._file, self._tagger, dummies, on_progress)
        self._open, self._usable, self._dummies = np.flatnonzero(~is_closed), usable[~is_closed], dummies()

    def of(self, people: NDArray[np.integer]) -> Filters:
        """These people's vectors, packed."""
        vectors = np.empty((len(people), SLOTS_1), "<u4")
        for start in range(0, len(people), _AT_ONCE):
            some, own = people[start : start + _AT_ONCE].astype(np.int64), vectors[start : start + _AT_ONCE]
            own[:] = self._dummies.closed(self._file.refs.take(some, axis=0))
            own[:, self._open] = self._tags(some)
        return vectors.view(np.uint8).reshape(len(people), SLOTS_1 * TAG_BYTES_1)

    def real_tags(self) -> Numbers:
        """For each person, how many slots hold a tag and not a dummy."""
        counts = np.empty(len(self._counts), np.int64)
        for people in np.array_split(np.arange(len(counts)), 1 + len(counts) // _AT_ONCE):
            rows, firsts = self._rows_of(people)
            counts[people] = np.logical_or.reduceat(self._is_usable(rows), firsts, axis=1).sum(axis=0)
        return counts

    def _rows_of(self, people: Numbers) -> tuple[Numbers, Numbers]:
        """These people's rows, and the place among those of each person's first."""
        counts = self._counts[people]
        firsts = np.cumsum(counts) - counts
        return rows_of(self._starts[people], counts), firsts

    def _is_usable(self, rows: Numbers) -> NDArray[np.bool_]:
        return np.asarray(self._usable.take(rows >> 3, axis=1) & (0x80 >> (rows & 7)).astype(np.uint8) != 0)

    def _tags(self, people: Numbers) -> NDArray[np.uint32]:
        """[person, open slot]. A person's variants fill the slots in rotation, skipping any with no usable tag."""
        (rows, firsts), counts = self._rows_of(people), self._counts[people]
        columns, is_usable = self._file.columns.take(rows, axis=1), self._is_usable(rows)
        refs = self._file.refs.take(self._file.people[rows], axis=0)
        tags = np.empty((len(self._open), len(rows)), np.uint32)
        for slot, own, usable in zip(self._open.tolist(), tags, is_usable, strict=True):
            values = self._tagger.values(slot, columns)
            own[:] = self._dummies(refs, values)
            own ^= (own ^ values.astype(np.uint32)) * usable  # as `where`, without its mispredicted branch

        slots, places, several = self._open[:, None], np.arange(len(tags))[:, None], np.flatnonzero(counts > 1)
        for count in np.unique(counts[several]).tolist():
            own = firsts[several[counts[several] == count]]
            picked = own + slots % count
            for step in reversed(range(count)):
                candidates = own + (slots + step) % count
                picked = np.where(is_usable[places, candidates], candidates, picked)
            tags[:, own] = tags[places, picked]
        return tags.T[firsts]


def _searched_runs(tagger: Tagger, columns: Columns, people: int) -> Iterator[Runs]:
    """The runs of the slots in which duplicates are sought."""
    strong = sum(recipe.entropy >= 10 * (log2(people) + _SLOT_MARGIN) for recipe in tagger.recipes)
    step = max(strong, _STRONG_SLOTS) // _SEARCHED_SLOTS
    for slot in range(SLOTS_1 - 1, SLOTS_1 - 1 - step * _SEARCHED_SLOTS, -step):
        yield find_runs(tagger.values(slot, columns), tagger.is_complete(slot, columns), shift=0)


def find_usable(
    file: File, tagger: Tagger, dummies: Callable[[], Dummies], on_progress: Callable[[float], None]
) -> tuple[NDArray[np.uint8], Flags, Histogram]:
    """A bit for each slot and row, packed along the rows; whether each slot is closed; and the histogram.

    It holds a few slots' values at a time.
    """
    is_closed = np.zeros(SLOTS_1, np.bool_)
    usable = np.zeros((SLOTS_1, -(-len(file.people) // 8)), np.uint8)
    is_first = np.diff(file.holders, prepend=-1) != 0

    def examine(slot: int) -> Numbers:
        is_usable, strangers = tagger.is_complete(slot, file.columns), None
        if not _is_plainly_closed(slot, tagger, file.columns, is_usable, is_first):
            values = tagger.values(slot, file.columns)
            strangers = _cancel(find_runs(values, is_usable, shift=0), file, is_usable, values, dummies())
        if strangers is None:
            is_closed[slot] = True
            return np.zeros(0, np.int64)
        usable[slot] = np.packbits(is_usable)
        return strangers

    strangers: list[Numbers] = []
    with ThreadPoolExecutor(min(pl.thread_pool_size(), 4)) as pool:  # each takes about 60 bytes a row
        for first in range(0, SLOTS_1, BAND):  # a band at a time, so that Ctrl-C need not wait for all
            strangers += pool.map(examine, range(first, first + BAND))
            on_progress(len(strangers) / SLOTS_1)
    return usable, is_closed, histogram_of(strangers, int(file.holders[-1]) + 1, _mistyped(file), tagger.layout)


def _is_plainly_closed(slot: int, tagger: Tagger, columns: Columns, is_complete: Flags, is_first: Flags) -> bool:
    """A quick test for the weak slots of a large file: whether too many holders' first rows have equal parts."""
    is_weak = tagger.recipes[slot].entropy < 10 * log2(len(is_first))
    inputs = tagger.short_inputs(slot, columns) if is_weak else None
    return inputs is not None and _are_too_many(count_shared(inputs[is_complete & is_first]), is_complete)


def _are_too_many(shared: int, is_complete: Flags) -> bool:
    return bool(100 * (shared - _FEW) > _MOST_SHARED * np.count_nonzero(is_complete))


def _cancel(runs: Runs, file: File, is_usable: Flags, values: Values, dummies: Dummies) -> Numbers | None:
    """Clear `is_usable` wherever a tag would repeat. Returns the holders who alone share a value, or None if closed."""
    rows, goes_on = runs
    if not len(rows):
        return rows
    holders = file.holders.take(rows)
    starts = np.append(0, np.flatnonzero(~goes_on) + 1)
    lasts = np.append(starts[1:], len(rows)) - 1
    own = np.flatnonzero(holders.take(starts) == holders.take(lasts))
    lengths = lasts[own] + 1 - starts[own]
    if _are_too_many(len(rows) - lengths.sum(), is_usable):
        return None

    is_usable[rows] = False
    run = np.repeat(np.arange(len(own)), lengths)
    own_rows = rows[np.arange(len(run)) + (starts[own] - np.cumsum(lengths) + lengths)[run]]
    is_usable[own_rows] = _is_drawn(own_rows, run, file, values, dummies)

    changes = np.flatnonzero(goes_on & (holders[1:] != holders[:-1]) & (holders[:-1] < SAMPLED_HOLDERS))
    run = np.searchsorted(starts, changes, "right") - 1
    one, other = holders[changes], holders[changes + 1]
    are_alone = (holders[starts[run]] == one) & (holders[lasts[run]] == other)
    return sorted_keys(one[are_alone].astype(np.int64) << ROW_BITS | other[are_alone])


def _is_drawn(rows: Numbers, run: Numbers, file: File, values: Values, dummies: Dummies) -> Flags:
    """Of the duplicates who have one value, one keeps it: the first half of the time, and otherwise any other.

    So each has a share of their common slots, and however many they are, the first has enough to be linked.
    """
    is_start = np.diff(run, prepend=-1) != 0
    rank = np.cumsum(is_start | (np.diff(file.people[rows], prepend=-1) != 0))
    rank -= rank[is_start][run]
    others, firsts = rank[np.roll(is_start, -1)], rows[is_start]
    draws = (dummies(file.refs[file.people[firsts]], values[firsts]) >> 32).astype(np.int64)
    drawn = np.where((draws % 2 == 0) | (others == 0), 0, 1 + draws // 2 % np.maximum(others, 1))
    return np.asarray(rank == drawn[run])


def histogram_of(strangers: list[Numbers], holders: int, mistyped: int, layout: Layout) -> Histogram:
    """`strangers` has, for each slot, the pairs of holders who alone have some value."""
    pairs = sorted_keys(np.concatenate(strangers))
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    patterns = np.zeros((BANDS, len(pairs)), np.uint16)
    for slot in range(SLOTS_1):
        patterns[slot // BAND, np.searchsorted(pairs, strangers[slot])] |= 1 << slot % BAND
    likeness = compare_fields(patterns, layout)
    keys = sorted_keys(GROUPS * score(patterns, likeness, layout) + groups_of(likeness, layout))

    sampled = min(holders, SAMPLED_HOLDERS)
    looked_at = sampled * holders - sampled * (sampled + 1) // 2
    missed = mistyped * looked_at // max(holders * (holders - 1) // 2, 1) // _FOUND_PER_MISSED
    close = int(np.count_nonzero(_CLOSE * (keys // GROUPS) >= total_weight(layout)))
    scores, groups = np.divmod(keys[: len(keys) - min(missed, close)], GROUPS)
    none, some, every = (np.bincount(levels(scores[(scores > 0) & (groups == group)])) for group in range(GROUPS))
    return Histogram(pairs=looked_at, counts=(tuple(none.tolist()), tuple(some.tolist()), tuple(every.tolist())))


def _mistyped(file: File) -> int:
    """How many people are an earlier one's duplicate, but differ from their holder's first person."""
    later = np.flatnonzero((np.diff(file.people) != 0) & (np.diff(file.holders) == 0)) + 1
    firsts = np.searchsorted(file.holders, file.holders[later])
    differs = np.zeros(len(later), np.bool_)
    for column in file.columns:
        differs |= column.take(later) != column.take(firsts)
    return int(differs.sum())
