"""Choosing the stages by their price. With the exact search, any choice gives the same links.

A stage pays if the people who leave there save the later stages more than it costs. A sample shows how many leave.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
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

_LEVELS = (0.97, 0.94, 0.91, 0.88, 0.85, 0.82, 0.79)  # the scores at which a stage may end
_MOST_EARLY_STAGES = 3
_PER_RECORD = 150.0  # nanoseconds for which a stage copies, sorts and solves
# A missed best match is a missed link, so the tables are designed for this share of the misses allowed. More tables are
# drawn if they miss half of what is allowed in the sample.
_AIM, _TOLERATED = 0.1, 0.5


@dataclass(frozen=True)
class Stage:
    """Link the matches from `threshold` up, which a search finds from `for_search` up, at about `price` nanoseconds.

    `draw` gives the tables to search by. Without it, the pivot index does the search.
    """

    threshold: Threshold
    for_search: Threshold
    price: float
    draw: Callable[[], Masks] | None = None


class _Way(NamedTuple):
    """One way to search at a threshold: its price for so many left and right records, and its tables."""

    price: Callable[[float, float], float]
    draw: Callable[[], Masks] | None = None


def plan_stages(left: Words, right: Words, matches: BestMatches, choice: Choice, recall: float | None) -> list[Stage]:
    """The cheapest stages, of which the last is at the chosen threshold. Without a `recall` they miss no pair."""

    def by_index(threshold: Threshold) -> _Way:
        a_pair = lowest_price(left, right, choice.search_for(threshold)) / len(left)
        return _Way(lambda lefts, rights: lefts * rights * a_pair)

    def stages_at(thresholds: tuple[Threshold, ...]) -> list[Stage]:
        stages, gone = [], 0.0
        for threshold in thresholds:
            counts = len(left) - gone, len(right) - gone
            way = min(ways[threshold], key=lambda way: way.price(*counts))
            price = way.price(*counts) + _PER_RECORD * sum(counts)
            stages.append(Stage(threshold, choice.search_for(threshold), price, way.draw))
            gone = min(matches.share_from(float(threshold.dice)) * len(right), len(left))
        return stages

    last = choice.threshold
    levels = [Threshold(Measure.DICE, level) for level in _LEVELS if level > last.dice and matches.share_from(level)]
    by_tables = _covers(left, right, choice) if recall is None else _samples(left, right, matches, recall)
    ways = {threshold: by_tables(threshold) for threshold in (*levels, last)}
    ways[last].append(by_index(last))
    levels = [level for level in levels if ways[level]]
    choices = ((*early, last) for count in range(_MOST_EARLY_STAGES + 1) for early in combinations(levels, count))
    best = min(choices, key=lambda thresholds: sum(stage.price for stage in stages_at(thresholds)))
    if recall is None:  # pricing the index takes a while, so it is tried only at the levels that were chosen
        for threshold in best[:-1]:
            ways[threshold].append(by_index(threshold))
    return stages_at(best)


def _covers(left: Words, right: Words, choice: Choice) -> Callable[[Threshold], list[_Way]]:
    covering = Covering(left, right)

    def ways(threshold: Threshold) -> list[_Way]:
        covers = covering.designs(choice.search_for(threshold))
        return [_Way(cover.price, partial(covering.draw, cover)) for cover in covers]

    return ways


def _samples(left: Words, right: Words, matches: BestMatches, recall: float) -> Callable[[Threshold], list[_Way]]:
    sampling = BitSampling(left, right)

    def ways(threshold: Threshold) -> list[_Way]:
        hits = matches.hits[matches.scores >= float(threshold.dice)]
        designs = sampling.designs(hits, matches.sampled, threshold, _AIM * (1 - recall))
        return [_Way(each.price, partial(sampling.draw, each, hits, _TOLERATED * (1 - recall))) for each in designs]

    return ways
