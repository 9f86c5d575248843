"""Records that repeat one another within a file, which must count once when the threshold is chosen.

An owner who names no person column sends a record for each admission. A person's other records would be taken for
close non-matches, and enough of them would hide the real ones.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.indexes.neighbours import Neighbours
from linkage_unit.matching.kernels.bits import Rows, Words, take
from linkage_unit.matching.people import People
from linkage_unit.matching.threads import unlocked_property
from linkage_unit.matching.threshold.index import PeopleIndex
from linkage_unit.matching.threshold.non_matches import TOP, span_of

# Scores here are on the scale of `closeness`: 0 for two random filters, and 1 for equal ones. All were found by trial.
_CROWD = 6  # a record with so many close neighbours is in a crowd; fewer are discounted as `NonMatches` explains
_CLOSE = 0.8
_SAME_CROWD = 0.6  # two such records that are this close are in one crowd
_STRAGGLER = 0.42  # any record joins its nearest crowd from here,
_CLEAR_OF_OTHERS = 0.12  # if that is so much nearer than the next
_FIRST_SAMPLE = 512  # records, which show crowds that hold 1% of a file
_FEW = 0.01  # the search for crowds ends when less than this share of a sample is in one
_MOST_PAIRS = 2e11  # or when it has compared so many, which takes about a minute


@dataclass(frozen=True)
class Repeats:
    """One file's people, in groups that are equal or that crowd together. `leaders[p]` stands for p's group."""

    people: People
    leaders: Rows

    @classmethod
    def among(cls, index: PeopleIndex) -> Self:
        """Find the groups. The same filters always give the same ones."""
        people = index.people
        firsts, span = people.equals.first_of_each, span_of(people.words) / TOP
        return cls(people, _crowd_leaders(index, np.bincount(firsts, minlength=len(people)), span)[firsts])

    @unlocked_property
    def sizes(self) -> NDArray[np.intp]:
        """At each leader the size of its group, and elsewhere 0."""
        return np.bincount(self.leaders, minlength=len(self.leaders))

    @unlocked_property
    def distinct(self) -> NDArray[np.intp]:
        """The leaders, in order."""
        return np.flatnonzero(self.sizes)

    @property
    def repeated_share(self) -> float:
        """The share of the groups that have more than one record."""
        return float(np.count_nonzero(self.sizes > 1) / max(1, len(self.distinct)))


def _crowd_leaders(index: PeopleIndex, copies: NDArray[np.intp], span: float) -> Rows:
    """Each person's crowd, by its leader. They are sought in samples, so a file with none costs little."""
    people, threads, close = index.people, index.threads, 1 - (1 - _CLOSE) * span
    leaders, free = np.arange(len(people), dtype=np.uint32), np.flatnonzero(copies)
    rng, size, compared = np.random.default_rng(10), _FIRST_SAMPLE, 0
    while len(free) > _CROWD and compared < _MOST_PAIRS:
        firsts = people.starts[free]
        sampled = rng.choice(len(free), min(size, len(free)), replace=False)
        rows, dice = index.among(firsts)(take(people.words, firsts[sampled]), _CROWD + 1, close - 1e-9)
        is_crowded = dice[:, _CROWD] >= close
        if np.count_nonzero(is_crowded) <= _FEW * len(sampled):
            break
        # The record with most copies is usually the one without errors.
        words, near = people.words_of(firsts), np.searchsorted(firsts, rows[is_crowded])
        central = np.unique(near[np.arange(len(near)), copies[free[near]].argmax(axis=1)])
        in_order = central[np.argsort(-copies[free[central]], kind="stable")]
        chosen = _apart(words, in_order.astype(np.uint32), span, threads)
        nearest, dice = Neighbours(take(words, chosen), threads).nearest(words, 2)
        closeness = 1 - (1 - dice) / span
        stands_clear = closeness[:, 0] - closeness[:, 1] >= _CLEAR_OF_OTHERS
        joins = (closeness[:, 0] >= _SAME_CROWD) | ((closeness[:, 0] >= _STRAGGLER) & stands_clear)
        leaders[free[joins]] = free[chosen[nearest[joins, 0]]]
        compared += len(free) * (len(sampled) + len(chosen))
        free, size = free[~joins], 2 * size
    return leaders


def _apart(words: Words, rows: Rows, span: float, threads: int) -> Rows:
    """Those of the rows that have no earlier one in their own crowd."""
    some = take(words, rows)
    nearest, dice = Neighbours(some, threads).nearest(some, 4 * _CROWD)
    is_earlier = nearest < np.arange(len(rows))[:, None]
    return np.asarray(rows[~(is_earlier & (dice >= 1 - (1 - _SAME_CROWD) * span)).any(axis=1)])
