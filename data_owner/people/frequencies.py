"""How likely unrelated people are to reach a level in a field: Fellegi and Sunter's u, with term frequencies."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.people.comparison import (
    Field,
    Level,
    Levels,
    Variants,
    compare,
)
from data_owner.people.judgement import FieldRole
from data_owner.people.spelling import Indices
from protocol.schema import Kind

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
        owned = pl.DataFrame({"code": codes[self._variants.held], "person": self._held_by})
        counts = (
            pl.Series(codes)
            .to_frame("code")
            .join(owned.unique().group_by("code").len(), on="code", how="left", maintain_order="left")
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
