"""The pivot index of Sehili and Rahm (algorithm 5), with a sketch that spares most of its comparisons.

By the triangle inequality, a match x of the query q has |d(p, x) - d(p, q)| <= rad(q) for any pivot p. A pivot's
records are sorted by their distance from it, so its candidates are one contiguous ring; the paper's test of
overlapping radii is the case of an empty ring.

A sketch is a filter XOR-folded to a few words. Differing bits can cancel in a fold but never appear, so a record
whose sketch is farther than rad(q) from the query's is no match.
"""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.bits import Counts, Rows, Words, common_bits, popcounts, take
from linkage_unit.matching.hits import Hits, record
from linkage_unit.matching.machine import (
    LANE_WORDS,
    at_most,
    inlined,
    item,
    kernel,
    load,
    lowest_bit,
    popcount_each,
    spread,
)
from linkage_unit.matching.similarity import Threshold, radii

_STRIDE = 4 * LANE_WORDS  # sketches compared in one step


def fold(words: Words, width: int) -> Words:
    """The sketches, as an array [word, record] so that a vector holds the same word of neighbouring records."""
    sketches = np.zeros((width, len(words) + _STRIDE), np.uint64)  # the last step may read past the last record
    if width:
        _fold(words, sketches)
    return sketches


@kernel
def _fold(words: Words, sketches: Words) -> None:
    for row in range(len(words)):
        target = 0
        for word in range(words.shape[1]):
            sketches[target, row] ^= words[row, word]
            target = target + 1 if target + 1 < len(sketches) else 0


class RingIndex:
    """With no sketch words, this is the paper's algorithm."""

    def __init__(
        self, words: Words, threshold: Threshold, pivots: Words, homes: Counts, distances: Counts, sketch_words: int = 0
    ) -> None:
        order = np.argsort(homes.astype(np.int64) << 16 | distances)
        self._pivots = pivots
        self._starts = np.searchsorted(homes[order], np.arange(len(pivots) + 1))
        self._distances = distances[order]
        self._rows = order.astype(np.uint32)
        self._words = take(words, order)
        self._sizes = popcounts(self._words)
        self._sketches = fold(self._words, sketch_words)
        self._needed = threshold.needed(64 * words.shape[1])

    def probe(self, queries: Words, hits: Hits) -> tuple[int, int]:
        sizes = popcounts(queries)
        return _probe(
            (self._words, self._sizes, self._sketches, self._rows, self._distances),
            (self._pivots, self._starts),
            (queries, sizes, fold(queries, len(self._sketches)), radii(sizes, self._needed)),
            self._needed,
            np.empty(64 * queries.shape[1] + 2, np.int64),
            np.empty((len(queries), 3), np.int64),
            hits,
        )


@inlined
def _find_rings(distances: Counts, start: int, stop: int, rings: NDArray[np.int64]) -> None:
    """Make rings[d] the place of the pivot's first record that is at least d from it."""
    for distance in range(len(rings)):
        while start < stop and distances[start] < distance:
            start += 1
        rings[distance] = start


@inlined
def _near_sketches(sketches: Words, at: int, query_sketches: Words, q: int, radius: int) -> int:
    """A mask of the records from `at` on whose sketch is within the radius."""
    a = b = c = d = spread(0)
    for word in range(len(sketches)):
        query, first = spread(item(query_sketches, word * query_sketches.shape[1] + q)), word * sketches.shape[1] + at
        a = a + popcount_each(query ^ load(sketches, first))
        b = b + popcount_each(query ^ load(sketches, first + LANE_WORDS))
        c = c + popcount_each(query ^ load(sketches, first + 2 * LANE_WORDS))
        d = d + popcount_each(query ^ load(sketches, first + 3 * LANE_WORDS))
    limit = spread(radius)
    low: int = at_most(a, limit) | at_most(b, limit) << LANE_WORDS
    high: int = at_most(c, limit) | at_most(d, limit) << LANE_WORDS
    return low | high << 2 * LANE_WORDS


@kernel
def _probe(
    records: tuple[Words, Counts, Words, Rows, Counts],
    partitions: tuple[Words, NDArray[np.int64]],
    batch: tuple[Words, Counts, Words, Counts],
    needed: Counts,
    rings: NDArray[np.int64],
    visits: NDArray[np.int64],
    hits: Hits,
) -> tuple[int, int]:
    words, sizes, sketches, rows, distances = records
    pivots, starts = partitions
    queries, query_sizes, query_sketches, query_radii = batch
    found = candidates = 0
    # Pivot by pivot, so that a pivot's records stay in the cache for the whole batch.
    for pivot in range(len(pivots)):
        _find_rings(distances, starts[pivot], starts[pivot + 1], rings)
        pivot_size = common_bits(pivots, pivot, pivots, pivot)
        visitors = 0
        for q in range(len(queries)):
            distance = query_sizes[q] + pivot_size - 2 * common_bits(queries, q, pivots, pivot)
            start = item(rings, max(distance - query_radii[q], 0))
            stop = item(rings, min(distance + query_radii[q] + 1, len(rings) - 1))
            visits[visitors, 0], visits[visitors, 1], visits[visitors, 2] = q, start, stop
            visitors += start < stop  # no branch: it could not be predicted
        for visit in range(visitors):
            q, start, stop = visits[visit, 0], visits[visit, 1], visits[visit, 2]
            for step in range(start, stop, _STRIDE):
                near = _near_sketches(sketches, step, query_sketches, q, item(query_radii, q))
                while near and step + lowest_bit(near) < stop:
                    at = step + lowest_bit(near)
                    near &= near - 1
                    candidates += 1
                    common, total = common_bits(words, at, queries, q), item(sizes, at) + item(query_sizes, q)
                    if common >= item(needed, total):
                        found = record(hits, found, rows[at], q, common, total)
    return found, candidates
