"""Graph matching by neighbourhoods, after Vidanage, Christen, Ranbaduge and Schnell (CIKM 2020).

Each record is described by features of its place in the similarity graph, and matched to the listed person with the
nearest features. Few of those matches are right, but the right ones support each other: if two records are the same
person, so are many of their neighbours. Rounds of voting spread them. The attack needs only each record's nearest
neighbours, so it also reads a graph that a salt has broken into parts.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from linkage_bench.privacy.vectors import Matches, Vectors, confidence, most_alike, standardised, unit_rows
from linkage_unit.search.kernels.bits import Packed, popcounts, to_words
from linkage_unit.search.neighbours import Neighbours

NEIGHBOURS = 32  # a round's cost grows with the square, and further ones are mostly chance

_RANKS = [0, 1, 2, 4, 7, 11, 17, 24, 31]  # of the edges whose weights are features; those between say little more
_CIRCLES = (2, 8, 32)  # the nearest so many neighbours, whose mean features are features too
_LEAST_WEIGHT = 0.02  # about the noise in a Dice coefficient, so that the furthest neighbour still has a say
_MATCHING_ROUNDS = 40
_VOTERS = 0.3  # the best-supported share of matches. The others would mostly add noise, and time
_RECORDS_AT_ONCE = 5000


@dataclass(frozen=True)
class Graph:
    """A similarity graph from any encoding.

    Each record has `NEIGHBOURS` neighbours, nearest first, and its similarity to each. Where it has fewer, the other
    similarities are 0. `sizes` is what a record shows by itself, such as its number of set bits.
    """

    neighbours: NDArray[np.intp]
    similarities: Vectors
    sizes: NDArray[np.integer]

    @classmethod
    def of_filters(cls, filters: Packed, threads: int) -> Self:
        """The graph of Dice coefficients."""
        words = to_words(filters)
        rows, dice = Neighbours(words, threads).nearest(words, 1 + NEIGHBOURS)  # the nearest is the record itself
        return cls(rows[:, 1:].astype(np.intp), dice[:, 1:].astype(np.float32), popcounts(words))


def match_neighbourhoods(attacked: Graph, listed: Graph) -> Matches:
    """For each attacked record, the listed person whose place in the graph is most like its own."""
    ours, theirs = _features(attacked), _features(listed)
    # The nearest point is the one with the largest x·y − y·y / 2.
    with_lengths = np.column_stack([theirs, -np.square(theirs).sum(axis=1) / 2])
    matches, support = most_alike(np.pad(ours, ((0, 0), (0, 1)), constant_values=1), with_lengths)
    weights = (1 / np.bincount(matches)[matches]).astype(np.float32)
    our_edges, their_edges = _edges(attacked), _edges(listed).T.tocsr()
    for _ in range(_MATCHING_ROUNDS):
        voters = np.flatnonzero(weights >= np.quantile(weights, 1 - _VOTERS))
        matched = csr_array((weights[voters], (voters, matches[voters])), (len(ours), len(theirs)))
        support[:] = 0
        for start in range(0, len(ours), _RECORDS_AT_ONCE):
            rows, candidates, votes = _front_runners(
                our_edges[start : start + _RECORDS_AT_ONCE] @ matched @ their_edges
            )
            rows += start
            votes *= np.exp(-np.square(ours[rows] - theirs[candidates]).mean(axis=1))
            np.maximum.at(support, rows, votes)
            won = votes == support[rows]
            matches[rows[won]] = candidates[won]
        weights = confidence(matches, support)
    return matches


def _front_runners(votes: csr_array) -> tuple[Matches, Matches, NDArray[np.float32]]:
    """The row, column and value of each entry that comes near the largest of its row."""
    counts = np.diff(votes.indptr)
    most = np.maximum.reduceat(votes.data, votes.indptr[:-1][counts > 0])
    near = np.flatnonzero(votes.data >= np.repeat(0.6 * most, counts[counts > 0]))
    return np.searchsorted(votes.indptr, near, side="right") - 1, votes.indices[near], votes.data[near]


def _features(graph: Graph) -> Vectors:
    own = standardised(np.column_stack([graph.similarities[:, _RANKS], graph.sizes]))
    features = [own]
    for circle in _CIRCLES:
        shares = unit_rows(_weights(graph)[:, :circle]) ** 2
        features.append(np.einsum("rn,rnf->rf", shares, own[graph.neighbours[:, :circle]]))
    return standardised(np.hstack(features))


def _weights(graph: Graph) -> Vectors:
    """How far each edge stands out from the record's weakest."""
    return unit_rows((graph.similarities - graph.similarities[:, -1:] + _LEAST_WEIGHT) * (graph.similarities > 0))


def _edges(graph: Graph) -> csr_array:
    weights, count = _weights(graph), len(graph.neighbours)
    rows, ranks = np.nonzero(weights)
    return csr_array((weights[rows, ranks], (rows, graph.neighbours[rows, ranks])), (count, count))
