"""The odds that two records are one person: Fellegi and Sunter's model, with relatives as rival explanations.

The classic model weighs "one person" against "unrelated", and so merges twins, who agree on nearly everything. Here a
pair may also be two of one household, twins, or a parent and child of one name. Each explanation has a rate (pairs
for each record of the file) and a likelihood ratio against unrelated people, and the rates and the m probabilities
are estimated by expectation-maximisation. The priors decide in a short file, and fade in a long one.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.people.comparison import (
    OWN_NAME,
    PERSONAL,
    Field,
    FieldRole,
    Indices,
    Level,
    Levels,
    Mask,
    Variants,
    compare,
)
from protocol.schema import Kind

# How likely unrelated people are to reach a level on a field: Fellegi and Sunter's u, with term frequencies.

Floats = NDArray[np.floating]

# The chance that an unrelated person has a given value, until the file shows more. The value is taken to be a rather
# common one, since a short file cannot show that it is.
_SHARED = {
    FieldRole.GIVEN_NAME: 3e-3,
    FieldRole.MIDDLE_NAME: 1e-2,
    FieldRole.SURNAME: 5e-4,
    FieldRole.FULL_NAME: 1e-5,
    FieldRole.SEX: 0.5,
}
_SHARED_BY_KIND = {Kind.DATE: 5e-5, Kind.TEXT: 1e-5, Kind.CODE: 1e-7, Kind.CATEGORY: 0.1, Kind.NUMBER: 0.1}
_SHARED_A_CHARACTER = {Kind.NAME: 0.08, Kind.TEXT: 0.4, Kind.CODE: 0.2}  # so an initial or a short code says little
_SHARED_BY_DATE_ENDING = {"00": 1e-3, "0101": 2e-3, "0000": 1.5e-2}  # a month, a 1 January and a year in a lifetime
_PRIOR_HOLDERS = 0.5  # the weight of those guesses, as a number of people who have the value
# If more other people than this have a value, the file overrules the guess: it is a care home's, or a placeholder.
_BY_COINCIDENCE = 3
# The least u of each level from EXACT to DIFFERENT, as a multiple of the chance of the commoner value.
_NEAR = np.array([1, 1, 1, 1, 3, 0, 0], np.float32)
# A value has many possible slips, so one that others really bear is seldom a slip: Mark is rarely a mistyped Mary.
_SLIPS = 30
_SAMPLED_PAIRS = 100_000  # enough to measure a level that one pair in ten thousand reaches


class Rarity:
    """The frequencies of a file's values. `groups` says who is one person, or is None before that is known."""

    def __init__(self, variants: Variants, groups: Indices | None = None) -> None:
        self._variants = variants
        self._is_first = groups is None
        self._people = np.arange(len(variants)) if groups is None else groups[variants.holders]
        self._held_by = variants.held if groups is None else groups[variants.held_by]
        self._others = [
            self._guess_others(field) if self._is_first else self._count_others(field.codes)
            for field in variants.fields
        ]
        self._population = [self._count_people(field.codes > 0) for field in variants.fields]
        self._priors = [_priors(field, variants) for field in variants.fields]
        self._sampled = self._sample()
        if variants.names:
            given, surname = (variants.fields[place].codes for place in variants.names)
            self._namesakes = self._count_others(given.astype(np.int64) << 32 | surname)

    def chances(self, left: Indices, right: Indices, levels: Levels) -> Floats:
        """The u of each field (a row) for each pair (a column). It is 1 where a value is missing."""
        apart = (self._people[left] != self._people[right]).astype(np.float32)
        chances = np.ones(levels.shape, np.float32)
        for place, level in enumerate(levels):
            is_exact = level == Level.EXACT
            population, priors = self._population[place], self._priors[place]
            others = [np.maximum(self._others[place][side] - apart * is_exact, 0) for side in (left, right)]
            prior = np.maximum(priors[left], priors[right])
            shared = (np.maximum(*others) + _PRIOR_HOLDERS) / (population + _PRIOR_HOLDERS / prior)
            shared = np.maximum(shared, (np.maximum(*others) - _BY_COINCIDENCE) / max(population, 1))
            borne = _SLIPS * np.minimum(*others) / (population + _PRIOR_HOLDERS / prior)
            chance = np.maximum(shared * _NEAR[level], borne * ((level == Level.TYPO) | (level == Level.SIMILAR)))
            chances[place] = np.clip(chance, self._sampled[place, level], 1)
        self._allow_for_names(left, right, levels, chances, apart)
        return chances

    def _allow_for_names(self, left: Indices, right: Indices, levels: Levels, chances: Floats, apart: Floats) -> None:
        """A given name all but tells the sex, and goes with some surnames: Nguyen is common among those called Thi."""
        variants = self._variants
        is_named_alike = (levels[variants.places(FieldRole.GIVEN_NAME, FieldRole.FULL_NAME)] < Level.DIFFERENT).any(
            axis=0
        )
        for place in variants.places(FieldRole.SEX):
            chances[place, is_named_alike & (levels[place] == Level.EXACT)] = 1
        if variants.names and not self._is_first:
            given, surname = variants.names
            namesakes = np.maximum(self._namesakes[left], self._namesakes[right])
            namesakes -= apart * (levels[[given, surname]] == Level.EXACT).all(axis=0)
            among_given = np.minimum(namesakes / max(self._population[given], 1) / chances[given], 1)
            is_alike = is_named_alike & (levels[surname] < Level.DIFFERENT)
            chances[surname] = np.maximum(chances[surname], among_given * is_alike)

    def _count_others(self, codes: Indices) -> Floats:
        """For each variant, how many other people have its value."""
        holdings = pl.DataFrame({"code": codes[self._variants.held], "person": self._held_by})
        counts = (
            pl.Series(codes)
            .to_frame("code")
            .join(holdings.unique().group_by("code").len(), on="code", how="left", maintain_order="left")
        )
        return (counts["len"] - 1).cast(pl.Float32).to_numpy()

    def _guess_others(self, field: Field) -> Floats:
        """The same before anybody is merged, when a value may be common only because one person has many rows.

        A value has about as many holders as there are birth dates, or failing that given names, among its variants.
        They are counted by Simpson's index, to which a few mistyped ones add little.
        """
        variants = self._variants
        roles = FieldRole.BIRTH, FieldRole.GIVEN_NAME, FieldRole.FULL_NAME, FieldRole.SURNAME, FieldRole.IDENTIFIER
        telling = (variants.fields[place] for role in roles for place in variants.places(role))
        other = next((other for other in telling if other is not field and other.codes.any()), None)
        # A variant that lacks the other field is taken for a person of its own.
        marks = -1 - np.arange(len(variants))
        if other:
            marks = np.where(other.codes > 0, other.codes, marks)
        counts = pl.DataFrame({"code": field.codes, "mark": marks}).group_by("code", "mark").len()
        codes, sizes = counts["code"].to_numpy(), counts["len"].to_numpy().astype(np.float64)
        holders = np.bincount(codes, sizes)[field.codes] ** 2 / np.bincount(codes, sizes**2)[field.codes]
        return (holders - 1).astype(np.float32)

    def _count_people(self, has_value: NDArray[np.bool_]) -> int:
        return pl.Series(self._held_by[has_value[self._variants.held]]).n_unique()

    def _sample(self) -> Floats:
        """The share of random pairs at each level. One variant stands for each person."""
        shares = np.zeros((len(self._variants.fields), len(Level)), np.float32)
        shares[:, Level.DIFFERENT :] = 1
        if self._is_first:
            return shares
        chosen = np.sort(np.unique(self._people, return_index=True)[1])
        left, right = np.random.default_rng(0).choice(chosen, (2, min(_SAMPLED_PAIRS, len(chosen) ** 2)))
        # In a short file most of the near pairs are duplicates that were missed, so it counts for less.
        weight = len(chosen) / (len(chosen) + 100)
        for place, level in enumerate(compare(self._variants, left[left != right], right[left != right])):
            counts = np.bincount(level, minlength=len(Level))[: Level.MISSING]
            shares[place, Level.SWAPPED : Level.DIFFERENT] = weight * counts[1:-1] / max(int(counts.sum()), 1)
            shares[place, Level.DIFFERENT] = (counts[-1] + 1) / (counts.sum() + 1)
        return shares


