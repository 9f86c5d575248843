"""The chance that a pair of match keys is of one person, learnt with no labels from the links and the owners' decoys.

A decoy is two different people of one file who share a tag, so the decoys show what strangers and relatives look like.
For a pattern, let z be the log of its true pairs over its decoys. Two people who both lack a partner are a pair of
strangers, and there are c such pairs for each pair within the files. So a link's odds are exp(z) / c.

z starts as `evidence`. Each round links the people greedily, estimates m from those links, and lets a logistic
regression of the links against the decoys correct z, since fields are not independent. Then `_limited` lowers the
chance of any kind of link that the decoys, or the other links, cannot account for.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.solving import greedy_places
from linkage_unit.search.kernels.bits import Rows
from protocol.match_keys.evidence import Floats, agreeing, evidence, field_digits
from protocol.match_keys.layout import Layout
from protocol.match_keys.patterns import BLANK, EQUAL, Patterns, distinct

_Marks = NDArray[np.bool_]
_Places = NDArray[np.intp]

_ROUNDS = 8
# The standard deviations, in nats, of the prior on each correction: of all scores, of their scale, and of a field's or
# two fields'. With wider ones, a few strangers that happen to have no decoy teach the model that they are links.
_OF_ALL, _OF_SCALE, _OF_FIELDS = 1.5, 0.15, 0.3
_MOST_PAIRED = 10  # fields, the most telling ones, of which every two get a correction
_MOST_RAISED = 1  # nats, by which the corrections may raise a link that they are then learnt from
_LIKELY = 0.3  # patterns with a lower chance are not limited
_PLAUSIBLE = 0.3  # a personal field is seldom replaced in more true pairs than this, for each that keeps them all
_DOUBT = 3  # standard deviations, before an excess is believed


class Candidates(NamedTuple):
    """The pairs that share a tag, by left person and then by right, and each one's place among the patterns."""

    left: Rows
    right: Rows
    places: _Places


class Chances(NamedTuple):
    """For each pattern: z, and its `chance` of being true as a one-to-one link. `is_link` marks the greedy pairs.

    `relatives` counts those of them that are left out because they look like spouses or siblings.
    """

    z: Floats
    chance: Floats
    is_link: _Marks
    relatives: float


