"""Belief propagation (Pearl, 1982) along the edges, over who on the attacker's list each node is.

Say that a node has a known person's birth date, and half of that person's surname. Few on the list do, and perhaps only
one. That one is then known in all fields, and tells who its own neighbours are. With nobody known, a chain of a few
unusual edges may fit only one chain of people on the list. Where many people fit, they may still agree on a name.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from linkage_bench.privacy.slots.likeness import Likeness
from linkage_bench.privacy.slots.view import Graph
from linkage_bench.privacy.vectors import Names, Vectors
from protocol.match_keys.patterns import Patterns

_Tree = list[tuple[int, int, int]]  # each node after its parent, with that parent and their edge. The root has -1

_LARGEST_TREE = 2000  # nodes, each of which holds two numbers for every person of the list
_LIKELY = 0.05  # a person with this chance of being a node is compared with everybody on the list


def propagate(
    graph: Graph, likeness: Likeness, names: Names, known: Mapping[int, int]
) -> tuple[Names, NDArray[np.float64]]:
    """Each node's likeliest name, and that name's chance. `known` gives the person of some nodes."""
    prior, patterns = likeness.edgeless.astype(np.float32), graph.edges.patterns
    prior[list(known.values())] = 0
    prior /= prior.sum()
    given, surnames, count = *np.ascontiguousarray(names.T), names.max() + 1

    def best(belief: Vectors) -> tuple[int, float]:
        by_name = np.bincount(given, belief, count) + np.bincount(surnames, belief, count)
        return int(by_name.argmax()), by_name.max()

    guesses, chances = (np.full(graph.size, own) for own in best(prior))
    for tree in _trees(graph):
        beliefs = {
            node: np.eye(1, len(prior), known[node], np.float32)[0] if node in known else prior for node, _, _ in tree
        }
        upwards = {}
        for node, parent, edge in tree[:0:-1]:
            upwards[node] = np.float32(1) if parent in known else _message(beliefs[node], patterns[edge], likeness)
            beliefs[parent] = _normalised(beliefs[parent] * upwards[node])
        for node, parent, edge in tree:
            if parent >= 0 and node not in known:
                apart = _normalised(beliefs[parent] / upwards.pop(node))
                beliefs[node] = _normalised(beliefs[node] * _message(apart, patterns[edge], likeness))
            guesses[node], chances[node] = best(beliefs[node])
    return guesses, chances


def _message(belief: Vectors, pattern: Patterns, likeness: Likeness) -> Vectors:
    """How much likelier such an edge makes each person at its far end, given the `belief` about the near one."""
    ones, others, chances = likeness.candidates(*pattern.tolist())
    count, untried = likeness.count, 1 - chances.sum()
    message = np.bincount(others, chances * belief.take(ones) * count**2, count).astype(np.float32)
    likely = np.flatnonzero(belief > _LIKELY)
    for person in likely.tolist():
        message += untried * belief[person] * count * likeness.partners(person, pattern)
    return np.asarray(message + untried * max(1 - belief[likely].sum(), 0.01))


def _normalised(weights: Vectors) -> Vectors:
    return np.asarray(weights / weights.sum())


def _trees(graph: Graph) -> Iterator[_Tree]:
    """A spanning forest, in which propagation is exact. The edges that it leaves out have the least in common."""
    members = [[node] for node in range(graph.size)]  # of each node's tree so far
    neighbours = defaultdict[int, list[tuple[int, int]]](list)
    for edge in np.argsort(-np.square(graph.edges.patterns, dtype=int).sum(axis=1), kind="stable").tolist():
        one, other = graph.edges.ends[:, edge].tolist()
        fewer, more = sorted((members[one], members[other]), key=len)
        if fewer is not more and len(fewer) + len(more) <= _LARGEST_TREE:
            more += fewer
            for node in fewer:
                members[node] = more
            neighbours[one].append((other, edge))
            neighbours[other].append((one, edge))
    for root in {members[node][0] for node in neighbours}:
        tree = [(root, -1, -1)]
        for node, parent, _ in tree:
            tree.extend((other, node, edge) for other, edge in neighbours[node] if other != parent)
        yield tree
