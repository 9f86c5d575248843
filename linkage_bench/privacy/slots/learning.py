"""Attacks that know nobody, and learn from the attacker's own simulations what a name looks like in the graph."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestRegressor

from data_owner.encoding.runs import Numbers
from linkage_bench.privacy.slots.view import Graph, Simulation, components
from linkage_bench.privacy.vectors import Names, Vectors
from protocol.match_keys.patterns import BLANK, EQUAL

_NEAR = 5  # the digit from which two values count as nearly equal
_RANKED = 200  # classes
_BANDS = np.array([1, 2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128, 256, 512, 1024])  # of names, by their rank in the list
_TREES, _LEAVES, _SMALLEST_LEAF = 30, 600, 5
_TRUST = (0, 0.1, 0.25, 0.5, 1)


def rank_classes(graph: Graph, simulations: Sequence[Simulation], names: Names, fields: Sequence[int]) -> Names:
    """Each node's name, if the largest class of an equal name has the commonest one, the next the second, and so on.

    `fields` has the places of the two names. As many classes are named as did best in the simulations, perhaps none.
    """
    blind = np.bincount(names.ravel()).argmax()
    guesses = np.full(graph.size, blind)
    for own, field in reversed(list(zip(names.T, fields, strict=True))):
        by_rank, gains = np.argsort(-np.bincount(own, minlength=_RANKED), kind="stable")[:_RANKED], np.zeros(_RANKED)
        for simulated, people in simulations:
            ranks = _ranks(simulated.classes(field))
            ranks, theirs = ranks[ranks < _RANKED], names[people[ranks < _RANKED]]
            gained = (theirs == by_rank[ranks, None]).any(axis=1).astype(int) - (theirs == blind).any(axis=1)
            gains += np.bincount(ranks, gained, _RANKED)
        ranks = _ranks(graph.classes(field))
        is_named = ranks < np.append(0, gains.cumsum()).argmax()
        guesses[is_named] = by_rank[ranks[is_named]]
    return guesses


class Forest:
    """A random forest that tells from a node's features how common its names are."""

    def __init__(self, simulations: Sequence[Simulation], names: Names) -> None:
        ranks = np.column_stack([_ranks(own) for own in names.T])
        bands = _BANDS.searchsorted(ranks, side="right") + np.array([0, len(_BANDS) + 1])
        targets = np.zeros((len(names), 2 * len(_BANDS) + 2), np.float32)
        np.put_along_axis(targets, bands, 1, axis=1)
        # The best guess in a band is its commonest name, and a person in the band has it with this chance.
        counts = [
            np.bincount(names[own > 0, band // (len(_BANDS) + 1)], minlength=1) for band, own in enumerate(targets.T)
        ]
        self._names = np.array([own.argmax() for own in counts])
        self._shares = np.array([own.max() / max(own.sum(), 1) for own in counts])
        self._usual = targets.mean(axis=0)

        known = np.concatenate([people for _, people in simulations])
        rarity = np.log1p(ranks) / 4  # which is not guessed, but leads the trees to the splits that matter
        leaf = max(len(known) // _LEAVES, _SMALLEST_LEAF)
        self._forest = RandomForestRegressor(
            _TREES, min_samples_leaf=leaf, max_features=0.3, max_samples=0.4, oob_score=True, random_state=0
        ).fit(np.concatenate([features(graph) for graph, _ in simulations]), np.c_[targets, rarity][known])
        # Noise in the forest's chances would guess worse than blindly, and so hide a small gain. They are trusted as
        # far as names most of the simulated people, each judged by the trees that were not grown on it.
        unseen = self._forest.oob_prediction_
        self._trust = max(_TRUST, key=lambda trust: (self._best(unseen, trust)[0] == names[known].T).sum())

    def guess(self, graph: Graph) -> tuple[Names, NDArray[np.float64]]:
        """Each node's likeliest name, and that name's chance."""
        return self._best(self._forest.predict(features(graph)), self._trust)

    def _best(self, predicted: NDArray[np.float64], trust: float) -> tuple[Names, NDArray[np.float64]]:
        chances = (trust * predicted[:, : len(self._names)] + (1 - trust) * self._usual) * self._shares
        return self._names[chances.argmax(axis=1)], chances.max(axis=1)


def features(graph: Graph) -> Vectors:
    """[node, feature]: its submission, its links, its edges, and the classes that those put it in."""
    ends, digits = graph.edges.ends, graph.edges.patterns[:, :-1]

    def total(of_edges: NDArray[np.generic]) -> NDArray[np.float64]:
        return np.bincount(ends.ravel(), np.tile(of_edges, 2), graph.size).astype(np.float64)

    degrees = total(np.ones(len(digits)))
    columns = [*graph.context.T, np.bincount(graph.nodes), degrees, total(graph.edges.slots)]
    columns += [_sizes(components(graph.size, ends)), total(degrees[ends].sum(axis=0))]
    for field, own in enumerate(digits.T):
        columns += [total(own == EQUAL), total((own >= _NEAR) & (own < EQUAL)), total(own == BLANK)]
        columns += [total(own) / degrees.clip(min=1), total((own == EQUAL) * graph.edges.slots)]
        columns += [_sizes(graph.classes(field)), _sizes(graph.classes(field, _NEAR))]
    linked, closest = np.unique(graph.links.ends[0], return_index=True)
    of_links = np.full((graph.size, graph.links.features.shape[1]), -1.0)
    of_links[linked] = graph.links.features[closest]
    return np.column_stack([*columns, of_links]).astype(np.float32)


def _sizes(classes: Numbers) -> Numbers:
    return np.bincount(classes)[classes]


def _ranks(classes: NDArray[np.integer]) -> Numbers:
    """The place of each one's class among the classes, from the largest down."""
    return np.asarray(np.argsort(-np.bincount(classes), kind="stable").argsort()[classes])