def _priors(field: Field, variants: Variants) -> Floats:
    kind = field.spec.kind
    priors = np.full(len(variants), _SHARED.get(field.role) or _SHARED_BY_KIND[kind], np.float32)
    if kind is Kind.CATEGORY:
        return np.maximum(priors, _SHARED_BY_KIND[kind])
    if kind is Kind.DATE:
        dates = variants.lexicon.texts.gather(field.codes)
        for ending, chance in _SHARED_BY_DATE_ENDING.items():
            priors[dates.str.ends_with(ending).to_numpy()] = chance
    if kind in _SHARED_A_CHARACTER:
        priors = np.maximum(priors, np.float32(_SHARED_A_CHARACTER[kind]) ** variants.lexicon.lengths[field.codes])
    return priors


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

_FURTHER_PLACE = 0.3  # an address all but gives the postcode, so all but the most telling such field count this much
_SURNAME_AT_HOME = 0.7  # the share of housemates who have one surname
# Twins are given like names and consecutive numbers. This share of them reach each of the near levels.
_TWINS_ALIKE = {FieldRole.GIVEN_NAME: 0.01, FieldRole.FULL_NAME: 0.01, FieldRole.IDENTIFIER: 0.05}
_TWINS_OF_ONE_NAME = 0.01  # how much rarer one name is among twins than among unrelated people
# No file can show whether two rows that differ only in the given name are twins or a slip, and likewise the birth
# date of a namesake. A wrong merge is the greater harm, so the relatives are always taken to be so much likelier.
_RELATIVES_FIRST = 4


