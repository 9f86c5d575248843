"""Choosing far-away pivots, and assigning every record to its nearest (Sehili and Rahm, algorithms 3 and 4)."""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.bits import Counts, Words, common_bits, frozen, popcounts, sample, take
from linkage_unit.matching.columns import STRIDE, all_distances, fold
from linkage_unit.matching.machine import kernel
from linkage_unit.matching.threads import each, shares


def origin(words: Words) -> Words:
    """The all-zero filter as the only pivot: distance from it is popcount, and its rings are the length filter."""
    return frozen(np.zeros((1, words.shape[1]), np.uint64))


def far_away(words: Words, count: int) -> Words:
    """Up to `count` records, each with the greatest sum of distances to those before it, and none twice."""
    chosen = np.empty(min(count, len(words)), np.int64)
    _choose(words, popcounts(words), np.zeros(len(words), np.int64), chosen)
    return take(words, chosen)


def far_away_in_sample(words: Words, count: int) -> Words:
    return far_away(sample(words, 3 * count, seed=0), count)


@kernel
def _choose(words: Words, sizes: Counts, sums: NDArray[np.int64], chosen: NDArray[np.int64]) -> None:
    latest = 0  # the first pivot is the record farthest from this arbitrary one, which adds nothing to the sums
    for step in range(len(chosen)):
        best, greatest = 0, -1
        for row in range(len(words)):
            if sums[row] >= 0:
                total = sums[row] + sizes[row] + sizes[latest] - 2 * common_bits(words, row, words, latest)
                sums[row] = total if step else 0
                if total > greatest:
                    best, greatest = row, total
        chosen[step] = latest = best
        sums[best] = -1


def assign(words: Words, pivots: Words, threads: int) -> tuple[Counts, Counts]:
    """Each record's nearest pivot and its Hamming distance from it. Pivots are assigned too: they are records."""
    homes, distances = np.zeros(len(words), np.int32), np.zeros(len(words), np.int32)
    columns = fold(pivots, words.shape[1])

    def work(part: slice) -> None:
        _assign(
            words[part], columns, len(pivots), np.empty(len(pivots) + STRIDE, np.int64), homes[part], distances[part]
        )

    each(work, shares(len(words), threads), threads)
    return homes, distances


@kernel
def _assign(
    words: Words, pivots: Words, count: int, apart: NDArray[np.int64], homes: Counts, distances: Counts
) -> None:
    for row in range(len(words)):
        all_distances(pivots, count, words, row, apart)
        least = 1 << 62
        for pivot in range(count):
            least = min(least, apart[pivot] << 32 | pivot)
        homes[row], distances[row] = least & 0xFFFFFFFF, least >> 32
