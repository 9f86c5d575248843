"""What two filters say about their records beyond the Dice coefficient. docs/quality.md gives the reasons.

Dice cannot tell a value that differs from one that is missing, and it counts a common name as much as a rare one. The
linkage unit knows no fields, but it can see both things in the filters: a missing value leaves a filter emptier, and
a record of common values is close to many others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.indexes.neighbours import Neighbours
from linkage_unit.matching.kernels.bits import Counts, Words, frozen, popcounts, sample, take
from linkage_unit.matching.kernels.hits import count_pairs
from linkage_unit.matching.people import Numbers, People
from linkage_unit.matching.threads import spans, unlocked_property
from protocol.terms import Terms

Floats = NDArray[np.float64]

# "By trial" means on the public and generated tasks of docs/quality.md. Each lies on a wide plateau.
_CONFLICT = 0.6  # what a share of the record costs if it differs, where it earns 1 if it agrees. By trial
_COMMONNESS = 0.5  # the part of the two records' mean commonness that is taken off their score. By trial
# A score may exceed its Dice coefficient only by so much, since the search must reach that far below the threshold.
# Complete files need little, and each tenth of their values that is missing adds 0.05. By trial
_LEAST_GAIN, _MOST_GAIN, _GAIN_FOR_BLANKS = 0.025, 0.1, 0.5
_RANKS = slice(1, 6)  # the neighbours that show a record's commonness. The nearest may be its partner
_NEIGHBOURS = 12  # so that those ranks are left when a partner's other records have been passed over
_SAME_PERSON = 0.8  # a neighbour with this Dice coefficient is likelier the partner again than a namesake
_FREE_PAIRS = 500_000_000  # of a record and one of the reference sample, which take a fraction of a second in all
_LEAST_REFERENCE = 1024  # a sample of this size gives four fifths of the gain of the whole file. By trial
_USUAL_SAMPLE = 1000  # records, whose median commonness is then known to about 0.002
_COMPLETE = 0.9  # without a calibration, this quantile of the set bits stands for a complete record
_SAME_BLANKS = 0.5  # how far two records' blanks are taken to be in the same fields, between independent and nested
_AT_ONCE = 2**18  # records, whose filters take 32 MB


@dataclass(frozen=True)
class Comparison:
    """Pairs of filters, as the bits that each sets and the bits that both do."""

    left: Counts
    right: Counts
    common: Counts

    @classmethod
    def of(cls, left: Words, left_rows: Numbers, right: Words, right_rows: Numbers) -> Self:
        """Compare `left[left_rows[i]]` with `right[right_rows[i]]`, for each i."""
        counts = np.empty((3, len(left_rows)), np.int32)
        count_pairs(frozen(left), left_rows.astype(np.uint32), frozen(right), right_rows.astype(np.uint32), counts)
        return cls(*counts)

    @property
    def dice(self) -> Floats:
        """Each pair's Dice coefficient, which is 0 for two empty filters."""
        return np.asarray(2 * self.common / np.maximum(self.left + self.right, 1))


@dataclass(frozen=True)
class Scale:
    """Reads set bits as shares of a complete record, which sets `complete_bits` of the `filter_bits`."""

    filter_bits: int
    complete_bits: int

    @classmethod
    def of(cls, terms: Terms, left: People, right: People) -> Self:
        """From the terms or, if they have no calibration, from the fuller filters of the two files."""
        if terms.calibration:
            return cls(terms.filter_bits, terms.calibration.complete_bits)
        sizes = np.concatenate([[1], _sampled_sizes(left, right)])
        return cls(terms.filter_bits, max(1, int(np.quantile(sizes, _COMPLETE))))

    def share(self, set_bits: Counts) -> Floats:
        """How much of a complete record it takes to set so many bits: n draws set m(1 - e^(-n/m)) of m bits."""
        return np.asarray(self._draws(set_bits) / self._draws(np.int32(self.complete_bits)))

    def weigh(self, pairs: Comparison) -> tuple[Floats, Floats]:
        """The share of a complete record in which each pair agrees, and the share that both have but that differs.

        The union of two filters shows how much they hold between them, so chance collisions drop out. Which values
        are missing cannot be seen, and a field that is often blank is blank in both, so a middle course is taken.
        """
        ours, theirs = self.share(pairs.left), self.share(pairs.right)
        agreement = ours + theirs - self.share(pairs.left + pairs.right - pairs.common)
        nested = np.minimum(ours, theirs)
        independent = np.minimum(nested, np.minimum(ours, 1) * np.minimum(theirs, 1))
        in_both = independent + _SAME_BLANKS * (nested - independent)
        return agreement, np.maximum(in_both - agreement, 0)

    def dice(self, agreement: Floats | float) -> Floats:
        """The Dice coefficient of two complete records that agree in this share, and differ in the rest."""
        union = -self.filter_bits * np.expm1(-(2 - agreement) * self._draws(np.int32(self.complete_bits)))
        return np.asarray(2 - union / self.complete_bits)

    def _draws(self, set_bits: Counts | np.int32) -> Floats:
        return np.asarray(-np.log1p(-np.minimum(set_bits, self.filter_bits - 0.5) / self.filter_bits))


