"""The scores of sampled people with their nearest neighbours, in the other file and in their own."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.evidence import Scorer
from linkage_unit.matching.kernels.bits import take
from linkage_unit.matching.people import Numbers, People, best_of_each
from linkage_unit.matching.threshold.index import PeopleIndex
from linkage_unit.matching.threshold.non_matches import TOP, Levels, to_levels
from linkage_unit.matching.threshold.repeats import Repeats

NEIGHBOURS = 16  # kept for each sampled person
_ADJUSTED = (
    8  # of its filters' neighbours get their adjusted scores; the others are too far down to bear on a threshold
)


def sample_people(side: Repeats, count: int, seed: int) -> Numbers:
    """Up to `count` people who do not repeat one another, in random order."""
    return side.distinct[np.random.default_rng(seed).choice(len(side.distinct), min(count, len(side.distinct)), False)]


class Nearest(NamedTuple):
    """For each sampled person, a row of neighbours and a row of their levels. Both end in zeros if they are few."""

    people: Numbers
    levels: Levels


class Neighbourhood:
    """One file's people, each group of repeats once, among whom others can be looked up."""

    def __init__(self, side: Repeats, index: PeopleIndex, scorer: Scorer) -> None:
        self._people, self._scorer = side.people, scorer
        self._nearest = index.among(side.people.variants(side.distinct)[0])

    def reach(self, file: People, sampled: Numbers, level: int) -> NDArray[np.bool_]:
        """Which of the sampled people of the other file have a neighbour here at this level or above."""
        above = max(0, (level - 1) / TOP - self._scorer.most_gain)
        return self.nearest(file, sampled, above).levels[:, 0] >= level

    def nearest(self, file: People, sampled: Numbers, above: float = 0) -> Nearest:
        """For each sampled person of `file`, its nearest people here with a Dice coefficient `above` that, best first.

        Two people score what their best pair of variants does. A person who finds itself is at the top level.
        """
        rows, places = file.variants(sampled)
        nearest, scores = self._nearest(take(file.words, rows), NEIGHBOURS, above)
        is_found = scores > 0
        if self._scorer.adjusted:
            adjusted = self._scorer(file, rows.repeat(_ADJUSTED), self._people, nearest[:, :_ADJUSTED].ravel())
            scores[:, :_ADJUSTED] = adjusted.reshape(-1, _ADJUSTED)
            scores[:, _ADJUSTED:] = np.minimum(scores[:, _ADJUSTED:], scores[:, :_ADJUSTED].min(axis=1, keepdims=True))
        found, places = self._people.owners[nearest], np.broadcast_to(places[:, None], nearest.shape)
        if file is self._people:
            scores[found == sampled[places]] = 1
        found, places, levels = found[is_found], places[is_found], to_levels(scores[is_found])

        best = best_of_each(places << 32 | found, levels)
        best = best[np.lexsort((TOP - levels[best], places[best]))]
        ranks = np.arange(len(best)) - np.searchsorted(places[best], places[best])
        best, ranks = best[ranks < NEIGHBOURS], ranks[ranks < NEIGHBOURS]
        tables = np.zeros((2, len(sampled), NEIGHBOURS), np.intp)
        tables[:, places[best], ranks] = found[best], levels[best]
        return Nearest(*tables)
