"""Choosing pivots, assigning every record to one (Sehili and Rahm, algorithms 3 and 4), and centring them.

A pivot is a filter that distances are measured from, and its partition is the records that are assigned to it. Any
filter is a valid pivot, so no choice here can lose a pair.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import (
    Counts,
    Words,
    bit_frequencies,
    common_bits,
    popcounts,
    sample,
    take,
    to_words,
)
from linkage_unit.search.kernels.columns import STRIDE, all_distances, to_columns
from linkage_unit.search.kernels.compiling import kernel
from linkage_unit.search.threads import each, spans

_Numbers = NDArray[np.int64]

# Pivots that stay in the first-level cache, and records that stay in the second, while they are compared:
# 32 KB and 512 KB of 1,024-bit filters.
_TILE, _ROWS = 256, 4096


class Centring(NamedTuple):
    """So many `rounds` assign a sample of so many `records` for each pivot and move the pivots, as in k-means.

    A pivot gets a bit that its records have more often than all do, by a `margin` of the way to always.
    """

    rounds: int
    records: int
    margin: float


# These were found by trial, on the workloads of docs/measurements/performance.md. The first leaves a quarter fewer
# records in the rings. With the second, a third fewer departures are read than with the first.
FOR_RINGS, FOR_DEPARTURES = Centring(3, 48, 0.1), Centring(8, 96, -0.02)


def farthest_first(words: Words, count: int) -> Words:
    """Up to `count` records, each with the greatest sum of distances to those before it, and none twice.

    Sehili and Rahm go by the sum, where the textbook's farthest-first traversal goes by the least distance.
    """
    chosen = np.empty(min(count, len(words)), np.int64)
    _choose(words, popcounts(words), np.zeros(len(words), np.int64), chosen)
    return take(words, chosen)


def farthest_first_in_sample(words: Words, count: int) -> Words:
    """As `farthest_first`, among three records for each pivot, so that the cost does not grow with the file."""
    return farthest_first(sample(words, 3 * count, seed=0), count)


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
    tiles = [(to_columns(pivots[tile], words.shape[1]), labels[tile]) for tile in spans(len(pivots), _TILE)]
    least = np.full(len(words), 1 << 62)

    def work(part: slice) -> None:
        for columns, tile_labels in tiles:
            _lower(words[part], columns, tile_labels, np.empty(_TILE + STRIDE, np.int64), least[part])

    each(work, spans(len(words), _ROWS), threads)
    partitions = least.astype(np.int32)
    return partitions, (least - labels[partitions] >> 32).astype(np.int32)


@kernel
def _lower(words: Words, pivots: Words, labels: _Numbers, apart: _Numbers, least: _Numbers) -> None:
    for row in range(len(words)):
        all_distances(pivots, len(labels), words, row, apart)
        best = least[row]
        for pivot in range(len(labels)):
            best = min(best, (apart[pivot] << 32) + labels[pivot])
        least[row] = best


def centre(words: Words, pivots: Words, how: Centring, threads: int) -> tuple[Words, Counts, Counts]:
    """Move pivots to the centres of their partitions. Returns them, each record's pivot, and its distance from it.

    A ring is thin when a pivot is much nearer to its own records than to a usual query. So a pivot should have the bits
    that its records have more often than others do, and none of the accidental bits of any one record.
    """
    frequencies = bit_frequencies(sample(words, 4096, seed=0)).astype(np.float32)
    notable = np.maximum(frequencies + how.margin * (1 - frequencies), frequencies / 2)

    def assign_to(pivots: Words, records: Words) -> tuple[Counts, Counts]:
        bits = np.unpackbits(pivots.view(np.uint8), axis=1, bitorder="little")
        usual = np.einsum("pb,b->p", bits, 1 - 2 * frequencies) + frequencies.sum()
        return assign(records, pivots, threads, usual.astype(np.int32))

    for seed in range(how.rounds):
        records = sample(words, how.records * len(pivots), seed)
        partitions, _ = assign_to(pivots, records)
        counts = np.zeros((len(pivots), len(frequencies)), np.int32)
        _count_bits(records, partitions, counts)
        members = np.bincount(partitions, minlength=len(pivots)).astype(np.float32)
        centres = (counts > members[:, None] * notable)[members > 0]
        pivots = to_words(np.packbits(centres, axis=1, bitorder="little"))
    return pivots, *assign_to(pivots, words)


@kernel
def _count_bits(records: Words, partitions: Counts, counts: NDArray[np.int32]) -> None:
    for row in range(len(records)):
        of_partition = counts[partitions[row]]
        for word in range(records.shape[1]):
            bits = records[row, word]
            for place in range(64):
                of_partition[np.uint64(64 * word + place)] += np.int32(bits >> np.uint64(place) & np.uint64(1))