class Commonness:
    """How much closer each filter of one file is to the people of the other than is usual. It is found on demand."""

    def __init__(self, own: People, other: People, threads: int) -> None:
        self._own, self._other, self._threads = own, other, threads
        self._known = np.full(len(own.words), np.nan, np.float32)

    def __call__(self, rows: Numbers) -> Floats:
        is_wanted = np.zeros(len(self._known), np.bool_)
        is_wanted[rows] = True
        unknown = np.flatnonzero(is_wanted & np.isnan(self._known))
        for part in spans(len(unknown), _AT_ONCE):
            self._known[unknown[part]] = self._nearness(take(self._own.words, unknown[part])) - self._usual
        return self._known[rows].astype(np.float64)

    @unlocked_property
    def _reference(self) -> Neighbours:
        distinct = self._other.starts[self._other.equals.firsts]
        size = min(len(distinct), max(_LEAST_REFERENCE, _FREE_PAIRS // len(self._own.words)))
        rows = np.random.default_rng(8).choice(distinct, size, replace=False)
        return Neighbours(take(self._other.words, rows), self._threads)

    @unlocked_property
    def _usual(self) -> float:
        return float(np.median(self._nearness(sample(self._own.words, _USUAL_SAMPLE, seed=9))))

    def _nearness(self, words: Words) -> Floats:
        dice = self._reference.nearest(words, _RANKS.stop)[1]
        nearness: Floats = dice[:, _RANKS].mean(axis=1)
        repeated = np.flatnonzero(dice[:, 1] >= _SAME_PERSON)
        dice = self._reference.nearest(take(words, repeated), _NEIGHBOURS)[1]
        passed_over = np.clip(np.count_nonzero(dice >= _SAME_PERSON, axis=1) - 1, 0, _NEIGHBOURS - _RANKS.stop)
        ranks = passed_over[:, None] + np.arange(_NEIGHBOURS)[_RANKS]
        nearness[repeated] = np.take_along_axis(dice, ranks, axis=1).mean(axis=1)
        return nearness


class Scorer:
    """Scores pairs of filters from two files: by the Dice coefficient or, if `adjusted`, by that and the evidence.

    No score exceeds its pair's Dice coefficient by more than `most_gain`.
    """

    def __init__(self, left: People, right: People, terms: Terms, threads: int) -> None:
        self.scale = Scale.of(terms, left, right)
        self.adjusted = terms.threshold == "auto" and terms.calibration is not None
        self.most_gain = 0.0
        if self.adjusted:
            missing = max(0, 1 - float(self.scale.share(_sampled_sizes(left, right)).mean()))
            self.most_gain = round(min(_LEAST_GAIN + _GAIN_FOR_BLANKS * missing, _MOST_GAIN), 3)
        self._commonness = {id(own): Commonness(own, other, threads) for own, other in ((left, right), (right, left))}

    def __call__(self, one: People, rows: Numbers, other: People, other_rows: Numbers) -> Floats:
        """The score of each pair of rows. `one` and `other` are the two files in any order, or one of them twice.

        Two complete records of usual commonness score their Dice coefficient.
        """
        pairs = Comparison.of(one.words, rows, other.words, other_rows)
        if not self.adjusted:
            return pairs.dice
        agreement, conflict = self.scale.weigh(pairs)
        as_if_complete = (agreement + _CONFLICT * (1 - conflict)) / (1 + _CONFLICT)
        commonness = (self._commonness[id(one)](rows) + self._commonness[id(other)](other_rows)) / 2
        scores = self.scale.dice(as_if_complete) - _COMMONNESS * commonness
        return np.clip(scores, 0, np.minimum(pairs.dice + self.most_gain, 1))


def _sampled_sizes(left: People, right: People) -> Counts:
    """The set bits of some filters of each file."""
    return np.concatenate([popcounts(sample(side.words, _USUAL_SAMPLE, seed=7)) for side in (left, right)])
