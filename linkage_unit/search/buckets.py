"""Hamming LSH: finding the matches that agree on all the sampled bits of at least one table.

A table is a mask of bit positions, and a filter's key is a hash of its masked words. The even words are XORed together
first, and so are the odd ones, so a key parts most if no two of those have a position at the same place. Tables are
joined one after another and never stored, so memory does not grow with their number.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import HIT, PENDING, Counts, Hits, Rows, Words, compare, record
from linkage_unit.search.kernels.compiling import inlined, kernel, lowest_bit
from linkage_unit.search.kernels.instructions import (
    LANE_WORDS,
    VECTOR_POPCOUNT,
    at_most,
    borrowed,
    item,
    load,
    popcount_each,
    prefetch,
    spread,
    store,
)
from linkage_unit.search.threads import each, shares
from linkage_unit.search.work import Tally

GROUP = 8  # tables whose keys are made in one pass over the filters: a word of each fills a 512-bit vector

Masks = NDArray[np.uint64]  # [group, word, table in the group]
Flags = NDArray[np.bool_]
_Entries = NDArray[np.uint64]  # a hashed key in the high half, and a row in the low half

_Checks = tuple[Words, Words, Rows, Counts, Masks, int]

_PARTITION = 8192  # left records, few enough for their hash table to stay in the cache
_SLOTS = 2 * _PARTITION  # so that the hash table, of 64 KB, is at most about half full
_MARK_WORDS = _PARTITION // 2  # 32 bits a record, so `_screen` passes about 3% of the queries that meet none
_AHEAD = 16  # filters between fetching one and making its keys
_END = 2**32 - 1  # of a chain in the hash table

# Nanoseconds, fitted by trial like those of `exact.py`, which they are compared with.
_HASH_RECORD = 10.0  # making, sorting and joining one record's key in one table
_COMPARE_CANDIDATE = 35.0 if VECTOR_POPCOUNT else 50.0  # fetching and comparing two filters that share a key


def price_of_tables(tables: int, collisions: float, left: float, right: float) -> float:
    """The nanoseconds to join so many records, if a share `collisions` of all pairs meet in each table."""
    return tables * ((left + right) * _HASH_RECORD + left * right * collisions * _COMPARE_CANDIDATE)


def crowd_limit(left: Words) -> int:
    """More records than this in one bucket are a crowd, and a query that meets one is cheaper to search exactly.

    A crowd, which is many filters that are all alike, is met again in table after table, while the exact search's cost
    grows with the file. The two numbers were found by trial.
    """
    return max(64, len(left) // 5000)


class Buckets:
    """The join of two sets of filters on their keys in each table. A bucket is the records that share a key.

    A query that meets a crowd in a bucket is not compared with it, but marked in `crowded`.
    """

    def __init__(self, left: Words, right: Words, masks: Masks, needed: Counts, threads: int) -> None:
        self._sides, self._masks, self._needed, self._threads = (left, right), masks, needed, threads
        self._crowd = crowd_limit(left)
        self._keys = [np.empty((GROUP, len(side)), np.uint32) for side in self._sides]
        # Each thread's, kept from group to group, since touching fresh memory costs as much as filling it.
        self._entries = {
            tables.start: (np.empty(len(left), np.uint64), np.empty(len(right), np.uint64))
            for tables in shares(GROUP, threads)
        }
        self.crowded = np.zeros(len(right), np.bool_)
        self._partners = np.full(len(right), _END, np.uint32)

    def remember(self, hits: Hits) -> None:
        """A close pair meets in most tables. Knowing one partner of each query saves comparing them again."""
        self._partners[hits["right"]] = hits["left"]

    def join_group(self, group: int, tally: Tally) -> list[Hits]:
        """The matches whose first common table is in this group, so that no pair is found twice."""
        for words, keys in zip(self._sides, self._keys, strict=True):
            work = partial(_make_keys_of, words, self._masks[group], keys)
            each(work, shares(len(words), self._threads), self._threads)
        parts = each(partial(self._join_tables, group, tally), shares(GROUP, self._threads), self._threads)
        return [hits for part in parts for hits in part]

    def _join_tables(self, group: int, tally: Tally, tables: slice) -> list[Hits]:
        left, right = self._sides
        partition_bits = (len(left) // _PARTITION).bit_length()
        entries = self._entries[tables.start]
        starts = np.empty(2**partition_bits + 1, np.int64), np.empty(2**partition_bits + 1, np.int64)
        parts = []
        for table in range(tables.start, tables.stop):
            for side in (0, 1):
                _partition(self._keys[side][table], partition_bits, starts[side], entries[side])
            scratch = (
                np.empty(_MARK_WORDS, np.uint64),
                np.empty(_SLOTS, np.uint32),
                np.empty(np.diff(starts[0]).max(), np.uint32),
                np.empty(np.diff(starts[1]).max(), np.uint64),
                np.empty((PENDING + self._crowd + 1, 2), np.uint32),
                np.empty(PENDING + self._crowd, HIT),
            )
            checks = left, right, self._partners, self._needed, self._masks, GROUP * group + table
            join = partial(_join, entries, starts, scratch, self._crowd, self.crowded, checks)
            parts.append(tally.collect(join, room=len(right)))
        return parts


def share_a_table(left: Words, right: Words, hits: Hits, masks: Masks) -> Flags:
    """Which of these pairs the tables would find."""
    shared = np.empty(len(hits), np.bool_)
    _share_a_table(left, right, hits, masks, shared)
    return shared


@kernel
def _share_a_table(left: Words, right: Words, hits: Hits, masks: Masks, shared: Flags) -> None:
    for at in range(len(hits)):
        shared[at] = _first_table(left, hits[at]["left"], right, hits[at]["right"], masks) >= 0


@inlined
def _first_table(left: Words, i: int, right: Words, j: int, masks: Masks) -> int:
    width = left.shape[1]
    for group in range(len(masks)):
        for first in range(0, GROUP, LANE_WORDS):
            differences = spread(0)
            for word in range(width):
                mask = load(masks, (group * width + word) * GROUP + first)
                differences = differences | mask & spread(item(left, i * width + word) ^ item(right, j * width + word))
            agreeing = at_most(popcount_each(differences), spread(0))
            if agreeing:
                table: int = GROUP * group + first + lowest_bit(agreeing)
                return table
    return -1


def keys_of(words: Words, masks: Masks) -> Rows:
    """The keys of these filters in one group of tables, a row for each table."""
    keys = np.empty((GROUP, len(words)), np.uint32)
    _make_keys_of(words, masks, keys, slice(0, len(words)))
    return keys


def _make_keys_of(words: Words, masks: Masks, keys: Rows, part: slice) -> None:
    _make_keys(words, part.start, part.stop, masks, np.empty(GROUP, np.uint64), keys)


@inlined
def _masked(words: Words, row: int, masks: Masks, first: int, width: int) -> tuple[Any, Any]:
    """The XOR of the even masked words, and that of the odd ones. The two take turns at being added to."""
    one = other = spread(0)
    for word in range(width):
        one, other = other, one ^ load(masks, word * GROUP + first) & spread(item(words, row * width + word))
    return (other, one) if width % 2 else (one, other)


@kernel
def _make_keys(words: Words, start: int, stop: int, masks: Masks, hashes: NDArray[np.uint64], keys: Rows) -> None:
    half, golden = spread(32), spread(np.uint64(0x9E3779B97F4A7C15))  # Fibonacci hashing: 2^64 over the golden ratio
    width = words.shape[1]
    for row in range(start, stop):
        for word in range(0, width, 8):
            prefetch(words, min(row + _AHEAD, stop - 1) * width + word)
        for first in range(0, GROUP, LANE_WORDS):
            if width == 16:  # spelled out, as in `common_bits`
                even, odd = _masked(words, row, masks, first, 16)
            else:
                even, odd = _masked(words, row, masks, first, width)
            mixed = (even ^ even >> half) * golden ^ odd
            store(hashes, first, (mixed ^ mixed >> half) * golden >> half)
        for table in range(GROUP):
            keys[table, np.uint64(row)] = hashes[table]


@kernel
def _partition(keys: Rows, bits: int, starts: NDArray[np.int64], entries: _Entries) -> None:
    """A counting sort by the keys' top bits."""
    shift = np.uint64(32 - bits)
    for partition in range(len(starts)):
        starts[partition] = 0
    for key in keys:
        starts[np.uint64(key) >> shift] += 1
    for partition in range(1, len(starts)):
        starts[partition] += starts[partition - 1]
    for row in range(len(keys)):
        wide = np.uint64(keys[row])
        place = starts[wide >> shift] - 1
        starts[wide >> shift], entries[np.uint64(place)] = place, wide << np.uint64(32) | np.uint64(row)
        prefetch(entries, max(place - 8, 0))  # the CPU cannot follow so many streams by itself


