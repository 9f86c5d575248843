"""P4Join: PPJoin's length, prefix and position filters, for bit vectors.

Bit positions are ranked from rare to common. A filter's prefix is its rarest bits, one more than it can lose and
still match anything, so two filters that match share a bit of their prefixes.
"""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.kernels.bits import Counts, Rows, Words, common_bits, frozen, popcounts, sample, take
from linkage_unit.matching.kernels.compiling import kernel
from linkage_unit.matching.kernels.hits import Hits, record
from linkage_unit.matching.kernels.instructions import item
from linkage_unit.matching.kernels.slices import rarest_first
from linkage_unit.matching.similarity import Threshold

_TILE = 128  # records that stay in the first-level cache, and that the length filter passes or skips together

# Filters, their popcounts, their prefixes in ranked order, the rank where each prefix ends, and the bits after it.
_Side = tuple[Words, Counts, Words, Counts, Counts]


class P4Join:
    """An `Index` that compares a pair only if it passes P4Join's filters, one of the paper's baselines."""

    def __init__(self, words: Words, threshold: Threshold) -> None:
        self._needed = threshold.needed(64 * words.shape[1])
        self._ranking = rarest_first(sample(words, 20_000, seed=0))
        self._rows = np.argsort(popcounts(words), kind="stable").astype(np.uint32)
        self._records = self._with_prefixes(take(words, self._rows))

    def _with_prefixes(self, words: Words) -> _Side:
        sizes = popcounts(words)
        # The smallest partner is a subset, and it needs the fewest common bits of all.
        partners = np.arange(len(self._needed) // 2 + 1)
        smallest = np.array([np.argmax(partners >= self._needed[size + partners]) for size in range(sizes.max() + 1)])
        rest = np.maximum(smallest[sizes] - 1, 0).astype(np.int32)
        prefixes, ends = np.zeros_like(words), np.zeros(len(words), np.int32)
        _take_prefixes(words, sizes - rest, self._ranking, prefixes, ends)
        return words, sizes, frozen(prefixes), ends, rest

    def probe(self, queries: Words, hits: Hits) -> tuple[int, int]:
        """Put the matches of these queries in `hits`. Returns the counts of matches and of comparisons."""
        return _probe(self._records, self._rows, self._with_prefixes(queries), self._needed, hits)


@kernel
def _take_prefixes(words: Words, lengths: Counts, ranking: Rows, prefixes: NDArray[np.uint64], ends: Counts) -> None:
    for row in range(len(words)):
        rank = taken = 0
        while taken < lengths[row]:
            bit = words[row, ranking[rank] >> 6] >> np.uint64(ranking[rank] & 63) & np.uint64(1)
            prefixes[row, rank >> 6] |= bit << np.uint64(rank & 63)
            taken += int(bit != 0)
            rank += 1
        ends[row] = rank


@kernel
def _probe(records: _Side, rows: Rows, batch: _Side, needed: Counts, hits: Hits) -> tuple[int, int]:
    words, sizes, prefixes, ends, rests = records
    queries, query_sizes, query_prefixes, query_ends, query_rests = batch
    found = candidates = 0
    for start in range(0, len(words), _TILE):
        stop = min(start + _TILE, len(words))
        for q in range(len(queries)):
            # Length filter, for the whole tile: a pair shares at most the smaller popcount.
            size = query_sizes[q]
            closest = min(max(size, sizes[start]), sizes[stop - 1])
            if min(size, closest) < item(needed, size + closest):
                continue
            for at in range(start, stop):
                total = size + item(sizes, at)
                shared = common_bits(prefixes, at, query_prefixes, q)
                # Position filter: up to the end of the earlier prefix, `shared` counts every common bit. After it,
                # there can be no more than that filter has left.
                rest = item(rests, at) if item(ends, at) <= query_ends[q] else query_rests[q]
                if shared and shared + rest >= item(needed, total):
                    candidates += 1
                    common = common_bits(words, at, queries, q)
                    if common >= item(needed, total):
                        found = record(hits, found, rows[at], q, common, total)
    return found, candidates
