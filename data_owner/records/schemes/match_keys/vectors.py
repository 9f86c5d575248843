"""What an owner uploads: one vector of tags for each person, made when it is needed and never held for all."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from data_owner.records.schemes.match_keys.duplicates import find_holders
from data_owner.records.schemes.match_keys.runs import Numbers
from data_owner.records.schemes.match_keys.tags import Columns, Dummies, Tagger
from data_owner.records.schemes.match_keys.uniqueness import File, find_usable
from data_owner.records.schemes.scheme import Filters
from protocol.match_keys.layout import SLOTS, TAG_BYTES, Layout

# Rows that are turned, or people whose vectors are made. A power of two would crowd them into a few sets of the cache.
_AT_ONCE = 6000


class Vectors:
    """The vectors of a whole file. Making this finds which tags may be sent, and `of` then gives any people's vectors.

    `people` has the person of each of the `sketches` and never decreases, and `refs[p]` is the ref of person p.
    `duplicates` counts the people who share their tags with an earlier one.
    """

    def __init__(
        self,
        sketches: Filters,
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
        columns, ranks = _turned(sketches, order), ranks[order]

        firsts = find_holders(self._tagger, columns, ranks)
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
        vectors = np.empty((len(people), SLOTS), "<u4")
        for start in range(0, len(people), _AT_ONCE):
            some, own = people[start : start + _AT_ONCE].astype(np.int64), vectors[start : start + _AT_ONCE]
            own[:] = self._dummies.closed(self._file.refs.take(some, axis=0))
            own[:, self._open] = self._tags(some)
        return vectors.view(np.uint8).reshape(len(people), SLOTS * TAG_BYTES)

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
        return np.arange(counts.sum()) + np.repeat(self._starts[people] - firsts, counts), firsts

    def _is_usable(self, rows: Numbers) -> NDArray[np.bool_]:
        return np.asarray(self._usable.take(rows >> 3, axis=1) & (0x80 >> (rows & 7)).astype(np.uint8) != 0)

    def _tags(self, people: Numbers) -> NDArray[np.uint32]:
        """[person, open slot]. A person's variants take turns at the slots, and one with no usable tag passes."""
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
            for turn in reversed(range(count)):
                candidates = own + (slots + turn) % count
                picked = np.where(is_usable[places, candidates], candidates, picked)
            tags[:, own] = tags[places, picked]
        return tags.T[firsts]


def _turned(sketches: Filters, order: Numbers) -> Columns:
    columns = np.empty(sketches.shape[::-1], np.uint8)
    for start in range(0, len(order), _AT_ONCE):
        columns[:, start : start + _AT_ONCE] = sketches.take(order[start : start + _AT_ONCE], axis=0).T
    return columns
