"""The odds that two records are one person: Fellegi and Sunter's model, with relatives as rival explanations.

The classic model weighs "one person" against "unrelated", and so merges twins, who agree on nearly everything. Here a
pair may also be two of one household, twins, or a parent and child of one name. Each explanation has a rate (pairs
for each record of the file) and a likelihood ratio against unrelated people, and the rates and the m probabilities
are estimated by expectation-maximisation. The priors decide in a short file, and fade in a long one.
"""

from typing import NamedTuple

import numpy as np

from data_owner.people.comparison import (
    Level,
    Levels,
    Variants,
)
from data_owner.people.frequencies import Floats
from data_owner.people.judgement import OWN_NAME, FieldRole
from data_owner.people.spelling import Indices

SAME, HOUSEMATES, TWINS, NAMESAKES = range(4)

# The rates that are assumed at first, and the least that are ever assumed. About one person in sixty is a twin, and
# a file seldom has both.
_RATES = np.array([0.05, 0.1, 0.002, 0.002])
_LEAST_RATES = np.array([0.002, 0.01, 0.0005, 0.0005])
# The prior m of each level from EXACT to DIFFERENT: most values are copied rightly, and surnames change on marriage.
_M = (0.87, 0.01, 0.06, 0.02, 0.02, 0.02)
_M_BY_ROLE = {
    FieldRole.SURNAME: (0.85, 0.005, 0.06, 0.02, 0.015, 0.05),
    FieldRole.BIRTH: (0.93, 0.01, 0.035, 0.005, 0.01, 0.01),
    FieldRole.IDENTIFIER: (0.96, 0, 0.03, 0, 0, 0.01),
    FieldRole.SEX: (0.99, 0, 0, 0, 0, 0.01),
}
_MOVED = 0.15  # the prior share of a person's pairs of records that are at different homes
_PRIOR_PAIRS = 20  # the weight of each prior, as a number of pairs or records seen
_SHORTEST_FILE = 200  # a shorter file is given no better prior odds: its few rows are no reason to merge them
_ITERATIONS = 12  # the rates have settled to a few per cent by then
_FITTED_PAIRS = 200_000  # a sample of this size pins every estimate well enough

# The relatives who share a field as one person's records do.
_SHARED_BY = {
    FieldRole.BIRTH: (TWINS,),
    FieldRole.SEX: (NAMESAKES,),
    **dict.fromkeys((FieldRole.SURNAME, FieldRole.CATEGORY, FieldRole.TRAIT), (HOUSEMATES, TWINS, NAMESAKES)),
}
_FURTHER_PLACE = 0.3  # an address all but gives the postcode, so all but the most telling such field count this much
# Twins are given like names and consecutive numbers. This share of them reach each of the near levels.
_TWINS_ALIKE = {FieldRole.GIVEN_NAME: 0.01, FieldRole.FULL_NAME: 0.01, FieldRole.IDENTIFIER: 0.05}
# No file can show whether two rows that differ only in the given name are twins or a slip, and likewise the birth
# date of a namesake. A wrong merge is the greater harm, so the relatives are always taken to be so much likelier.
_RELATIVES_FIRST = 4


class Explanations(NamedTuple):
    """For each pair, the chance of each explanation (a row), and the chance that one person has not moved."""

    chances: Floats
    stayed: Floats

    @property
    def odds(self) -> Floats:
        """The odds of one person, as a logarithm. The last row of `chances` is that of unrelated people."""
        tiny = np.finfo(np.float64).tiny
        odds: Floats = np.log(self.chances[SAME] + tiny) - np.log(self.chances[HOUSEMATES:].sum(axis=0) + tiny)
        return odds


