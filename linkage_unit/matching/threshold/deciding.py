"""The threshold that a project's terms call for, and the pairs that reach it."""

import json
from dataclasses import asdict, dataclass
from typing import Literal

import numpy as np

from linkage_unit.matching.kernels.bits import Packed, Words, to_words
from linkage_unit.matching.pairs import ScoredPairs
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.threshold.estimation import Estimate, estimate_threshold
from linkage_unit.matching.work import Work
from protocol.terms import Measure, Terms


@dataclass(frozen=True)
class Choice:
    """A linkage's threshold, in the measure of its terms. `estimate` is what it came from, unless the terms fix it."""

    threshold: Threshold
    estimate: Estimate | None = None

    @property
    def basis(self) -> Literal["terms", "estimated", "cautious"]:
        """Where the threshold came from, as `Outcome.basis` tells the owners."""
        if self.estimate is None:
            return "terms"
        return "cautious" if self.estimate.false_links is None else "estimated"

    def false_link_share(self, links: int) -> float | None:
        """The share of that many links that is expected to be false, if there is an estimate."""
        return self.estimate.false_link_share(links) if self.estimate else None


def choose_threshold(left: Words, right: Packed, terms: Terms, work: Work) -> Choice:
    """The threshold in the terms or, if they say `auto`, one estimated from samples and kept as a checkpoint."""
    if terms.threshold != "auto":
        return Choice(Threshold(terms.measure, terms.threshold))

    def as_json() -> Packed:
        floor = float(Threshold(terms.measure, terms.floor).dice)
        estimate = estimate_threshold(left, to_words(right), floor, work.threads, terms.pairs)
        return np.frombuffer(json.dumps(asdict(estimate)).encode(), np.uint8)

    estimate = Estimate(**json.loads(work.once("estimate", as_json).tobytes()))
    dice = estimate.dice
    # Jaccard is Dice / (2 - Dice). It is rounded down, so that it keeps a pair that is exactly at the Dice threshold.
    value = dice if terms.measure is Measure.DICE else int(10_000 * dice / (2 - dice)) / 10_000
    return Choice(Threshold(terms.measure, max(value, terms.floor)), estimate)


def decide(pairs: ScoredPairs, threshold: Threshold) -> ScoredPairs:
    """The matches: the pairs at or above the threshold, by the same exact arithmetic as the search.

    Pairs that were searched at this very threshold, as `link`'s are, are not read again.
    """
    if threshold.dice <= pairs.threshold.dice:
        return pairs
    hits = pairs.hits
    needed = threshold.needed(int(hits["total"].max(initial=0)) // 2 + 1)
    return ScoredPairs(hits[hits["common"] >= needed[hits["total"]]], threshold)
