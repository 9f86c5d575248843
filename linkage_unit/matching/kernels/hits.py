"""Hits: the pairs of filters that a kernel has found to reach the threshold, and how kernels write them down."""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.kernels.bits import Counts, Rows, Words, common_bits
from linkage_unit.matching.kernels.compiling import inlined, kernel
from linkage_unit.matching.kernels.instructions import item, prefetch

PENDING = 2048  # candidates to gather before `compare`: a long run to fetch ahead in, and only 16 KB
_AHEAD = 12  # candidates between fetching a pair and comparing it, about the wait for main memory; found by trial

# Two row numbers and their score. Dice is 2 * common / total, where total is the sum of the two popcounts.
HIT = np.dtype([("left", np.uint32), ("right", np.uint32), ("common", np.uint16), ("total", np.uint16)])
Hits = NDArray[np.void]


def join(parts: list[Hits]) -> Hits:
    """The hits of all the parts in one array, which is empty if there are none."""
    return np.concatenate([np.empty(0, HIT), *parts])


@inlined
def record(hits: Hits, count: int, left: int, right: int, common: int, total: int) -> int:
    """Add a pair to the `count` found so far. Past the end of `hits` it is only counted."""
    if count < len(hits):
        hit = hits[count]
        hit["left"], hit["right"], hit["common"], hit["total"] = left, right, common, total
    return count + 1


@kernel
def compare(left: Words, right: Words, candidates: Rows, needed: Counts, hits: Hits, count: int) -> int:
    """Record the matches among pairs of rows. The rows lie anywhere in memory, so they are fetched ahead."""
    width = left.shape[1]
    for at in range(len(candidates)):
        ahead = min(at + _AHEAD, len(candidates) - 1)
        for word in range(0, width, 8):
            prefetch(left, candidates[ahead, 0] * width + word)
            prefetch(right, candidates[ahead, 1] * width + word)
        i, j = candidates[at, 0], candidates[at, 1]
        common, total = common_bits(left, i, right, j), common_bits(left, i, left, i) + common_bits(right, j, right, j)
        if common >= item(needed, total):
            count = record(hits, count, i, j, common, total)
    return count


@kernel
def count_pairs(left: Words, left_rows: Rows, right: Words, right_rows: Rows, counts: Counts) -> None:
    """Fill the three rows of `counts` with each pair's two popcounts and its common bits."""
    width = left.shape[1]
    for at in range(len(left_rows)):
        ahead = min(at + _AHEAD, len(left_rows) - 1)
        for word in range(0, width, 8):
            prefetch(left, left_rows[ahead] * width + word)
            prefetch(right, right_rows[ahead] * width + word)
        i, j = left_rows[at], right_rows[at]
        counts[0, at], counts[1, at] = common_bits(left, i, left, i), common_bits(right, j, right, j)
        counts[2, at] = common_bits(left, i, right, j)
