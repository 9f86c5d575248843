"""The chance that a pair of match keys is of one person, learnt with no labels from the links and the owners' decoys.

A decoy is two different people of one file who share a tag, so the decoys show what strangers and relatives look like.
For a pattern, let z be the log of its true pairs over its decoys. Two people who both lack a partner are a pair of
strangers, and there are c such pairs for each pair within the files. So a link's odds are exp(z) / c.

z starts as `evidence`. Each round links the people greedily, estimates m from those links, and lets a logistic
regression of the links against the decoys correct z, since fields are not independent. `Kinds` then lowers the chance
of any kind of link that the decoys, or the other links, cannot account for.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.kinds import LIKELY, Kinds
from linkage_unit.matching.solving import greedy_places
from linkage_unit.search.kernels.bits import Rows
from protocol.match_keys.evidence import Floats, evidence, field_digits
from protocol.match_keys.layout import Layout
from protocol.match_keys.patterns import BLANK, EQUAL, Patterns

_ROUNDS = 8
# The standard deviations, in nats, of the prior on each correction: of all scores, of their scale, and of a field's or
# two fields'. With wider ones, a few strangers that happen to have no decoy teach the model that they are links.
_OF_ALL, _OF_SCALE, _OF_FIELDS = 3, 0.15, 0.5
_MOST_PAIRED = 10  # fields, the most telling ones, of which every two get a correction
_MOST_RAISED = 1  # nats
_SURE = 0.99
_MISJUDGED = 0.1  # of the relatives whom the decoys foretell. The estimate allows for those, so they seldom matter
_LEARNT = 0.1  # m is estimated from the links with a higher chance. The others are many, and nearly all false


class Candidates(NamedTuple):
    """The pairs that share a tag, by left person and then by right, and each one's place among distinct `patterns`.

    The files have so many people as their `sizes`. `decoys` counts those of each pattern, among so many pairs of
    people `within` the two files.
    """

    left: Rows
    right: Rows
    places: NDArray[np.intp]
    patterns: Patterns
    sizes: tuple[int, int]
    decoys: Floats
    within: float


class Chances(NamedTuple):
    """Each candidate's `z` and `chance`, and the number of pairs of `relatives` that may have been misjudged."""

    z: Floats
    chance: Floats
    relatives: float


def chances_of(candidates: Candidates, layout: Layout) -> Chances:
    """A pair that the greedy rule does not link has a person with a better partner. So it is true only if somebody is
    in a file twice, and the surest of those pairs show how many such second records there are for each link.
    """
    left, right, places, patterns, sizes, decoys, within = candidates
    kinds, features = Kinds(patterns, layout), _features(patterns, layout)
    rate, across = (decoys.sum() + 1) / within, np.log(sizes[0] * sizes[1] / within)
    prior = evidence(patterns, layout, rate=rate)
    true = float(np.clip(np.count_nonzero(prior[places] > np.log(sizes[0] * sizes[1])), 1, min(sizes)))
    z = prior = prior + np.log(true / within)
    weights, strangers = np.zeros(features.shape[1] + 1), decoys
    for round_ in range(_ROUNDS + 1):
        c = max(sizes[0] - true, 1) * max(sizes[1] - true, 1) / within
        ranks = np.unique(z, return_inverse=True)[1]  # numbers of 16 bits are sorted several times as fast
        links = greedy_places(left, right, ranks.astype(np.min_scalar_type(-len(z)))[places])
        made = np.bincount(places[links], minlength=len(z)).astype(np.float64)
        chance, unforetold = kinds.limited(_logistic(z - np.log(c)), made, c * strangers, c)
        true = max(float(made @ chance), 0.5)
        others = np.bincount(places, minlength=len(z)) - made
        seconds = float(others @ (_logistic(z - across) > _SURE)) / true
        is_likely = _logistic(prior - np.log(c)) > LIKELY
        if round_ < _ROUNDS:
            believed = made * chance
            strangers = kinds.less_duplicates(decoys, believed * seconds * sum(sizes) / 2 / true, is_likely)
            prior = evidence(patterns, layout, believed * (chance > _LEARNT), rate) + np.log(true / within)
            # A stranger that happens to have no decoy must not teach the regression that it is a link.
            believed = np.minimum(believed, made * _logistic(prior + _MOST_RAISED - np.log(c)))
            corrections = np.column_stack([features, _OF_SCALE * prior.clip(-10, 10)])
            weights = _regression(corrections, prior, believed, strangers, weights)
            z = prior + corrections @ weights
    chances = np.minimum(chance, _logistic(z - across + np.log(min(seconds + 0.5 / true, 1))))[places]
    chances[links] = chance[places[links]]
    foretold = c * float(strangers @ (is_likely & kinds.differs_personally))
    return Chances(z[places], chances, unforetold + _MISJUDGED * foretold)


def _logistic(log_odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def _features(patterns: Patterns, layout: Layout) -> Floats:
    """[pattern, correction], each scaled by its prior's standard deviation."""
    digits, doublings = field_digits(patterns, layout), patterns[:, -1].astype(np.float64)
    is_blank, is_equal = digits == BLANK, digits == EQUAL
    likeness = np.where(is_equal, 1, (digits - 0.5) / 10) * ~is_blank
    lacks, is_close = 1 - ((likeness - 0.1) / 0.3).clip(0, 1), ((likeness - 0.4) / 0.35).clip(0, 1)
    telling = np.argsort([-field.entropy for field in layout.fields], kind="stable")[:_MOST_PAIRED]
    ones, others = telling[np.stack(np.triu_indices(len(telling), 1))]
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
        chance = _logistic(offsets + features @ weights)
        gradient = (pairs * chance - links) @ features + weights
        step = np.linalg.solve(features.T * (pairs * chance * (1 - chance)) @ features + np.eye(len(weights)), gradient)
        if step @ gradient < 0.01:
            break
        before = loss(weights)
        while loss(weights - step) > before:
            step /= 2
        weights = weights - step
    return weights
