"""What a linkage unit could see in the filters without the key: how full they are, how even, and how often repeated."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from data_owner.records.screening import count_repeated

_CHUNK_ROWS = 20_000


@dataclass(frozen=True)
class Exposure:
    """`fills[k]` filters have k bits set, and `bit_counts[i]` have bit i set."""

    fills: NDArray[np.int64]
    bit_counts: NDArray[np.int64]
    repeated: int

    @property
    def records(self) -> int:
        return int(self.fills.sum())

    @property
    def bits(self) -> int:
        return len(self.bit_counts)

    @property
    def mean_fill(self) -> float:
        return float(self.bit_counts.mean()) / self.records

    @property
    def gini(self) -> float:
        """Of the bit frequencies: 0 if every bit is set equally often, and near 1 if a few bits take all."""
        ranks = 2 * np.arange(self.bits) - self.bits + 1
        return float(np.sort(self.bit_counts) @ ranks / (self.bits * self.bit_counts.sum()))


def measure_exposure(filters: NDArray[np.uint8], bits: int) -> Exposure:
    """Count the set bits by filter and by position, and the repeated filters."""
    fills, bit_counts = np.zeros(bits + 1, np.int64), np.zeros(bits, np.int64)
    for start in range(0, len(filters), _CHUNK_ROWS):
        chunk = filters[start : start + _CHUNK_ROWS]
        fills += np.bincount(np.bitwise_count(chunk).sum(axis=1, dtype=np.intp), minlength=bits + 1)
        bit_counts += np.unpackbits(chunk, axis=1, count=bits).sum(axis=0, dtype=np.uint16)
    return Exposure(fills, bit_counts, count_repeated(filters))
