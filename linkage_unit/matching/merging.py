"""Merging people into clusters: the strongest edge first, and only if two clusters' members are alike on the whole.

An edge is a match, and its strength is how far it scores above its threshold. Two members with no edge count against a
merge. So one weak edge cannot chain two people together, while a record that is like all of a cluster joins it.

Say that no edge counts 0.05. The clusters {a, b} and {c, d}, with only the edge b-c of strength 0.1, stay apart, since
0.1 - 3 × 0.05 is negative. But {a, b} and {c} merge on that edge, since 0.1 - 0.05 is not.

A cluster never has two records of one owner. That they share a key would show the owner that another has the person.
"""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import NO_ROW, Rows
from linkage_unit.search.kernels.compiling import kernel

Strengths = NDArray[np.float64]


def merge(owners: Rows, ones: Rows, others: Rows, strengths: Strengths, no_edge: float) -> Rows:
    """Each record's cluster, numbered in the order of their first records. `owners` has the number of each one's owner.

    An edge of negative strength starts no merge, but counts for less against one than no edge does. Edges of equal
    strength are taken in the order of their records, so the order in which they are given does not matter.
    """
    count = len(owners)
    ends, far_ends = np.concatenate([ones, others]), np.concatenate([others, ones])
    by_end = np.argsort(ends.astype(np.uint64) << 32 | far_ends)
    starts = np.searchsorted(ends[by_end], np.arange(count + 1))
    neighbours, weights = far_ends[by_end], np.concatenate([strengths, strengths])[by_end] + no_edge

    starting = np.flatnonzero(strengths >= 0)
    order = starting[np.lexsort((others[starting], ones[starting], -strengths[starting]))]
    leaders, successors = np.arange(count, dtype=np.uint32), np.full(count, NO_ROW, np.uint32)
    state = leaders, successors, np.ones(count, np.int64), np.full((count, 2), -1, np.int64)
    _merge(owners, ones[order], others[order], (starts, neighbours, weights), state, no_edge)
    firsts = np.full(count, count)
    np.minimum.at(firsts, leaders, np.arange(count))
    return np.asarray(np.cumsum(firsts[leaders] == np.arange(count))[firsts[leaders]] - 1, np.uint32)


@kernel
def _merge(
    owners: Rows,
    ones: Rows,
    others: Rows,
    graph: tuple[NDArray[np.intp], Rows, Strengths],
    state: tuple[Rows, Rows, NDArray[np.int64], NDArray[np.int64]],
    no_edge: float,
) -> None:
    """A cluster is a chain of `successors` from its leader. `refused` has its last refusal, to spare another."""
    starts, neighbours, weights = graph
    leaders, successors, sizes, refused = state
    for edge in range(len(ones)):
        small, large = leaders[ones[edge]], leaders[others[edge]]
        if sizes[small] > sizes[large]:
            small, large = large, small
        if small == large or (refused[small, 0] == large and refused[small, 1] == sizes[small] + sizes[large]):
            continue
        total, member = 0.0, small
        while member != NO_ROW:
            for at in range(starts[member], starts[member + 1]):
                if leaders[neighbours[at]] == large:
                    total += weights[at]
            other = large
            while other != NO_ROW:
                if owners[other] == owners[member]:
                    total = -np.inf
                other = successors[other]
            member = successors[member]
        if total < no_edge * sizes[small] * sizes[large] - 1e-9:
            refused[small, 0], refused[small, 1] = large, sizes[small] + sizes[large]
            continue
        member = last = small
        while member != NO_ROW:
            leaders[member], last, member = large, member, successors[member]
        successors[last], successors[large] = successors[large], small
        sizes[large] += sizes[small]
