"""Moving pivots to the centres of their partitions. Any filter is a valid pivot, so no pair is lost.

A ring is thin when a pivot is much nearer to its own records than to a usual query. So a pivot should have the bits
that its records have more often than others do, and none of the accidental bits of any one record.
"""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.bits import Counts, Words, bit_frequencies, sample, to_words
from linkage_unit.matching.machine import kernel
from linkage_unit.matching.pivots import assign

ROUNDS = 3
RECORDS_PER_PIVOT = 48  # in each round's sample
_MARGIN = 0.1  # of the way from a bit's overall frequency to 1


def centre(words: Words, pivots: Words, threads: int) -> tuple[Words, Counts, Counts]:
    """The moved pivots, each record's pivot, and its distance from it."""
    frequencies = bit_frequencies(sample(words, 4096, seed=0)).astype(np.float32)
    notable = frequencies + _MARGIN * (1 - frequencies)

    def assign_to(pivots: Words, records: Words) -> tuple[Counts, Counts]:
        bits = np.unpackbits(pivots.view(np.uint8), axis=1, bitorder="little")
        usual = np.einsum("pb,b->p", bits, 1 - 2 * frequencies) + frequencies.sum()
        return assign(records, pivots, threads, usual.astype(np.int32))

    for seed in range(ROUNDS):
        records = sample(words, RECORDS_PER_PIVOT * len(pivots), seed)
        homes, _ = assign_to(pivots, records)
        counts = np.zeros((len(pivots), len(frequencies)), np.int32)
        _count_bits(records, homes, counts)
        members = np.bincount(homes, minlength=len(pivots)).astype(np.float32)
        centres = (counts > members[:, None] * notable)[members > 0]
        pivots = to_words(np.packbits(centres, axis=1, bitorder="little"))
    return pivots, *assign_to(pivots, words)


@kernel
def _count_bits(records: Words, homes: Counts, counts: NDArray[np.int32]) -> None:
    for row in range(len(records)):
        of_home = counts[homes[row]]
        for word in range(records.shape[1]):
            bits = records[row, word]
            for place in range(64):
                of_home[np.uint64(64 * word + place)] += np.int32(bits >> np.uint64(place) & np.uint64(1))
