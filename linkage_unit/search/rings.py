"""The pivot index of Sehili and Rahm (algorithm 5), with two additions that save most of its comparisons.

By the triangle inequality, a match x of the query q has |d(p, x) - d(p, q)| <= rad(q) for any pivot p. A pivot's
records are sorted by their distance from it, so its candidates are one contiguous ring; the paper's test of
overlapping radii is the case of an empty ring.

Slack. rad(q) allows for the largest record that could match. The true allowance is slack(x) + slack(q), so a match
has d(p, x) + slack(x) >= d(p, q) - slack(q). Sorted by the left side, the ring is still contiguous, and far thinner.

Sketches. A sketch is a filter's words XORed together into a few. Differing bits can cancel there but never appear, so
a record whose sketch is farther from the query's than their allowance is no match.
"""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import (
    Counts,
    Hits,
    Rows,
    Words,
    aligned_zeros,
    common_bits,
    popcounts,
    record,
    take,
)
from linkage_unit.search.kernels.columns import STRIDE, all_distances, stride_distances, to_columns
from linkage_unit.search.kernels.compiling import inlined, kernel, lowest_bit
from linkage_unit.search.kernels.instructions import LANE_WORDS, at_most, borrowed, item, load, spread
from linkage_unit.search.similarity import Threshold, radii

# Filters, their popcounts, their sketches and their slack.
_Side = tuple[Words, Counts, Words, Words]


class RingIndex:
    """An `Index` of records sorted by their distance from a pivot. `partitions` has the number of each one's pivot.

    With no sketch words, this is the paper's algorithm: all the slack is the query's, as rad(q).
    """

    def __init__(
        self,
        words: Words,
        threshold: Threshold,
        pivots: Words,
        partitions: Counts,
        distances: Counts,
        sketch_words: int = 0,
    ) -> None:
        bits = 64 * words.shape[1]
        self._pivots, self._sketch_words, self._needed = pivots, sketch_words, threshold.needed(bits)
        record_slack, self._query_slack = threshold.slack(bits)
        if not sketch_words:
            record_slack, self._query_slack = 0 * record_slack, radii(np.arange(bits + 1, dtype=np.int32), self._needed)

        slack = record_slack[popcounts(words)]
        self._most_slack = int(slack.max())
        keys = distances + slack
        width = int(keys.max()) + 2
        places = partitions.astype(np.int64) * width + keys
        # rings[p, k] is where the records of pivot p with a key of at least k start.
        ends = np.cumsum(np.bincount(places + 1, minlength=len(pivots) * width), dtype=np.uint32)
        self._rings = ends.reshape(len(pivots), width)
        self._rows = (np.sort(places << 32 | np.arange(len(words))) & 0xFFFFFFFF).astype(np.uint32)
        self._records = self._side(take(words, self._rows), record_slack)

    def _side(self, words: Words, slack_by_size: Counts) -> _Side:
        sizes, sketches = popcounts(words), to_columns(words, self._sketch_words)
        slack = aligned_zeros(len(sketches) * LANE_WORDS)
        slack[: len(words)] = np.maximum(slack_by_size, 0)[sizes]
        return words, sizes, sketches, slack

    def probe(self, queries: Words, hits: Hits) -> tuple[int, int]:
        """As `Index.probe`."""
        return _probe(
            (self._pivots, self._rings, self._most_slack),
            (self._records, self._rows, self._needed),
            self._side(queries, self._query_slack),
            to_columns(queries, queries.shape[1]),
            (np.empty(len(queries) + STRIDE, np.int64), np.empty((len(queries), 3), np.int64)),
            hits,
        )


@inlined
def _sift(
    index: tuple[_Side, Rows, Counts], batch: _Side, width: int, visits: NDArray[np.int64], hits: Hits, found: int
) -> tuple[int, int]:
    """Search the rings `visits`, each a query with the start and the end of its candidates."""
    (words, sizes, sketches, slack), rows, needed = index
    queries, query_sizes, query_sketches, query_slack = batch
    candidates = 0
    for visit in range(len(visits)):
        q, start, stop = visits[visit, 0], visits[visit, 1], visits[visit, 2]
        own, step = spread(item(query_slack, q)), start & -LANE_WORDS  # aligned loads are twice as fast
        sketch = (q & -LANE_WORDS) * width + (q & LANE_WORDS - 1)
        while step < stop:
            a, b, c, d = stride_distances(sketches, step, width, query_sketches, sketch, LANE_WORDS)
            near = at_most(a, own + load(slack, step))
            near |= at_most(b, own + load(slack, step + LANE_WORDS)) << LANE_WORDS
            far_half = at_most(c, own + load(slack, step + 2 * LANE_WORDS))
            far_half |= at_most(d, own + load(slack, step + 3 * LANE_WORDS)) << LANE_WORDS
            near |= far_half << 2 * LANE_WORDS
            while near:
                at = step + lowest_bit(near)
                near &= near - 1
                if start <= at < stop:
                    candidates += 1
                    common, total = common_bits(words, at, queries, q), item(sizes, at) + item(query_sizes, q)
                    if common >= item(needed, total):
                        found = record(hits, found, rows[at], q, common, total)
            step += STRIDE
    return found, candidates


@kernel
def _probe(
    partitions: tuple[Words, Rows, int],
    index: tuple[_Side, Rows, Counts],
    batch: _Side,
    query_columns: Words,
    scratch: tuple[NDArray[np.int64], NDArray[np.int64]],
    hits: Hits,
) -> tuple[int, int]:
    partitions, index, batch, scratch, hits = borrowed((partitions, index, batch, scratch, hits))
    pivots, all_rings, most_slack = partitions
    queries, _, query_sketches, query_slack = batch
    apart, visits = scratch
    width, last = query_sketches.shape[1], all_rings.shape[1] - 1
    found = candidates = 0
    # Pivot by pivot, so that a pivot's records stay in the cache for the whole batch.
    for pivot in range(len(pivots)):
        all_distances(query_columns, len(queries), pivots, pivot, apart)
        rings, count = all_rings[pivot], np.uint64(0)
        for q in range(len(queries)):
            slack = np.int64(query_slack[q])
            start = item(rings, min(max(apart[q] - slack, 0), last))
            # On the far side, d(p, x) <= d(p, q) + slack(q) + slack(x), and the key has slack(x) once more.
            stop = item(rings, min(apart[q] + slack + 2 * most_slack + 1, last))
            visits[count, 0], visits[count, 1], visits[count, 2] = q, start, stop
            count += np.uint64(start < stop)  # no branch: it could not be predicted
        # With the usual widths spelled out, the compiler keeps the query's sketch in registers.
        if width == 4:
            found, compared = _sift(index, batch, 4, visits[:count], hits, found)
        elif width == 6:
            found, compared = _sift(index, batch, 6, visits[:count], hits, found)
        else:
            found, compared = _sift(index, batch, width, visits[:count], hits, found)
        candidates += compared
    return found, candidates