@kernel
def _join(
    entries: tuple[_Entries, _Entries],
    starts: tuple[NDArray[np.int64], NDArray[np.int64]],
    scratch: tuple[Words, Rows, Rows, _Entries, Rows, Hits],
    crowd: int,
    crowded: Flags,
    checks: _Checks,
    hits: Hits,
) -> tuple[int, int]:
    entries, scratch, checks, hits = borrowed((entries, scratch, checks, hits))
    marks, heads, successors, likely, pending, matches = scratch
    partners, half, last_slot = checks[2], np.uint64(32), np.uint64(_SLOTS - 1)
    found = candidates = waiting = 0
    for partition in range(len(starts[0]) - 1):
        records = entries[0][starts[0][partition] : starts[0][partition + 1]]
        queries = entries[1][starts[1][partition] : starts[1][partition + 1]]
        for slot in range(_SLOTS):
            heads[slot] = _END
        for at in range(len(records)):
            slot = records[at] >> half & last_slot
            successors[at], heads[slot] = heads[slot], at

        for query in likely[: _screen(records, queries, marks, likely)]:
            prefetch(partners, np.uint32(query))
            link, met = heads[query >> half & last_slot], 0
            while link != _END and met <= crowd:
                place = np.uint64(waiting + met)
                pending[place, 0], pending[place, 1] = records[link], query  # their low halves: the rows
                met += records[link] >> half == query >> half
                link = successors[link]
            if met > crowd:
                crowded[np.uint32(query)] = True
                continue
            waiting += met
            if waiting >= PENDING:
                found, compared = _compare(pending[:waiting], matches, checks, hits, found)
                candidates, waiting = candidates + compared, 0
    found, compared = _compare(pending[:waiting], matches, checks, hits, found)
    return found, candidates + compared