class Model:
    """The model of one file. It starts from the priors, and `fit` estimates it from the file's candidate pairs."""

    def __init__(self, variants: Variants) -> None:
        self._variants = variants
        self._prior_m = np.array([_M_BY_ROLE.get(field.role, _M) for field in variants.fields])
        self._m = self._prior_m
        self._rates = _RATES
        self._moved = _MOVED

    def explain(self, levels: Levels, chances: Floats) -> Explanations:
        """`levels` and their `chances` among unrelated people have a row for each field and a column for each pair."""
        ratios = np.zeros((NAMESAKES + 2, levels.shape[1]))
        places = []
        for field, m, level, chance in zip(self._variants.fields, self._m, levels, chances, strict=True):
            weight = np.log(np.append(m + 1e-6, 1)[level] / chance)
            if field.role is FieldRole.PLACE:
                places.append(weight)
            else:
                ratios[SAME] += weight
                for relative, ratio in _among_relatives(field.role, weight, level, chance).items():
                    ratios[relative] += ratio
        at_home = _together(places, levels.shape[1])
        anywhere = np.logaddexp(at_home + np.log1p(-self._moved), np.log(self._moved))
        ratios[[SAME, TWINS]] += anywhere
        ratios[[HOUSEMATES, NAMESAKES]] += at_home
        ratios[:-1] += np.log(2 * self._cautious_rates() / max(len(self._variants), _SHORTEST_FILE))[:, None]
        likelihoods = np.exp(ratios - ratios.max(axis=0))
        return Explanations(likelihoods / likelihoods.sum(axis=0), np.exp(at_home - anywhere) * (1 - self._moved))

    def fit(self, left: Indices, right: Indices, levels: Levels, chances: Floats, searched: float = 1) -> None:
        """Estimate the rates and m. A variant's pairs count as one in all, so a person of many rows sways nothing.

        `searched` is the share of all the file's pairs among which these were sought.
        """
        count = len(self._variants)
        same = self.explain(levels, chances).chances[SAME]
        degrees = np.bincount(left, same, count) + np.bincount(right, same * (left != right), count)
        step = 1 + len(left) // _FITTED_PAIRS
        weights = step / np.maximum(np.maximum(degrees[left], degrees[right]), 1)[::step]
        levels, chances = levels[:, ::step], chances[:, ::step]
        has_place = (levels[self._variants.places(FieldRole.PLACE)] != Level.MISSING).any(axis=0)
        for _ in range(_ITERATIONS):
            explained = self.explain(levels, chances)
            pairs = (explained.chances[:-1] * weights).sum(axis=1)
            rates = (pairs + _PRIOR_PAIRS * _RATES) / (count * searched + _PRIOR_PAIRS)
            self._rates = np.maximum(rates, _LEAST_RATES)
            same = explained.chances[SAME] * weights
            stayed = same * explained.stayed
            moved = (same - stayed)[has_place].sum()
            self._moved = (moved + _PRIOR_PAIRS * _MOVED) / (same[has_place].sum() + _PRIOR_PAIRS)
            seen = [
                np.bincount(level, stayed if field.role is FieldRole.PLACE else same, len(Level))[: Level.MISSING]
                for field, level in zip(self._variants.fields, levels, strict=True)
            ]
            counts = np.array(seen) + _PRIOR_PAIRS * self._prior_m
            self._m = counts / counts.sum(axis=1, keepdims=True)

    def _cautious_rates(self) -> Floats:
        rates = self._rates.copy()
        for relative, roles in (TWINS, OWN_NAME), (NAMESAKES, {FieldRole.BIRTH}):
            slips = self._m[self._variants.places(*roles), Level.DIFFERENT].max(initial=0)
            rates[relative] = max(rates[relative], _RELATIVES_FIRST * rates[SAME] * slips)
        return rates


def _among_relatives(role: FieldRole, weight: Floats, level: Levels, chance: Floats) -> dict[int, Floats]:
    """A field's log likelihood ratio for each kind of relative.

    It is one person's `weight` where they share the value, and is left out where they are as unrelated people.
    """
    if role in _TWINS_ALIKE:
        is_near = (level >= Level.TYPO) & (level <= Level.SIMILAR)
        twins = np.log1p(is_near * _TWINS_ALIKE[role] / chance)
        if role is FieldRole.IDENTIFIER:
            return {TWINS: twins}
        return {TWINS: twins, NAMESAKES: weight}
    return dict.fromkeys(_SHARED_BY.get(role, ()), weight)


def _together(weights: list[Floats], pairs: int) -> Floats:
    """The joint weight of the fields that describe one home."""
    stacked = np.array(weights).reshape(len(weights), pairs)
    best, gains = stacked.max(axis=0, initial=0), np.maximum(stacked, 0).sum(axis=0)
    joint: Floats = best + _FURTHER_PLACE * (gains - best) + np.minimum(stacked, 0).sum(axis=0)
    return joint
