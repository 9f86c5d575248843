"""The threshold that a project's terms call for, and the pairs that reach it."""

import json
from dataclasses import asdict
from typing import Literal

import numpy as np

from linkage_unit.matching.estimation import Estimate, estimate_threshold
from linkage_unit.matching.non_matches import PeopleIndex, Repeats
from linkage_unit.matching.people import People
from linkage_unit.matching.scoring import Scorer
from linkage_unit.search.kernels.bits import Packed
from linkage_unit.search.pairs import ScoredPairs
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.threads import unlocked_property
from linkage_unit.search.work import Work
from protocol.terms import Measure, Terms


class Choice:
    """The threshold in the terms or, if they say `auto`, that of an `estimate`, which is kept as a checkpoint."""

    def __init__(self, left: People, right: People, scorer: Scorer, terms: Terms, work: Work) -> None:
        self._sides, self._scorer, self._terms, self._threads = (left, right), scorer, terms, work.threads

        def as_json() -> Packed:
            indexes = [PeopleIndex(side, work.threads) for side in self._sides]
            self.repeats = Repeats.among(indexes[0]), Repeats.among(indexes[1])
            estimate = estimate_threshold(self.repeats, indexes, scorer, terms)
            return np.frombuffer(json.dumps(asdict(estimate)).encode(), np.uint8)

        self.estimate = None
        if terms.threshold == "auto":
            self.estimate = Estimate(**json.loads(work.once("estimate", as_json).tobytes()))

    @unlocked_property
    def repeats(self) -> tuple[Repeats, Repeats]:
        """The records of each file that repeat one another."""
        left, right = (Repeats.among(PeopleIndex(side, self._threads)) for side in self._sides)
        return left, right

    @property
    def threshold(self) -> Threshold:
        """The least score of a match, in the measure of the terms."""
        if self.estimate is None:
            return Threshold(self._terms.measure, float(self._terms.threshold))
        return self._in_terms(self.estimate.dice)

    @property
    def for_search(self) -> Threshold:
        """The least similarity that a match can have. An adjusted score may exceed it, but never the floor."""
        if self.estimate is None:
            return self.threshold
        return self._in_terms(self.estimate.dice - self._scorer.most_gain)

    def search_for(self, threshold: Threshold) -> Threshold:
        """As `for_search`, for the chosen threshold or for a higher one in thousandths of Dice."""
        if threshold == self.threshold:
            return self.for_search
        lowered = Threshold(Measure.DICE, round(threshold.value - self._scorer.most_gain, 3))
        return max(lowered, self.for_search, key=lambda each: each.dice)

    @property
    def basis(self) -> Literal["terms", "estimated", "cautious"]:
        """Where the threshold came from, as `Outcome.basis` tells the owners."""
        if self.estimate is None:
            return "terms"
        return "cautious" if self.estimate.false_links is None else "estimated"

    def _in_terms(self, dice: float) -> Threshold:
        terms, dice = self._terms, round(dice, 3)
        # Jaccard is Dice / (2 - Dice). It is rounded down, so that it keeps a pair that is exactly at the threshold.
        value = dice if terms.measure is Measure.DICE else int(10_000 * dice / (2 - dice)) / 10_000
        return Threshold(terms.measure, max(value, terms.floor))


def decide(pairs: ScoredPairs, threshold: Threshold) -> ScoredPairs:
    """The matches: the pairs at or above the threshold, by the same exact arithmetic as the search.

    Pairs that are known to reach it are not read again.
    """
    if pairs.threshold and threshold.dice <= pairs.threshold.dice:
        return pairs
    hits = pairs.hits
    needed = threshold.needed(int(hits["total"].max(initial=0)) // 2 + 1)
    return ScoredPairs(hits[hits["common"] >= needed[hits["total"]]], threshold)
