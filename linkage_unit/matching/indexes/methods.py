"""The exact search methods by name. All of them find the same pairs."""

from dataclasses import dataclass

import numpy as np

from linkage_unit.matching.indexes.mtree import MTreeIndex, build_tree
from linkage_unit.matching.indexes.pivots import assign, farthest_first, farthest_first_in_sample
from linkage_unit.matching.indexes.planning import choose_plan
from linkage_unit.matching.indexes.rings import RingIndex
from linkage_unit.matching.indexes.search import Index
from linkage_unit.matching.kernels.bits import Packed, Words, take
from linkage_unit.matching.similarity import Threshold
from protocol.terms import Method


@dataclass(frozen=True)
class Tuning:
    """Settings for experiments. A project uses the defaults."""

    pivots: int | None = None  # their number, in place of the one that would be chosen
    capacity: int = 1000  # entries in an M-tree's node; the quickest in figure 7 of docs/performance.md
    plain: bool = False  # `pivot` as published, without sketches or bit slices; the other methods always are


def build_index(
    method: Method, words: Words, queries: Packed, threshold: Threshold, threads: int, tuning: Tuning | None = None
) -> Index:
    """The index of an exact method over `words`. `pivot` looks at a sample of the queries to choose its plan."""
    tuning = tuning or Tuning()
    if method is Method.PIVOT and not tuning.plain:
        plan = choose_plan(words, queries, threshold, tuning.pivots)
        return plan.build(words, threshold, threads)
    if method is Method.MTREE:
        return MTreeIndex(words, threshold, build_tree(words, tuning.capacity))
    if method is Method.PIVOT_MTREE:
        return _leaves_as_pivots(words, threshold, tuning.capacity)
    choose = farthest_first if method is Method.PIVOT_FULL else farthest_first_in_sample
    # A query costs m comparisons with pivots, and rings that shrink slowly with m; this is near the least.
    pivots = choose(words, tuning.pivots or round(2 * len(words) ** 0.5))
    return RingIndex(words, threshold, pivots, *assign(words, pivots, threads))


def _leaves_as_pivots(words: Words, threshold: Threshold, capacity: int) -> RingIndex:
    tree = build_tree(words, capacity)
    leaves, records = tree.leaves, tree.records  # in the order of their rows
    partitions = np.searchsorted(leaves, records["parent"]).astype(np.int32)
    return RingIndex(words, threshold, take(words, tree.entries["row"][leaves]), partitions, records["to_parent"])
