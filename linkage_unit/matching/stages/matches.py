"""The best matches of a sample of people, found exactly. Stages are planned on them, and their recall is checked."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from linkage_unit.matching.evidence import Floats, Scorer
from linkage_unit.matching.indexes.planning import search_rows
from linkage_unit.matching.kernels.bits import Rows
from linkage_unit.matching.kernels.hits import Hits
from linkage_unit.matching.people import Numbers, People, best_of_each, variant_pairs
from linkage_unit.matching.threshold import Choice
from linkage_unit.matching.work import TooManyPairsError, Work

_SAME_SCORE = 1e-4  # more than an adjusted score is rounded by


@dataclass(frozen=True)
class BestMatches:
    """For each of so many `sampled` people of the right file who has a match: its pair of filters, and its score."""

    sampled: int
    hits: Hits
    scores: Floats

    @classmethod
    def of_two_samples(
        cls, left: People, right: People, scorer: Scorer, choice: Choice, count: int, work: Work
    ) -> tuple[Self, Self]:
        """Each has up to `count` people. If they show that a search would pass the limit on pairs, that is raised."""
        people = np.random.default_rng(3).choice(len(right), min(2 * count, len(right)), replace=False)
        searched, _ = left.variants(left.equals.firsts)
        hits = search_rows(left.words_of(searched), right.words, right.variants(people)[0], choice.for_search, work)
        if len(hits) * len(right) / len(people) > work.max_pairs:
            raise TooManyPairsError(work.max_pairs)
        hits["left"] = searched[hits["left"]]
        scores = scorer(left, hits["left"], right, hits["right"])
        best = best_of_each(right.owners[hits["right"]], scores)
        best = best[scores[best] >= float(choice.threshold.dice)]
        is_first = np.isin(right.owners[hits["right"][best]], people[::2])
        first, second = best[is_first], best[~is_first]
        return cls(len(people[::2]), hits[first], scores[first]), cls(len(people[1::2]), hits[second], scores[second])

    def share_from(self, score: float) -> float:
        """The share of the sampled people whose best match reaches this score."""
        return np.count_nonzero(self.scores >= score) / self.sampled

    def recall(self, left: People, right: People, scorer: Scorer, links: tuple[Rows, Rows]) -> float | None:
        """The share of these matches that the search did not miss, if there are any.

        The greedy rule links a match unless one of its two people has a link that is as good.
        """
        if not len(self.hits):
            return None
        linked_at = []
        for side, file, linked in (("left", left, links[0]), ("right", right, links[1])):
            people, scores = file.owners[self.hits[side]], np.zeros(len(file))
            theirs = np.flatnonzero(np.isin(linked, people))
            scores[linked[theirs]] = _scores(left, links[0][theirs], right, links[1][theirs], scorer)
            linked_at.append(scores[people])
        return float(np.mean(np.maximum(*linked_at) >= self.scores - _SAME_SCORE))


def _scores(left: People, lefts: Numbers, right: People, rights: Numbers, scorer: Scorer) -> Floats:
    scores = np.zeros(len(lefts))
    for places, ours, theirs in variant_pairs(left, lefts, right, rights):
        np.maximum.at(scores, places, scorer(left, ours, right, theirs))
    return scores
