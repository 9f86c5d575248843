"""The scores of pairs of filters from two files, by `protocol.scores`, and the commonness of their records."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.people import Numbers, People, best_of_each
from linkage_unit.search.kernels.bits import Counts, Words, count_pairs, frozen, popcounts, sample, take
from linkage_unit.search.neighbours import Neighbours
from linkage_unit.search.pairs import ScoredPairs
from linkage_unit.search.threads import spans, unlocked_property
from protocol.scores import COMMONNESS_RANKS, Comparison, Scale
from protocol.terms import Terms

Floats = NDArray[np.float64]

_NEIGHBOURS = 12  # so that the ranks of commonness are left when a partner's other records have been passed over
_SAME_PERSON = 0.8  # a neighbour with this Dice coefficient is likelier the partner again than a namesake
_FREE_PAIRS = 500_000_000  # of a record and one of the reference sample, which take a fraction of a second in all
_LEAST_REFERENCE = 1024  # a sample of this size gives four fifths of the gain of the whole file. By trial
_USUAL_SAMPLE = 1000  # records, whose median commonness is then known to about 0.002
_COMPLETE = 0.9  # without a calibration, this quantile of the set bits stands for a complete record
_AT_ONCE = 2**18  # records, whose filters take 32 MB
_WHOLE = 30_000  # an adjusted score is kept as a fraction of this, which fits a hit and every threshold in thousandths
_PAIRS_AT_ONCE = 2**20  # pairs, whose working takes about 100 MB


def compare(left: Words, left_rows: Numbers, right: Words, right_rows: Numbers) -> Comparison:
    """Compare `left[left_rows[i]]` with `right[right_rows[i]]`, for each i."""
    counts = np.empty((3, len(left_rows)), np.int32)
    count_pairs(frozen(left), left_rows.astype(np.uint32), frozen(right), right_rows.astype(np.uint32), counts)
    return Comparison(*counts)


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
        dice = self._reference.nearest(words, COMMONNESS_RANKS.stop)[1]
        nearness: Floats = dice[:, COMMONNESS_RANKS].mean(axis=1)
        repeated = np.flatnonzero(dice[:, 1] >= _SAME_PERSON)
        dice = self._reference.nearest(take(words, repeated), _NEIGHBOURS)[1]
        passed_over = np.clip(
            np.count_nonzero(dice >= _SAME_PERSON, axis=1) - 1, 0, _NEIGHBOURS - COMMONNESS_RANKS.stop
        )
        ranks = passed_over[:, None] + np.arange(_NEIGHBOURS)[COMMONNESS_RANKS]
        nearness[repeated] = np.take_along_axis(dice, ranks, axis=1).mean(axis=1)
        return nearness


class Scorer:
    """Scores pairs of filters from two files: by the Dice coefficient or, if `adjusted`, by that and the evidence.

    No score exceeds its pair's Dice coefficient by more than `most_gain`.
    """

    def __init__(self, left: People, right: People, terms: Terms, threads: int) -> None:
        self.scale = _scale_of(terms, left, right)
        self.adjusted = terms.threshold == "auto" and terms.calibration is not None
        self.most_gain = self.scale.most_gain(_sampled_sizes(left, right)) if self.adjusted else 0.0
        self._commonness = {id(own): Commonness(own, other, threads) for own, other in ((left, right), (right, left))}

    def __call__(self, one: People, rows: Numbers, other: People, other_rows: Numbers) -> Floats:
        """The score of each pair of rows. `one` and `other` are the two files in any order, or one of them twice.

        Two complete records of usual commonness score their Dice coefficient.
        """
        pairs = compare(one.words, rows, other.words, other_rows)
        if not self.adjusted:
            return pairs.dice
        commonness = (self._commonness[id(one)](rows) + self._commonness[id(other)](other_rows)) / 2
        return self.scale.score(pairs, commonness, self.most_gain)


def _scale_of(terms: Terms, left: People, right: People) -> Scale:
    """From the terms or, if they have no calibration, from the fuller filters of the two files."""
    if terms.calibration:
        return Scale(terms.filter_bits, terms.calibration.complete_bits)
    sizes = np.concatenate([[1], _sampled_sizes(left, right)])
    return Scale(terms.filter_bits, max(1, int(np.quantile(sizes, _COMPLETE))))


def _sampled_sizes(left: People, right: People) -> Counts:
    """The set bits of some filters of each file."""
    return np.concatenate([popcounts(sample(side.words, _USUAL_SAMPLE, seed=7)) for side in (left, right)])


def score(candidates: ScoredPairs, left: People, right: People, scorer: Scorer) -> ScoredPairs:
    """Pairs of people, each with the score of its best pair of variants. The candidates' array is reused."""
    hits = candidates.hits
    if scorer.adjusted:
        for block in (hits[part] for part in spans(len(hits), _PAIRS_AT_ONCE)):
            block["common"] = scorer(left, block["left"], right, block["right"]) * _WHOLE + 1e-6
            block["total"] = 2 * _WHOLE
        candidates = replace(candidates, threshold=None)
    if not (left.have_variants or right.have_variants):
        return candidates
    hits["left"], hits["right"] = left.owners[hits["left"]], right.owners[hits["right"]]
    best = best_of_each(hits["left"].astype(np.uint64) << 32 | hits["right"], candidates.dice)
    return replace(candidates, hits=hits[best])
