"""Choosing far-away pivots, and assigning every record to its nearest (Sehili and Rahm, algorithms 3 and 4)."""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.bits import Counts, Words, common_bits, frozen, popcounts, sample, take
from linkage_unit.matching.columns import STRIDE, all_distances, fold
from linkage_unit.matching.machine import kernel
from linkage_unit.matching.threads import each, spans

_Numbers = NDArray[np.int64]

# Pivots that stay in the first-level cache, and records that stay in the second, while they are compared.
_TILE, _ROWS = 256, 4096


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
def _choose(words: Words, sizes: Counts, sums: _Numbers, chosen: _Numbers) -> None:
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


def assign(words: Words, pivots: Words, threads: int, usual: Counts | None = None) -> tuple[Counts, Counts]:
    """Each record's pivot and its Hamming distance from it. Pivots are assigned too: they are records.

    That is the nearest pivot or, given each pivot's `usual` distance from a record, the most unusually near.
    """
    # A distance is ranked in the high half of a number whose low half names the pivot.
    labels = np.arange(len(pivots)) - (0 if usual is None else usual.astype(np.int64) << 32)
    tiles = [(fold(pivots[tile], words.shape[1]), labels[tile]) for tile in spans(len(pivots), _TILE)]
    least = np.full(len(words), 1 << 62)

    def work(part: slice) -> None:
        for columns, tile_labels in tiles:
            _lower(words[part], columns, tile_labels, np.empty(_TILE + STRIDE, np.int64), least[part])

    each(work, spans(len(words), _ROWS), threads)
    homes = least.astype(np.int32)
    return homes, (least - labels[homes] >> 32).astype(np.int32)


@kernel
def _lower(words: Words, pivots: Words, labels: _Numbers, apart: _Numbers, least: _Numbers) -> None:
    for row in range(len(words)):
        all_distances(pivots, len(labels), words, row, apart)
        best = least[row]
        for pivot in range(len(labels)):
            best = min(best, (apart[pivot] << 32) + labels[pivot])
        least[row] = best
