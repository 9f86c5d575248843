"""Samples of people, and their scores with their nearest neighbours, in the other file and in their own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.duplicates import Duplicates, PeopleIndex
from linkage_unit.matching.non_matches import TOP, Levels, to_levels
from linkage_unit.matching.people import Numbers, People, best_of_each
from linkage_unit.matching.scoring import Scorer
from linkage_unit.search.kernels.bits import take

NEIGHBOURS = 16  # kept for each sampled person
_ADJUSTED = 8  # of a filter's neighbours get adjusted scores; the others are too far down to bear on a threshold

# The sizes of the samples, which trade the estimate's precision against its share of the job's time.
_FREE_PAIRS = 1_000_000_000  # of a sampled record and another, which take a fraction of a second in all
_SAMPLED_SHARE = 0.2  # of the smaller file; at twice the search's cost a pair, it adds about a half
_USUAL_SAMPLE = 4000  # of which 1,600 are queries, so that an overlap of 1% still shows 16 partners
_LARGEST_SAMPLE = 40_000  # so that the cost grows only with the larger file, and not with the product of the two
# False links count in proportion to the true ones, so the more the files overlap, the less exactly they need be known.
_AMPLE_SAMPLE, _AMPLE_OVERLAP = 8000, 0.25  # at a million a side, a larger sample moves F1 by less than 0.0003
GLANCE = 256  # queries that show the overlap


def sample_sizes(small: int, large: int, overlap: Callable[[], float]) -> tuple[int, int]:
    """Queries, and decoys from each file. Their neighbours cost about twice as much a pair as the search.

    `overlap` gives the share of the smaller file that has a close partner, and is called only if that can save time.
    """
    free = _FREE_PAIRS // max(1, large)
    records = min(max(int(_SAMPLED_SHARE * small), min(_USUAL_SAMPLE, 200 + 4 * small), free), _LARGEST_SAMPLE)
    if records > (enough := max(free, _AMPLE_SAMPLE)):
        records = min(records, max(enough, int(_AMPLE_SAMPLE * _AMPLE_OVERLAP / max(overlap(), 1 / GLANCE))))
    queries = min(small, records * 2 // 5)
    return queries, (records - queries) * large // max(1, small + large)


def sample_people(side: Duplicates, count: int, seed: int) -> Numbers:
    """Up to `count` people of whom no two are duplicates, in random order."""
    return side.distinct[np.random.default_rng(seed).choice(len(side.distinct), min(count, len(side.distinct)), False)]


class Nearest(NamedTuple):
    """For each sampled person, a row of neighbours and a row of their levels. Both end in zeros if they are few."""

    people: Numbers
    levels: Levels


class Neighbourhood:
    """One file's people, each group of duplicates once, among whom others can be looked up."""

    def __init__(self, side: Duplicates, index: PeopleIndex, scorer: Scorer) -> None:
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
