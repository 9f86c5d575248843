"""What the steps of a linkage hand to each other: scored pairs, and the records that each filter stands for."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import NO_ROW, Hits, Rows, Words
from linkage_unit.search.kernels.compiling import kernel
from linkage_unit.search.similarity import Threshold


@dataclass(frozen=True)
class ScoredPairs:
    """Pairs of a left and a right number, in no particular order, that all reach `threshold` if it is given.

    The numbers are of filters until `score`, and of people after it. Each of the `hits` keeps its score as a fraction
    of whole numbers, so that ties and thresholds are exact.
    """

    hits: Hits
    threshold: Threshold | None

    @property
    def dice(self) -> NDArray[np.float64]:
        """Each pair's score. Equal fractions give equal floats, and unequal ones this small give unequal floats."""
        scores: NDArray[np.float64] = self.hits["common"] / self.hits["total"]
        scores *= 2
        return scores


@dataclass(frozen=True)
class Groups:
    """Records whose one filter is searched once, so that thousands of them a side do not make millions of pairs.

    `firsts` has each group's first row, and `successors` the next row of each row's group, or `NO_ROW`. The filters
    A, B, A, A have the firsts 0, 1 and the successors 2, NO_ROW, 3, NO_ROW.
    """

    firsts: Rows
    successors: Rows

    @classmethod
    def of_one(cls, count: int) -> Self:
        """That many records, each in a group of its own."""
        return cls(np.arange(count, dtype=np.uint32), np.full(count, NO_ROW, np.uint32))

    @classmethod
    def of_identical(cls, words: Words) -> Self:
        """A group for each distinct filter."""
        successors = np.full(len(words), NO_ROW, np.uint32)
        is_first = np.ones(len(words), np.bool_)
        _chain(words, np.full(1 << (2 * len(words)).bit_length(), NO_ROW, np.uint32), successors, is_first)
        return cls(np.flatnonzero(is_first).astype(np.uint32), successors)

    def without(self, rows: Rows) -> Self:
        """The groups that are left when these rows, which are the earliest of their groups, have been linked."""
        is_first = np.zeros(len(self.successors), np.bool_)
        is_first[self.firsts] = True
        following = self.successors[rows]
        is_first[following[following != NO_ROW]] = True
        is_first[rows] = False
        return replace(self, firsts=np.flatnonzero(is_first).astype(np.uint32))

    @property
    def are_single(self) -> bool:
        """Whether no two records share a group, so that a group's number is its row."""
        return len(self.firsts) == len(self.successors)

    @property
    def first_of_each(self) -> Rows:
        """For every row, the first row of its group."""
        firsts = np.arange(len(self.successors), dtype=np.uint32)
        followed = np.flatnonzero(self.successors != NO_ROW)
        firsts[self.successors[followed]] = followed
        while len(followed) and not np.array_equal(earlier := firsts[firsts], firsts):  # each round doubles the reach
            firsts = earlier
        return firsts


@kernel
def _chain(words: Words, table: Rows, successors: Rows, is_first: NDArray[np.bool_]) -> None:
    """`table` is a hash table, less than half full, of the earliest row seen so far with each filter."""
    last_slot = len(table) - 1
    for row in range(len(words) - 1, -1, -1):
        mixed = np.uint64(0)
        for word in words[row]:
            mixed = (mixed ^ word) * np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing: 2^64 over the golden ratio
            mixed ^= mixed >> np.uint64(32)
        slot = np.int64(mixed) & last_slot
        while table[slot] != NO_ROW:
            other, differences = table[slot], np.uint64(0)
            for at in range(words.shape[1]):
                differences |= words[row, at] ^ words[other, at]
            if not differences:
                successors[row], is_first[other] = other, False
                break
            slot = (slot + 1) & last_slot
        table[slot] = row
