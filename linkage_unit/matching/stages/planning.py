"""Choosing the stages by their price. With the exact search, any choice gives the same links.

A stage pays if the people who leave there save the later stages more than it costs. A sample shows how many leave.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from operator import itemgetter
from typing import NamedTuple

from linkage_unit.matching.indexes.planning import lowest_price
from linkage_unit.matching.kernels.bits import Words
from linkage_unit.matching.lsh.buckets import Masks
from linkage_unit.matching.lsh.covering import Covering
from linkage_unit.matching.lsh.sampling import BitSampling
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.stages.matches import BestMatches
from linkage_unit.matching.threshold import Choice
from protocol.terms import Measure

_LEVELS = [Threshold(Measure.DICE, score) for score in (0.97, 0.94, 0.91, 0.88, 0.85, 0.82, 0.79)]  # where stages end
_MOST_EARLY_STAGES = 4
_PER_RECORD = 150.0  # nanoseconds for which a stage copies, sorts and solves
# A missed best match is a missed link, so the tables are designed for this share of the misses allowed. More tables are
# drawn if they miss half of what is allowed in the sample.
_AIM, _TOLERATED = 0.1, 0.5
_UNSUGGESTED = 0.05  # of a stage's matches may be missed by tables that only suggest, since a later stage finds those
_WORTH_SUGGESTING = 5e9  # nanoseconds for a search without stages. Below that, pricing each level eats the gain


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