class Model:
    """Distinct `patterns`, and the number of `decoys` with each, among so many pairs `within` the two files."""

    def __init__(self, patterns: Patterns, decoys: Floats, within: float, layout: Layout) -> None:
        self._patterns, self._decoys, self._within, self._layout = patterns, decoys, within, layout
        digits, self._fails = field_digits(patterns, layout), ~agreeing(patterns, layout)
        self._features = _features(digits, patterns[:, -1], layout)
        self._is_personal = np.array([field.personal for field in layout.fields])
        states = (self._fails.astype(np.uint8) + (digits == BLANK)).astype(np.uint8)  # agrees, differs or is blank
        self._cells, self._groups = distinct(states)[1], distinct(states * self._is_personal)[1]
        self._keeps_personal = ~(states[:, self._is_personal] == 1).any(axis=1)
        is_identified = (digits[:, [field.identifying for field in layout.fields]] == EQUAL).any(axis=1)
        self._is_household = self._fails[:, self._is_personal].all(axis=1) & ~is_identified

    def fit(self, candidates: Candidates, sizes: tuple[int, int]) -> Chances:
        """The chances of these candidates, between files of so many people."""
        prior = evidence(self._patterns, self._layout)
        true = float(np.clip(np.count_nonzero(prior[candidates.places] > np.log(sizes[0] * sizes[1])), 1, min(sizes)))
        z = prior = prior + np.log(true / self._within)
        weights = np.zeros(self._features.shape[1] + 1)
        for round_ in range(_ROUNDS + 1):
            c = max(sizes[0] - true, 1) * max(sizes[1] - true, 1) / self._within
            links = greedy_places(candidates.left, candidates.right, z[candidates.places])
            made = np.bincount(candidates.places[links], minlength=len(z)).astype(np.float64)
            chance, relatives = self._limited(logistic(z - np.log(c)), made, c)
            true = max(float(made @ chance), 0.5)
            if round_ < _ROUNDS:
                believed = made * np.minimum(chance, logistic(prior + _MOST_RAISED - np.log(c)))
                prior = evidence(self._patterns, self._layout, believed) + np.log(true / self._within)
                features = np.column_stack([self._features, _OF_SCALE * prior.clip(-10, 10)])
                weights = _regression(features, prior, believed, self._decoys, weights)
                z = prior + features @ weights
        is_link = np.zeros(len(candidates.places), np.bool_)
        is_link[links] = True
        return Chances(z, chance, is_link, relatives)

    def _limited(self, chance: Floats, made: Floats, c: float) -> tuple[Floats, float]:
        """Say that 40 likely links differ in the given name alone, and so do 31 decoys, at c = 0.8. Then 24 are twins,
        whatever the model says, and each link has a chance of 16 in 40. The first decoy of a kind is not counted.
        """
        for kinds in (self._cells, self._groups):
            is_likely = chance > _LIKELY
            true, links, decoys = (np.bincount(kinds, each * is_likely) for each in (made * chance, made, self._decoys))
            most = links - c * (decoys - 1).clip(min=0)
            if kinds is self._groups:  # where a personal field differs, an excess must be plausible or beyond doubt
                beyond_doubt = links - c * decoys - _DOUBT * np.sqrt(links + c * c * decoys)
                plausible = _PLAUSIBLE * (made * chance)[self._keeps_personal].sum()
                is_doubted = np.bincount(kinds, self._keeps_personal) == 0
                most = np.where(is_doubted, np.minimum(most, beyond_doubt.clip(min=plausible)), most)
            chance = np.where(is_likely, chance * (most / true.clip(min=1e-9)).clip(0, 1)[kinds], chance)
        return self._less_relatives(chance, made * chance)

    def _less_relatives(self, chance: Floats, true: Floats) -> tuple[Floats, float]:
        """Spouses who are each in one file only are in neither owner's decoys. But errors strike fields one by one:
        with given names wrong in 10% of the links and birth dates in 5%, both should be wrong in only 0.5%.
        """
        fails = self._fails[:, self._is_personal]
        if fails.shape[1] < 2:
            return chance, 0
        rate = 1.0
        for own in fails.T:
            vouched = true * ((~fails).sum(axis=1) > ~own)  # by another personal field
            rate *= (vouched @ own + 0.1) / (vouched.sum() + 1)
        found, expected = true @ self._is_household, true @ ~self._is_household * rate / (1 - rate)
        if found <= 2 * expected + _DOUBT * np.sqrt(expected) + 1:
            return chance, 0
        return np.where(self._is_household, chance * expected / found, chance), float(found - expected)


def logistic(log_odds: Floats) -> Floats:
    """The chance that goes with these odds."""
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def _features(digits: Patterns, slots: NDArray[np.uint8], layout: Layout) -> Floats:
    """[pattern, correction], each scaled by its prior's standard deviation."""
    is_blank, is_equal = digits == BLANK, digits == EQUAL
    likeness = np.where(is_equal, 1, (digits - 0.5) / 10) * ~is_blank
    lacks, is_close = 1 - ((likeness - 0.1) / 0.3).clip(0, 1), ((likeness - 0.4) / 0.35).clip(0, 1)
    telling = np.argsort([-field.entropy for field in layout.fields], kind="stable")[:_MOST_PAIRED]
    ones, others = telling[np.stack(np.triu_indices(len(telling), 1))]
    doublings = slots.astype(np.float64)
    by_slots = (doublings - 3) / 2, (doublings - 2).clip(max=0) / 2
    own = is_blank, lacks * ~is_blank, is_close, is_equal, lacks[:, ones] * lacks[:, others], *by_slots
    return np.column_stack([np.full(len(digits), _OF_ALL), _OF_FIELDS * np.column_stack(own)])


def _regression(features: Floats, offsets: Floats, links: Floats, decoys: Floats, weights: Floats) -> Floats:
    """The likeliest weights under a standard normal prior, by Newton's method from those that are given."""
    seen = np.flatnonzero(links + decoys > 1e-6)
    features, offsets, links, pairs = features[seen], offsets[seen], links[seen], (links + decoys)[seen]

    def loss(weights: Floats) -> float:
        z = offsets + features @ weights
        return float(pairs @ np.logaddexp(0, z) - links @ z + weights @ weights / 2)

    for _ in range(30):
        chance = logistic(offsets + features @ weights)
        gradient = (pairs * chance - links) @ features + weights
        step = np.linalg.solve(features.T * (pairs * chance * (1 - chance)) @ features + np.eye(len(weights)), gradient)
        if step @ gradient < 0.01:
            break
        before = loss(weights)
        while loss(weights - step) > before:
            step /= 2
        weights = weights - step
    return weights
