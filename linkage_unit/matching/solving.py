"""Greedy one-to-one matching: the most similar pair first, and in a tie the earlier left row, then the earlier right.

Identical left filters are searched once, as a group, so that thousands of them on both sides do not make millions
of pairs. The links are those of the plain greedy rule on the ungrouped rows.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.kernels.bits import Rows, Words
from linkage_unit.matching.kernels.compiling import kernel
from linkage_unit.matching.kernels.hits import Hits

_NOBODY = 2**32 - 1


@dataclass(frozen=True)
class Groups:
    """Identical filters. `firsts` has each group's first row, and `successors` the next row of a row's group."""

    firsts: Rows
    successors: Rows


def group_identical(words: Words) -> Groups:
    successors = np.full(len(words), _NOBODY, np.uint32)
    is_first = np.ones(len(words), np.bool_)
    _chain(words, np.full(1 << (2 * len(words)).bit_length(), _NOBODY, np.uint32), successors, is_first)
    return Groups(np.flatnonzero(is_first).astype(np.uint32), successors)


@kernel
def _chain(words: Words, table: Rows, successors: Rows, is_first: NDArray[np.bool_]) -> None:
    """`table` is a hash table, less than half full, of the earliest row seen so far with each filter."""
    last_slot = len(table) - 1
    for row in range(len(words) - 1, -1, -1):
        mixed = np.uint64(0)
        for word in words[row]:
            mixed = (mixed ^ word) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        slot = np.int64(mixed) & last_slot
        while table[slot] != _NOBODY:
            other, differences = table[slot], np.uint64(0)
            for at in range(words.shape[1]):
                differences |= words[row, at] ^ words[other, at]
            if not differences:
                successors[row], is_first[other] = other, False
                break
            slot = (slot + 1) & last_slot
        table[slot] = row


def one_to_one(hits: Hits, groups: Groups, right_count: int) -> tuple[Rows, Rows]:
    """The left and right rows of the links, from hits whose left side is a group's number."""
    # Equal fractions give equal floats, and fractions of numbers this small that differ give different ones.
    scores = hits["common"] / hits["total"]
    order = np.lexsort((hits["right"], -scores))
    partners = np.full(right_count, _NOBODY, np.uint32)
    _greedy(hits, scores, order, groups.firsts.copy(), groups.successors, partners)
    right = np.flatnonzero(partners != _NOBODY).astype(np.uint32)
    return partners[right], right


@kernel
def _greedy(
    hits: Hits, scores: NDArray[np.float64], order: NDArray[np.int64], free: Rows, successors: Rows, partners: Rows
) -> None:
    """At each score, each free right row in turn takes the earliest free left row.

    Going by left rows would give the same links: either way, each link is the first choice of both its rows among
    those still free.
    """
    at = 0
    while at < len(order):
        right, score = hits[order[at]]["right"], scores[order[at]]
        best = hits[order[at]]["left"]
        while at < len(order) and hits[order[at]]["right"] == right and scores[order[at]] == score:
            if free[hits[order[at]]["left"]] < free[best]:
                best = hits[order[at]]["left"]
            at += 1
        if partners[right] == _NOBODY and free[best] != _NOBODY:
            partners[right] = free[best]
            free[best] = successors[free[best]]
