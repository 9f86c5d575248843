"""What non-matches score, learnt from a file's neighbours within itself.

A non-match is a pair of records of two different people. The pairs within a file are non-matches, with the same common
names, households and twins as those across two files, however much the files overlap. Only duplicates spoil that, so
they are taken out.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import Words, popcounts, sample

Floats = NDArray[np.float64]
Levels = NDArray[np.intp]

TOP = 1000  # a level is a Dice coefficient in thousandths, rounded down

# These describe the shape of the scores, and were found by trial. docs/spec/scoring.md describes the tasks that the
# comments name. The first five are on the scale of `closeness`, so that they hold however full the filters are.
_SMOOTHING = 0.02  # the standard deviation of the bell that smooths the counts: about 15 levels for our filters
_NEARLY_EQUAL = 0.85  # hardly any non-matches come this close, and most records of one person do
# Duplicates may be as dense down to 0.7 as among the nearly equal, and below it their density falls by a factor of e
# over 0.1. If it did not fall, F1 would be 0.894 in place of 0.913 for "households" at 700 × 700 and 3% overlap.
_SAME_THIN_BELOW, _SAME_THINNING = 0.7, 0.1
_NON_MATCH_THINNING = 0.04  # the same for non-matches going up, where none is seen; most files have a steeper tail
_SAME_MARGIN = 1.5  # a factor on the bound, so that duplicates are seldom taken for non-matches, as on "names only"
# So many of the people with equal records are taken to have one that differs too, which counts towards the bound.
# Without them, F1 falls from 0.898 to 0.893 on "names only" at 15% overlap.
_CHANGED = 0.15
# Where 5% of the people have equal records, those that lack a field or have another address pile up at a few levels, to
# 2.5 times the bound. If those counted as non-matches, F1 on such files would fall from 0.99 to 0.5.
_OFTEN_DUPLICATED, _PILED_UP = 0.05, 2.5
# Above the level that only this many sampled non-matches reach, the tail is extrapolated. Without that, F1 falls from
# 0.962 to 0.955 on `sex-1-2`.
_TAIL_FROM = 3.0


def to_levels(dice: Floats) -> Levels:
    """Dice coefficients as levels: 0.8125 is 812. A rounding error does not push a whole level down."""
    return (dice * TOP + 1e-9).astype(np.intp)


def span_of(words: Words) -> float:
    """The levels between equal filters and random ones, whose Dice coefficient is the share of bits that are set."""
    some = sample(words, 4096, seed=2)
    return TOP * max(0.1, 1 - float(popcounts(some).sum() / max(1, some.size * 64)))


def closeness(span: float) -> Floats:
    """Each level on the scale from two random filters, at 0, to equal ones, at 1."""
    return 1 - (TOP - np.arange(TOP + 1)) / span


def at_or_above(levels: Levels, weights: Floats | None = None) -> Floats:
    """For each level, the count or weight of the items that reach it."""
    return from_top(_at_each(levels, weights))


@dataclass(frozen=True)
class NonMatches:
    """The scores that records reach with other people.

    `levels[i]` are the scores of a sampled record's nearest neighbours, best first, and `chances[i]` the probability
    that each is another person. `span` is the number of levels between random and equal filters.
    """

    levels: Levels
    chances: Floats
    span: float

    @classmethod
    def among(cls, levels: Levels, across: Levels, span: float, duplicated: float) -> "NonMatches":
        """From the levels of sampled records' neighbours within their own file, and of others' `across` the files.

        `duplicated` is the share of those records that stand for a group of duplicates.
        """
        return cls(levels, _non_match_chances(levels, across, span, duplicated)[levels], span)

    @property
    def informative_records(self) -> float:
        """How many sampled records have a non-match among their neighbours. Others show nothing."""
        return float((1 - np.prod(1 - self.chances, axis=1)).sum())

    def mean_count(self) -> Floats:
        """For each level, how many non-matches a record has at or above it."""
        return self._per_record(self.chances)

    def best(self, available: Floats | None = None, weights: Floats | None = None) -> Floats:
        """For each level, the chance that a record's best non-match reaches it.

        `available` gives for each level the share of the records that no better link has taken. `weights` says for
        each level how much a non-match there counts.
        """
        chances = self.chances if available is None else self.chances * available[self.levels]
        none_better = np.ones_like(chances)
        none_better[:, 1:] = np.cumprod(1 - chances[:, :-1], axis=1)
        return self._per_record(chances * none_better * (1 if weights is None else weights[self.levels]))

    def _per_record(self, weights: Floats) -> Floats:
        """A sample has no non-match above its highest, but the whole file has."""
        seen = at_or_above(self.levels, weights)
        start = max(0, int(np.count_nonzero(seen >= _TAIL_FROM)) - 1)
        tail = _TAIL_FROM * np.exp(-np.arange(TOP + 1 - start) / (_NON_MATCH_THINNING * self.span))
        seen[start:] = np.maximum(seen[start:], tail)
        return np.asarray(seen / self.informative_records)


def _non_match_chances(levels: Levels, across: Levels, span: float, duplicated: float) -> Floats:
    """For each level, the share of the neighbours there that are other people rather than duplicates.

    Neighbours that are too many to be duplicates are non-matches, so a file keeps its households. So are neighbours
    across the files that are too many to be partners, which halves the sure false links of "names only" in encoding 1.
    The rest count only as far as they continue the tail below them.
    """
    density, unexplained = _densities(levels, span, duplicated)
    unexplained = np.maximum(unexplained, _densities(across, span, duplicated)[1])
    thinning = np.exp(-1 / (_NON_MATCH_THINNING * span))
    chances, non_matches = np.zeros(TOP + 1), 0.0
    for level in range(TOP):
        non_matches = min(density[level], max(non_matches * thinning, unexplained[level]))
        chances[level] = non_matches / density[level] if density[level] else 0
    return chances


def _densities(levels: Levels, span: float, duplicated: float) -> tuple[Floats, Floats]:
    """A record's neighbours at each level, and how many of them cannot be the same person.

    The same person's records are mostly nearly equal, so the nearly equal neighbours bound their number at any level.
    """
    counts = _at_each(levels) / len(levels)
    counts[TOP] = 0  # the record itself and its exact copies, which say nothing of inexact ones
    nearly_equal = closeness(span) >= _NEARLY_EQUAL
    most_same = _SAME_MARGIN * (counts[nearly_equal].sum() + _CHANGED * duplicated) / ((1 - _NEARLY_EQUAL) * span)
    fading = np.exp(np.minimum(0, closeness(span) - _SAME_THIN_BELOW) / _SAME_THINNING)
    if duplicated >= _OFTEN_DUPLICATED:
        fading *= _PILED_UP
    density = _smooth(counts, _SMOOTHING * span)
    return density, np.where(nearly_equal, 0, density - most_same * fading)


def _at_each(levels: Levels, weights: Floats | None = None) -> Floats:
    return np.bincount(levels.ravel(), None if weights is None else weights.ravel(), TOP + 1).astype(np.float64)


def from_top(values: Floats) -> Floats:
    """For each level, the sum of the values at it and above."""
    return np.cumsum(values[::-1])[::-1]


def _smooth(counts: Floats, width: float) -> Floats:
    bell = np.exp(-0.5 * (np.arange(-TOP // 4, TOP // 4 + 1) / width) ** 2)
    return np.convolve(counts, bell / bell.sum(), "same")
