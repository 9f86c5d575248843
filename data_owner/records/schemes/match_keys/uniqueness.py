"""Which rows may send their tag in each slot, and what the file's strangers score.

A *holder* is a person together with any duplicates of that person. A value that two holders have is sent by neither.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from math import log2
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.records.schemes.match_keys.runs import ROW_BITS, Numbers, Runs, count_shared, find_runs, sorted_keys
from data_owner.records.schemes.match_keys.strangers import SAMPLED_HOLDERS, histogram_of
from data_owner.records.schemes.match_keys.tags import Columns, Dummies, Tagger, Values
from protocol.match_keys.agreement import BAND
from protocol.match_keys.layout import SLOTS, Histogram

# Once two people are linked, a slot in which they do not agree hints that they have a common name or street. So a slot
# in which more than this percentage of the rows share their value is closed, and has dummies for everybody.
_MOST_SHARED = 40
_FEW = 10  # rows that do not count towards it, so that one family does not close the slots of a short file

Flags = NDArray[np.bool_]


class File(NamedTuple):
    """A file's variants. The rows are sorted by holder, and a person's follow each other. `refs` are by person."""

    columns: Columns
    people: Numbers
    holders: NDArray[np.int32]
    refs: NDArray[np.uint8]


def find_usable(
    file: File, tagger: Tagger, dummies: Callable[[], Dummies], on_progress: Callable[[float], None]
) -> tuple[NDArray[np.uint8], Flags, Histogram]:
    """A bit for each slot and row, packed along the rows; whether each slot is closed; and the histogram.

    It holds a few slots' values at a time.
    """
    is_closed = np.zeros(SLOTS, np.bool_)
    usable = np.zeros((SLOTS, -(-len(file.people) // 8)), np.uint8)
    is_first = np.diff(file.holders, prepend=-1) != 0

    def examine(slot: int) -> Numbers:
        is_usable, strangers = tagger.is_complete(slot, file.columns), None
        if not _is_plainly_closed(slot, tagger, file.columns, is_usable, is_first):
            values = tagger.values(slot, file.columns)
            strangers = _cancel(find_runs(values, is_usable), file, is_usable, values, dummies())
        if strangers is None:
            is_closed[slot] = True
            return np.zeros(0, np.int64)
        usable[slot] = np.packbits(is_usable)
        return strangers

    strangers: list[Numbers] = []
    with ThreadPoolExecutor(min(pl.thread_pool_size(), 4)) as pool:  # each takes about 60 bytes a row
        for first in range(0, SLOTS, BAND):  # a band at a time, so that Ctrl-C need not wait for all
            strangers += pool.map(examine, range(first, first + BAND))
            on_progress(len(strangers) / SLOTS)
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


def _mistyped(file: File) -> int:
    """How many people are an earlier one's duplicate, but differ from their holder's first person."""
    later = np.flatnonzero((np.diff(file.people) != 0) & (np.diff(file.holders) == 0)) + 1
    firsts = np.searchsorted(file.holders, file.holders[later])
    differs = np.zeros(len(later), np.bool_)
    for column in file.columns:
        differs |= column.take(later) != column.take(firsts)
    return int(differs.sum())
