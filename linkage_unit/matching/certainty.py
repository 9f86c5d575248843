"""The chance that a person key is right: that its cluster holds all the records of one person, and nobody else's.

The likeliest pairs that hold a cluster together must all be true, and no other cluster may be the same person. The
chance of that is the mean of the pairs between the two. Say that the cluster {a, b, c} has the pairs a-b at 1, a-c at
0.9 and b-c at 0.8, and that only a has a pair with an outsider, at 0.3. Its certainty is 1 × 0.9 × (1 - 0.3 / 3).
"""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.comparison import Floats, Likely
from linkage_unit.search.kernels.bits import Rows
from linkage_unit.search.kernels.compiling import kernel

# A certainty is told in twentieths, so that a person who is surely linked shows the same 1 as one who is like nobody.
_STEPS = 20


def certainties(clusters: Rows, likely: Likely) -> Floats:
    """The certainty of each cluster, given each record's cluster and the `likely` pairs of records."""
    left, right, chances = likely
    ours, theirs = clusters[left], clusters[right]
    sizes = np.bincount(clusters)
    certainty = np.ones(len(sizes))

    inside = np.flatnonzero(ours == theirs)
    inside = inside[np.argsort(-chances[inside], kind="stable")]
    holds = np.zeros(len(inside), np.bool_)
    _span(left[inside], right[inside], np.arange(len(clusters), dtype=np.uint32), holds)
    np.multiply.at(certainty, ours[inside[holds]], chances[inside[holds]])

    outside = np.flatnonzero(ours != theirs)
    lower, higher = np.sort([ours[outside], theirs[outside]], axis=0)
    neighbours, places = np.unique(lower.astype(np.int64) << 32 | higher, return_inverse=True)
    ends = neighbours >> 32, neighbours & 0xFFFFFFFF
    same = np.bincount(places, chances[outside]) / (sizes[ends[0]] * sizes[ends[1]])
    for end in ends:
        np.multiply.at(certainty, end, 1 - same)
    return np.rint(certainty * _STEPS) / _STEPS


@kernel
def _span(ones: Rows, others: Rows, parents: Rows, holds: NDArray[np.bool_]) -> None:
    """Kruskal's algorithm: an edge `holds` if no earlier ones connect its ends."""
    for edge in range(len(ones)):
        one, other = ones[edge], others[edge]
        while parents[one] != one:
            one = parents[one]
        while parents[other] != other:
            other = parents[other]
        holds[edge] = one != other
        parents[max(one, other)] = min(one, other)
