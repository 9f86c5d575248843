"""Duplicates within a file of filters, which must count once when the threshold is chosen.

An owner who names no person column sends a record for each admission. A person's other records would be taken for
close non-matches, and enough of them would hide the real ones. So equal records make one group, and so do large numbers
of nearly equal ones. Without the latter, a few people with a thousand rows each bring F1 from 0.95 down to 0.41.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.non_matches import TOP, span_of
from linkage_unit.matching.people import Numbers, People
from linkage_unit.search.kernels.bits import Rows, Words, take
from linkage_unit.search.neighbours import Neighbours, Scores
from linkage_unit.search.threads import unlocked_property

# Scores here are on the scale of `closeness`: 0 for two random filters, and 1 for equal ones. All were found by trial.
_MANY = 6  # a record with so many `_CLOSE` neighbours starts a group; fewer are discounted as `NonMatches` explains
_CLOSE = 0.8
_SAME_GROUP = 0.6  # two such records that are this close are in one group
# Any record joins its nearest group from 0.42, if that is 0.12 nearer than the next. Without this, F1 falls by 0.0006
# with 16 rows a person in encoding 1.
_STRAGGLER, _CLEAR_OF_OTHERS = 0.42, 0.12
_FIRST_SAMPLE = 512  # records, which show groups that hold 1% of a file
_FEW = 0.01  # the search for groups ends when less than this share of a sample is in one
_MOST_PAIRS = 2e11  # or when it has compared so many, which takes about a minute

_MOST = 0.9  # of the filters. For fewer, an index of their own saves more than it costs


@dataclass(frozen=True)
class PeopleIndex:
    """One index of a file's filters, for all the searches for neighbours that go into choosing a threshold.

    It is built when it is first searched, and takes as much memory as the filters.
    """

    people: People
    threads: int

    def among(self, rows: Numbers) -> Callable[[Words, int, float], tuple[Rows, Scores]]:
        """`Neighbours.nearest` among these rows, which are in order."""
        if len(rows) >= _MOST * len(self.people.words):
            return self._of_all.among(rows).nearest
        own = Neighbours(self.people.words_of(rows), self.threads)

        def nearest(queries: Words, k: int, above: float) -> tuple[Rows, Scores]:
            places, scores = own.nearest(queries, k, above)
            return rows[places].astype(places.dtype), scores

        return nearest

    @unlocked_property
    def _of_all(self) -> Neighbours:
        return Neighbours(self.people.words, self.threads)


@dataclass(frozen=True)
class Duplicates:
    """One file's people, in groups of equal or nearly equal records. `leaders[p]` stands for p's group."""

    people: People
    leaders: Rows

    @classmethod
    def among(cls, index: PeopleIndex) -> Self:
        """Find the groups. The same filters always give the same ones."""
        people = index.people
        firsts, span = people.equals.first_of_each, span_of(people.words) / TOP
        return cls(people, _near_leaders(index, np.bincount(firsts, minlength=len(people)), span)[firsts])

    @unlocked_property
    def sizes(self) -> NDArray[np.intp]:
        """At each leader the size of its group, and elsewhere 0."""
        return np.bincount(self.leaders, minlength=len(self.leaders))

    @unlocked_property
    def distinct(self) -> NDArray[np.intp]:
        """The leaders, in order."""
        return np.flatnonzero(self.sizes)

    @property
    def duplicated_share(self) -> float:
        """The share of the groups that have more than one record."""
        return float(np.count_nonzero(self.sizes > 1) / max(1, len(self.distinct)))


def _near_leaders(index: PeopleIndex, copies: NDArray[np.intp], span: float) -> Rows:
    """The leader of each person's group. Groups are sought in samples, so a file with none costs little."""
    people, threads, close = index.people, index.threads, 1 - (1 - _CLOSE) * span
    leaders, free = np.arange(len(people), dtype=np.uint32), np.flatnonzero(copies)
    rng, size, compared = np.random.default_rng(10), _FIRST_SAMPLE, 0
    while len(free) > _MANY and compared < _MOST_PAIRS:
        firsts = people.starts[free]
        sampled = rng.choice(len(free), min(size, len(free)), replace=False)
        rows, dice = index.among(firsts)(take(people.words, firsts[sampled]), _MANY + 1, close - 1e-9)
        has_many = dice[:, _MANY] >= close
        if np.count_nonzero(has_many) <= _FEW * len(sampled):
            break
        # The record with most copies is usually the one without errors.
        words, near = people.words_of(firsts), np.searchsorted(firsts, rows[has_many])
        central = np.unique(near[np.arange(len(near)), copies[free[near]].argmax(axis=1)])
        in_order = central[np.argsort(-copies[free[central]], kind="stable")]
        chosen = _apart(words, in_order.astype(np.uint32), span, threads)
        nearest, dice = Neighbours(take(words, chosen), threads).nearest(words, 2)
        closeness = 1 - (1 - dice) / span
        stands_clear = closeness[:, 0] - closeness[:, 1] >= _CLEAR_OF_OTHERS
        joins = (closeness[:, 0] >= _SAME_GROUP) | ((closeness[:, 0] >= _STRAGGLER) & stands_clear)
        leaders[free[joins]] = free[chosen[nearest[joins, 0]]]
        compared += len(free) * (len(sampled) + len(chosen))
        free, size = free[~joins], 2 * size
    return leaders


def _apart(words: Words, rows: Rows, span: float, threads: int) -> Rows:
    """Those of the rows that have no earlier one in their own group."""
    some = take(words, rows)
    nearest, dice = Neighbours(some, threads).nearest(some, 4 * _MANY)
    is_earlier = nearest < np.arange(len(rows))[:, None]
    return np.asarray(rows[~(is_earlier & (dice >= 1 - (1 - _SAME_GROUP) * span)).any(axis=1)])
