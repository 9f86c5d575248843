"""The threshold that a project's terms call for on filters, and the pairs of people that reach a threshold."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace

import numpy as np

from linkage_unit.matching.comparison import Basis
from linkage_unit.matching.duplicates import Duplicates, PeopleIndex
from linkage_unit.matching.estimation import Estimate, estimate_threshold
from linkage_unit.matching.people import Numbers, People
from linkage_unit.matching.scoring import Scorer, score
from linkage_unit.search.candidates import Candidates, Runner, Task, find_candidates
from linkage_unit.search.kernels.bits import Packed, join
from linkage_unit.search.pairs import ScoredPairs
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.threads import unlocked_property
from linkage_unit.search.work import Work
from protocol.terms import Measure, Terms


@dataclass(frozen=True, repr=False)
class Matcher:
    """Finds, scores and decides the pairs of two files, which may be one and the same."""

    left: People
    right: People
    scorer: Scorer
    terms: Terms
    runner: Runner

    def match(
        self,
        threshold: Threshold,
        for_search: Threshold,
        lefts: Numbers,
        rights: Numbers,
        task: Task | None,
        work: Work,
        *,
        swap: bool = False,
    ) -> Candidates:
        """The pairs of these people whose score reaches the `threshold`, among those as similar as `for_search`.

        The left ones are indexed or, with `swap`, the right ones. A caller that has planned the search gives its
        `task`.
        """
        left, right = self.left, self.right
        (ours, _), (theirs, _) = left.variants(lefts), right.variants(rights)
        if not (len(ours) and len(theirs)):
            return Candidates(ScoredPairs(join([]), threshold))
        if task:  # checkpoints hold places among these rows, so they serve only a search of these very rows
            work = work.scope(" ".join(hashlib.sha256(rows).hexdigest() for rows in (ours.data, theirs.data)))
        order = -1 if swap else 1
        indexed, streamed = (left.words_of(ours), right.words_of(theirs))[::order]
        found = find_candidates(indexed, streamed.view(np.uint8), for_search, self.terms, work, self.runner, task)
        hits = found.pairs.hits
        our_places, their_places = (hits["left"], hits["right"])[::order]
        hits["left"], hits["right"] = ours[our_places], theirs[their_places]
        return replace(found, pairs=decide(score(found.pairs, left, right, self.scorer), threshold))


class Choice:
    """The threshold in the terms or, if they say `auto`, that of an `estimate`, which is kept as a checkpoint."""

    def __init__(self, matcher: Matcher, work: Work) -> None:
        self._sides, self._threads = (matcher.left, matcher.right), work.threads
        self._scorer, self._terms = matcher.scorer, matcher.terms

        def as_json() -> Packed:
            indexes = [PeopleIndex(side, work.threads) for side in self._sides]
            self.duplicates = Duplicates.among(indexes[0]), Duplicates.among(indexes[1])
            estimate = estimate_threshold(self.duplicates, indexes, self._scorer, self._terms)
            return np.frombuffer(json.dumps(asdict(estimate)).encode(), np.uint8)

        self.estimate = None
        if self._terms.threshold == "auto":
            self.estimate = Estimate(**json.loads(work.once("estimate", as_json).tobytes()))

    @unlocked_property
    def duplicates(self) -> tuple[Duplicates, Duplicates]:
        """Each file's groups of duplicates."""
        left, right = (Duplicates.among(PeopleIndex(side, self._threads)) for side in self._sides)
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
    def basis(self) -> Basis:
        """Where the threshold came from."""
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
