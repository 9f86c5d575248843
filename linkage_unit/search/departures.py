"""A pivot index that finishes what the triangle inequality leaves open, by counting in bit-sliced blocks.

A filter's *departures* are the bits in which it differs from a pivot p. If a record x has e departures that a query q
lacks, then d(q, x) = d(p, q) - d(p, x) + 2e. The triangle inequality says only that e is not negative. But it leaves
most records little of their allowance, so a few such departures rule them out. They are counted for a whole block at
once, as in `slices.py`, from the positions in which the pivot's records depart most often.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import NO_ROW, PENDING, Counts, Hits, Rows, Words, compare, popcounts
from linkage_unit.search.kernels.columns import STRIDE, all_distances, to_columns
from linkage_unit.search.kernels.compiling import inlined, kernel, lowest_bit
from linkage_unit.search.kernels.instructions import (
    LANE_WORDS,
    LANES,
    borrowed,
    item,
    load,
    popcount,
    spread,
    store,
)
from linkage_unit.search.kernels.slices import (
    HEAD_DIGITS,
    ROUND,
    add_survivors,
    rule_out,
    slice_blocks,
    survivor_room,
    transpose_square,
)
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.threads import each

_Numbers = NDArray[np.int64]
_Offsets = NDArray[np.uint16]
_Rates = NDArray[np.float64]

_MOST_WORDS = 64  # of positions that are kept, so that an offset fits in 16 bits
# A query's positions are listed until a usual record would have this many times the allowed departures, and so many
# more. Whoever is left then is compared in full.
_TIMES_ALLOWED, _SPARE = 1.35, 19
_GROUP = 64  # queries whose lists stay in the cache while they go through a pivot's blocks
_EVERY_OFFSET = np.uint64(0x0001_0001_0001_0001)

# For each byte, the offsets of the positions of its set bits. A vector is read from there, so some zeros follow.
_BYTE_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_LISTS = np.append(np.argsort(1 - _BYTE_BITS, axis=1, kind="stable") * LANE_WORDS, np.zeros(32)).astype(np.uint16)


class DepartureIndex:
    """An `Index` for low thresholds. `partitions` has the number of each record's pivot.

    A record's *key* is its distance from the pivot and its slack, as in `rings.py`. A pivot's blocks are sorted by
    falling keys, so a query visits only the first few.
    """

    def __init__(
        self, words: Words, threshold: Threshold, pivots: Words, partitions: Counts, distances: Counts, threads: int
    ) -> None:
        bits, kept = 64 * words.shape[1], 64 * min(words.shape[1], _MOST_WORDS)
        record_slack, self._query_slack = threshold.slack(bits)
        self._words, self._pivots, self._needed = words, pivots, threshold.needed(bits)
        keys, counts = distances + record_slack[popcounts(words)], np.bincount(partitions, minlength=len(pivots))
        order = np.argsort(partitions.astype(np.int64) << 32 | keys.max() - keys)
        self._firsts = np.append(0, np.cumsum(-(-counts // LANES)))  # each pivot's first block
        self._rows = rows = np.full((self._firsts[-1], LANES), NO_ROW, np.uint32)
        skipped = LANES * self._firsts[:-1] - (np.cumsum(counts) - counts)
        rows.ravel()[np.arange(len(words)) + skipped.repeat(counts)] = order

        # A record that is allowed fewer departures than its block's first starts with as many counted against it.
        halves = keys.take(rows, mode="clip") >> 1
        self._tops = halves[:, 0].astype(np.int64)
        starts = (halves[:, :1] - halves).clip(0, 2**HEAD_DIGITS - 1).astype(np.uint8)
        self._heads = _as_lanes(starts[:, None] >> np.arange(HEAD_DIGITS, dtype=np.uint8)[:, None] & 1)

        self._planes, is_empty = slice_blocks(words, rows, threads), _as_lanes(rows == NO_ROW)[:, None]
        self._keeps = np.unpackbits(pivots.view(np.uint8), axis=1, bitorder="little").astype(np.uint64) - np.uint64(1)
        self._positions, self._rates = np.empty((len(pivots), kept), np.int64), np.empty((len(pivots), kept // 64))

        def arrange(pivot: int) -> None:
            blocks = slice(*self._firsts[pivot : pivot + 2])
            planes, keeps = self._planes[blocks], self._keeps[pivot]
            departing = (planes[:, :-1] ^ keeps[:, None]) & ~is_empty[blocks]
            often = np.bitwise_count(departing).sum(axis=0, dtype=np.int64).sum(axis=1)
            self._positions[pivot] = best = np.argsort(-often, kind="stable")[:kept]
            self._rates[pivot] = often[best].reshape(-1, 64).mean(axis=1) / max(counts[pivot], 1)
            planes[:, :kept], planes[:, kept] = departing.take(best, axis=1) | is_empty[blocks], 0
            keeps[:kept] = ~keeps[best]

        each(arrange, range(len(pivots)), threads)

    def probe(self, queries: Words, hits: Hits) -> tuple[int, int]:
        """As `Index.probe`."""
        return self.probe_and_count(queries, hits)[:2]

    def probe_and_count(self, queries: Words, hits: Hits) -> tuple[int, int, int, int]:
        """Probe, and count the work: (pairs, candidates compared, blocks visited, bit positions read)."""
        rows = np.arange(-(-len(queries) // LANES) * LANES, dtype=np.uint32)
        rows[len(queries) :], kept = NO_ROW, self._positions.shape[1]
        lacking, slack = slice_blocks(queries, rows.reshape(-1, LANES), 1), self._query_slack[popcounts(queries)]
        return _probe(
            (self._words, self._planes, self._heads, self._rows, self._tops, self._needed),
            (self._pivots, self._firsts, self._positions, self._keeps, self._rates),
            (queries, to_columns(queries, queries.shape[1]), lacking, slack),
            (
                np.empty(len(queries) + STRIDE, np.int64),
                np.empty((kept, LANE_WORDS), np.uint64),
                np.empty((_GROUP, kept + ROUND + 4 * LANE_WORDS), np.uint16),
                np.empty(_GROUP, np.int64),
            ),
            survivor_room(),
            hits,
        )


def _as_lanes(flags: NDArray[Any]) -> Words:
    return np.packbits(flags, axis=-1, bitorder="little").view(np.uint64)


@inlined
def _list_positions(staying: Words, lane: int, word: int, offsets: _Offsets, at: int) -> int:
    """Lists, from `at` on, the positions of one word in which a query does not depart. Returns their end."""
    bits = item(staying, (64 * word + (lane & 63)) * LANE_WORDS + (lane >> 6))
    for byte in range(8):
        first, own = spread(np.uint64((64 * word + 8 * byte) * LANE_WORDS) * _EVERY_OFFSET), np.uint64(8 * byte)
        before = popcount(bits & (np.uint64(1) << own) - np.uint64(1))
        store(offsets, at + before, load(_LISTS, np.uint64(8) * (bits >> own & np.uint64(255))) + first)
    return int(at + popcount(bits))


@kernel
def _probe(
    index: tuple[Words, Words, Words, Rows, _Numbers, Counts],
    partitions: tuple[Words, _Numbers, _Numbers, Words, _Rates],
    batch: tuple[Words, Words, Words, Counts],
    lists: tuple[_Numbers, Words, _Offsets, _Numbers],
    scratch: tuple[Words, Rows],
    hits: Hits,
) -> tuple[int, int, int, int]:
    index, partitions, batch, lists, scratch, hits = borrowed((index, partitions, batch, lists, scratch, hits))
    words, planes, heads, rows, tops, needed = index
    pivots, firsts, positions, keeps, rates = partitions
    queries, columns, lacking, slack = batch
    spent, staying, offsets, ends = lists
    lanes, pending = scratch
    found = candidates = visits = reads = waiting = ready = 0
    padding = spread(np.uint64(positions.shape[1] * LANE_WORDS) * _EVERY_OFFSET)
    for pivot in range(len(pivots)):
        all_distances(columns, len(queries), pivots, pivot, spent)
        for q in range(len(queries)):  # a record is allowed half its key, less this
            spent[q] = spent[q] - slack[q] >> 1
        for group in range(0, len(queries) if firsts[pivot] < firsts[pivot + 1] else 0, _GROUP):
            count, ready = min(_GROUP, len(queries) - group), ready if group % LANES else 0
            for at in range(count):
                allowed, end, word = tops[firsts[pivot]] - item(spent, group + at), at * offsets.shape[1], 0
                wanting = _TIMES_ALLOWED * allowed + _SPARE if allowed >= 0 else 0
                while wanting > 0 and word < rates.shape[1]:
                    if word == ready:  # for all the queries of a block at once
                        for place in range(64 * word, 64 * word + 64):
                            position = (group // LANES * lacking.shape[1] + positions[pivot, place]) * LANE_WORDS
                            store(staying, place * LANE_WORDS, load(lacking, position) ^ spread(keeps[pivot, place]))
                        transpose_square(staying, 64 * word * LANE_WORDS)
                        ready += 1
                    start, end = end, _list_positions(staying, (group + at) % LANES, word, offsets, end)
                    wanting, word = wanting - (end - start) * rates[pivot, word], word + 1
                store(offsets, end, padding)
                ends[at] = end

            for block in range(firsts[pivot], firsts[pivot + 1]):
                visitors, own, head, members = np.uint64(0), planes[block], heads[block], rows[block]
                for at in range(count):
                    visitors |= np.uint64(item(spent, group + at) <= tops[block]) << np.uint64(at)
                visits += popcount(visitors)
                while visitors:
                    at, visitors = lowest_bit(visitors), visitors & visitors - np.uint64(1)
                    allowed = item(tops, block) - item(spent, group + at)
                    out, read = rule_out(own, offsets, at * offsets.shape[1], item(ends, at), allowed, lanes, head)
                    reads += read
                    waiting = add_survivors(out, members, group + at, lanes, pending, waiting)
                    if waiting >= PENDING:
                        found = compare(words, queries, pending[:waiting], needed, hits, found)
                        candidates, waiting = candidates + waiting, 0
    return compare(words, queries, pending[:waiting], needed, hits, found), candidates + waiting, visits, reads
