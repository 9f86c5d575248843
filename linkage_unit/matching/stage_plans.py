"""Choosing the stages by their price. With the exact search, any choice gives the same links.

A stage pays if the people who leave there save the later stages more than it costs. A sample shows how many leave.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np

from linkage_unit.matching.people import Numbers, People, best_of_each, variant_pairs
from linkage_unit.matching.scoring import Floats, Scorer
from linkage_unit.matching.threshold import Choice
from linkage_unit.search.buckets import Masks
from linkage_unit.search.covering import Covering
from linkage_unit.search.exact import lowest_price, search_rows
from linkage_unit.search.kernels.bits import Hits, Rows, Words
from linkage_unit.search.lsh import BitSampling
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import TooManyPairsError, Work
from protocol.terms import Measure

_LEVELS = [Threshold(Measure.DICE, score) for score in (0.97, 0.94, 0.91, 0.88, 0.85, 0.82, 0.79)]  # where stages end
_MOST_EARLY_STAGES = 4
_PER_RECORD = 150.0  # nanoseconds for which a stage copies, sorts and solves
# A missed best match is a missed link, so the tables are designed for this share of the misses allowed. More tables are
# drawn if they miss half of what is allowed in the sample.
_AIM, _TOLERATED = 0.1, 0.5
_UNSUGGESTED = 0.05  # of a stage's matches may be missed by tables that only suggest, since a later stage finds those
_WORTH_SUGGESTING = 5e9  # nanoseconds for a search without stages. Below that, pricing each level eats the gain
_SAME_SCORE = 1e-4  # more than an adjusted score is rounded by


@dataclass(frozen=True)
class BestMatches:
    """For each of so many `sampled` people of the right file who has a match: its pair of filters, and its score.

    They are found exactly. Stages are planned on one sample, and their recall is checked on another.
    """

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


@dataclass(frozen=True)
class Stage:
    """Link the matches from `threshold` up, which a search finds from `for_search` up, at about `price` nanoseconds.

    `draw` gives the tables to search by. Without it, the pivot index does the search. If the stage only `suggests`
    links by its tables, the pivot index looks for their rivals.
    """

    threshold: Threshold
    for_search: Threshold
    price: float
    draw: Callable[[], Masks] | None = None
    suggests: bool = False


class _Way(NamedTuple):
    """One way to search at a threshold: its price for so many left and right records, and its tables.

    If those only suggest links, the search for their rivals costs `a_rival` for each pair that it covers.
    """

    price: Callable[[float, float], float]
    draw: Callable[[], Masks] | None = None
    a_rival: float | None = None

    def in_all(self, lefts: float, rights: float, leaving: float) -> float:
        """The price of a stage at which so many of those records are linked."""
        rivals = leaving * (lefts + rights - leaving)
        return self.price(lefts, rights) + (self.a_rival or 0) * rivals + _PER_RECORD * (lefts + rights)


def plan_stages(left: Words, right: Words, matches: BestMatches, choice: Choice, recall: float | None) -> list[Stage]:
    """The cheapest stages, of which the last is at the chosen threshold. Without a `recall` they miss no pair."""

    @cache
    def a_pair(threshold: Threshold) -> float:
        return lowest_price(left, right, choice.search_for(threshold)) / len(left)

    def by_index(threshold: Threshold) -> _Way:
        return _Way(lambda lefts, rights: lefts * rights * a_pair(threshold))

    def stages_at(thresholds: tuple[Threshold, ...]) -> list[Stage]:
        stages, gone = [], 0.0
        for threshold in thresholds:
            after = min(matches.share_from(float(threshold.dice)) * len(right), len(left))
            counts = len(left) - gone, len(right) - gone, after - gone
            price, way = min(((way.in_all(*counts), way) for way in ways[threshold]), key=itemgetter(0))
            stages.append(Stage(threshold, choice.search_for(threshold), price, way.draw, way.a_rival is not None))
            gone = after
        return stages

    last = choice.threshold
    # Strictly above the last, in exact arithmetic: an early stage may leave links to a later one, and the last may not.
    levels = [level for level in _LEVELS if level.dice > last.dice and matches.share_from(level.value)]
    if recall is None:
        by_tables = _covers(left, right, choice)
    else:
        by_tables = _samples(left, right, matches, _AIM * (1 - recall), _TOLERATED * (1 - recall))
    ways = {threshold: by_tables(threshold) for threshold in (*levels, last)}
    ways[last].append(by_index(last))
    if recall is None and a_pair(last) * len(left) * len(right) >= _WORTH_SUGGESTING:
        suggesting = _samples(left, right, matches, _UNSUGGESTED, tolerated=1)
        for level in levels:
            ways[level] += [way._replace(a_rival=a_pair(level)) for way in suggesting(level)]
    levels = [level for level in levels if ways[level]]
    choices = ((*early, last) for count in range(_MOST_EARLY_STAGES + 1) for early in combinations(levels, count))
    best = min(choices, key=lambda thresholds: sum(stage.price for stage in stages_at(thresholds)))
    if recall is None:  # pricing the index takes a while, so it is tried by itself only at the chosen levels
        for threshold in best[:-1]:
            ways[threshold].append(by_index(threshold))
    return stages_at(best)


def _covers(left: Words, right: Words, choice: Choice) -> Callable[[Threshold], list[_Way]]:
    covering = Covering(left, right)

    def ways(threshold: Threshold) -> list[_Way]:
        covers = covering.designs(choice.search_for(threshold))
        return [_Way(cover.price, partial(covering.draw, cover)) for cover in covers]

    return ways


def _samples(
    left: Words, right: Words, matches: BestMatches, aim: float, tolerated: float
) -> Callable[[Threshold], list[_Way]]:
    sampling = BitSampling(left, right)

    def ways(threshold: Threshold) -> list[_Way]:
        hits = matches.hits[matches.scores >= float(threshold.dice)]
        designs = sampling.designs(hits, matches.sampled, threshold, aim)
        return [_Way(each.price, partial(sampling.draw, each, hits, tolerated)) for each in designs]

    return ways