@kernel
def _screen(records: _Entries, queries: _Entries, marks: Words, likely: _Entries) -> int:
    """Keep the queries whose key may be a record's, by a bitmap. Most have none, and this drops them with no branch."""
    word_of, bit_of, last_word, one = np.uint64(38), np.uint64(32), np.uint64(len(marks) - 1), np.uint64(1)
    for word in range(len(marks)):
        marks[word] = 0
    for entry in records:
        marks[entry >> word_of & last_word] |= one << (entry >> bit_of & np.uint64(63))
    count = np.uint64(0)
    for entry in queries:
        likely[count] = entry
        count += marks[entry >> word_of & last_word] >> (entry >> bit_of & np.uint64(63)) & one
    return int(count)


@kernel
def _compare(pending: Rows, matches: Hits, checks: _Checks, hits: Hits, found: int) -> tuple[int, int]:
    pending, matches, checks, hits = borrowed((pending, matches, checks, hits))
    left, right, partners, needed, masks, table = checks
    new = np.uint64(0)
    for at in range(len(pending)):
        row, query = pending[at, 0], pending[at, 1]
        pending[new, 0], pending[new, 1] = row, query
        new += np.uint64(partners[query] != row)
    for match in matches[: compare(left, right, pending[:new], needed, matches, 0)]:
        if _first_table(left, match["left"], right, match["right"], masks) == table:
            found = record(hits, found, match["left"], match["right"], match["common"], match["total"])
    return found, int(new)