class Verdicts(NamedTuple):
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

    def judge(self, levels: Levels, chances: Floats) -> Verdicts:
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
        return Verdicts(likelihoods / likelihoods.sum(axis=0), np.exp(at_home - anywhere) * (1 - self._moved))

    def can_identify(self, levels: Levels) -> Mask:
        """Whatever the odds, a merge needs something that relatives do not share, and something besides names."""
        fields, agrees = self._variants.fields, levels < Level.DIFFERENT
        personal = self._variants.places(*PERSONAL)
        besides = self._variants.places(FieldRole.BIRTH, FieldRole.IDENTIFIER, FieldRole.PLACE, FieldRole.TRAIT)
        besides = [place for place in besides if fields[place].spec.kind is not Kind.CATEGORY]
        return np.logical_and(agrees[personal].any(axis=0), agrees[besides].any(axis=0))

    def fit(self, left: Indices, right: Indices, levels: Levels, chances: Floats) -> None:
        """Estimate the rates and m. A variant's pairs count as one in all, so a person of many rows sways nothing."""
        count = len(self._variants)
        same = self.judge(levels, chances).chances[SAME]
        degrees = np.bincount(left, same, count) + np.bincount(right, same * (left != right), count)
        step = 1 + len(left) // _FITTED_PAIRS
        weights = step / np.maximum(np.maximum(degrees[left], degrees[right]), 1)[::step]
        levels, chances = levels[:, ::step], chances[:, ::step]
        has_place = (levels[self._variants.places(FieldRole.PLACE)] != Level.MISSING).any(axis=0)
        for _ in range(_ITERATIONS):
            verdicts = self.judge(levels, chances)
            rates = ((verdicts.chances[:-1] * weights).sum(axis=1) + _PRIOR_PAIRS * _RATES) / (count + _PRIOR_PAIRS)
            self._rates = np.maximum(rates, _LEAST_RATES)
            same = verdicts.chances[SAME] * weights
            stayed = same * verdicts.stayed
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
    """A field's log likelihood ratio for each kind of relative. It is one person's `weight` where they share the
    value, and is left out where they are as unrelated people.
    """
    if role in _TWINS_ALIKE:
        is_near = (level >= Level.TYPO) & (level <= Level.SIMILAR)
        twins = np.log1p(is_near * _TWINS_ALIKE[role] / chance)
        if role is FieldRole.IDENTIFIER:
            return {TWINS: twins}
        return {TWINS: twins + (level <= Level.SWAPPED) * np.log(_TWINS_OF_ONE_NAME), NAMESAKES: weight}
    if role is FieldRole.SURNAME:
        at_home = np.logaddexp(weight + np.log(_SURNAME_AT_HOME), np.log1p(-_SURNAME_AT_HOME))
        return {HOUSEMATES: at_home, TWINS: weight, NAMESAKES: weight}
    sharing = {FieldRole.BIRTH: [TWINS], FieldRole.SEX: [NAMESAKES], FieldRole.TRAIT: [HOUSEMATES, TWINS, NAMESAKES]}
    return dict.fromkeys(sharing.get(role, []), weight)


def _together(weights: list[Floats], pairs: int) -> Floats:
    """The joint weight of the fields that describe one home."""
    stacked = np.array(weights).reshape(len(weights), pairs)
    best, gains = stacked.max(axis=0, initial=0), np.maximum(stacked, 0).sum(axis=0)
    joint: Floats = best + _FURTHER_PLACE * (gains - best) + np.minimum(stacked, 0).sum(axis=0)
    return joint
