"""What non-matches score, learnt from a file's neighbours within itself.

A non-match is a pair of records of two different people. The pairs within a file are non-matches, with the same common
names, households and twins as those across two files, however much the files overlap. Only repeated people spoil that,
so they are taken out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.people import Numbers, People, best_of_each
from linkage_unit.matching.scoring import Scorer
from linkage_unit.search.kernels.bits import Rows, Words, popcounts, sample, take
from linkage_unit.search.neighbours import Neighbours, Scores
from linkage_unit.search.threads import unlocked_property

Floats = NDArray[np.float64]
Levels = NDArray[np.intp]

TOP = 1000  # a level is a Dice coefficient in thousandths, rounded down

# These describe the shape of the scores, and were found by trial on the generated and public tasks of docs/quality.md.
# The first five are on the scale of `closeness`, so that they hold however full the filters are.
_SMOOTHING = 0.02  # the standard deviation of the bell that smooths the counts: about 15 levels for our filters
_NEARLY_EQUAL = 0.85  # hardly any non-matches come this close, and most records of one person do
_SAME_THIN_BELOW = 0.7  # records of one person may be as dense down to here as among the nearly equal,
_SAME_THINNING = 0.1  # and below it their density falls by a factor of e over this distance
_NON_MATCH_THINNING = 0.04  # the same for non-matches going up, where none is seen; most files have a steeper tail
_SAME_MARGIN = 1.5  # a factor on that bound, so that repeats are seldom taken for non-matches
_CHANGED = 0.15  # of the people with equal records are taken to have one that differs too, which counts towards it
_OFTEN_REPEATED = 0.05  # where so many people have equal records, the ones that lack a field or have another address
_PILED_UP = 2.5  # pile up at a few levels, to this many times the bound
_TAIL_FROM = 3.0  # above the level that only this many sampled non-matches reach, the tail is extrapolated


def to_levels(dice: Floats) -> Levels:
    """Dice coefficients as levels: 0.8125 is 812. A rounding error does not push a whole level down."""
    return (dice * TOP + 1e-9).astype(np.intp)


def span_of(words: Words) -> float:
    """The levels between equal filters and random ones, whose Dice coefficient is the share of bits that are set."""
    some = sample(words, 4096, seed=2)
    return TOP * max(0.1, 1 - float(popcounts(some).sum() / max(1, some.size * 64)))


def closeness(span: float) -> Floats:
    """Each level on the scale from two random filters, at 0, to equal ones, at 1."""
    return 1 - (TOP - np.arange(TOP + 1)) / span


def at_or_above(levels: Levels, weights: Floats | None = None) -> Floats:
    """For each level, the count or weight of the items that reach it."""
    return from_top(_at_each(levels, weights))


@dataclass(frozen=True)
class NonMatches:
    """The scores that records reach with other people.

    `levels[i]` are the scores of a sampled record's nearest neighbours, best first, and `chances[i]` the probability
    that each is another person. `span` is the number of levels between random and equal filters.
    """

    levels: Levels
    chances: Floats
    span: float

    @classmethod
    def among(cls, levels: Levels, across: Levels, span: float, repeated: float) -> "NonMatches":
        """From the levels of sampled records' neighbours within their own file, and of others' `across` the files.

        `repeated` is the share of those records that stand for a group of repeats.
        """
        return cls(levels, _non_match_chances(levels, across, span, repeated)[levels], span)

    @property
    def informative_records(self) -> float:
        """How many sampled records have a non-match among their neighbours. One with only repeats shows nothing."""
        return float((1 - np.prod(1 - self.chances, axis=1)).sum())

    def mean_count(self) -> Floats:
        """For each level, how many non-matches a record has at or above it."""
        return self._per_record(self.chances)

    def best(self, available: Floats | None = None, weights: Floats | None = None) -> Floats:
        """For each level, the chance that a record's best non-match reaches it.

        `available` gives for each level the share of the records that no better link has taken. `weights` says for
        each level how much a non-match there counts.
        """
        chances = self.chances if available is None else self.chances * available[self.levels]
        none_better = np.ones_like(chances)
        none_better[:, 1:] = np.cumprod(1 - chances[:, :-1], axis=1)
        return self._per_record(chances * none_better * (1 if weights is None else weights[self.levels]))

    def _per_record(self, weights: Floats) -> Floats:
        """A sample has no non-match above its highest, but the whole file has."""
        seen = at_or_above(self.levels, weights)
        start = max(0, int(np.count_nonzero(seen >= _TAIL_FROM)) - 1)
        tail = _TAIL_FROM * np.exp(-np.arange(TOP + 1 - start) / (_NON_MATCH_THINNING * self.span))
        seen[start:] = np.maximum(seen[start:], tail)
        return np.asarray(seen / self.informative_records)


def _non_match_chances(levels: Levels, across: Levels, span: float, repeated: float) -> Floats:
    """For each level, the share of the neighbours there that are other people rather than repeats.

    Neighbours that are too many to be repeats are non-matches, so a file keeps its households. So are neighbours
    across the files that are too many to be partners. The rest count only as far as they continue the tail below them.
    """
    density, unexplained = _densities(levels, span, repeated)
    unexplained = np.maximum(unexplained, _densities(across, span, repeated)[1])
    thinning = np.exp(-1 / (_NON_MATCH_THINNING * span))
    chances, non_matches = np.zeros(TOP + 1), 0.0
    for level in range(TOP):
        non_matches = min(density[level], max(non_matches * thinning, unexplained[level]))
        chances[level] = non_matches / density[level] if density[level] else 0
    return chances


def _densities(levels: Levels, span: float, repeated: float) -> tuple[Floats, Floats]:
    """A record's neighbours at each level, and how many of them cannot be the same person.

    The same person's records are mostly nearly equal, so the nearly equal neighbours bound their number at any level.
    """
    counts = _at_each(levels) / len(levels)
    counts[TOP] = 0  # the record itself and its exact copies, which say nothing of inexact ones
    nearly_equal = closeness(span) >= _NEARLY_EQUAL
    most_same = _SAME_MARGIN * (counts[nearly_equal].sum() + _CHANGED * repeated) / ((1 - _NEARLY_EQUAL) * span)
    fading = np.exp(np.minimum(0, closeness(span) - _SAME_THIN_BELOW) / _SAME_THINNING)
    if repeated >= _OFTEN_REPEATED:
        fading *= _PILED_UP
    density = _smooth(counts, _SMOOTHING * span)
    return density, np.where(nearly_equal, 0, density - most_same * fading)


def _at_each(levels: Levels, weights: Floats | None = None) -> Floats:
    return np.bincount(levels.ravel(), None if weights is None else weights.ravel(), TOP + 1).astype(np.float64)


def from_top(values: Floats) -> Floats:
    """For each level, the sum of the values at it and above."""
    return np.cumsum(values[::-1])[::-1]


def _smooth(counts: Floats, width: float) -> Floats:
    bell = np.exp(-0.5 * (np.arange(-TOP // 4, TOP // 4 + 1) / width) ** 2)
    return np.convolve(counts, bell / bell.sum(), "same")


# One index of a file's filters, for all the searches for neighbours that go into choosing a threshold.

_MOST = 0.9  # of the filters. For fewer, an index of their own saves more than it costs


@dataclass(frozen=True)
class PeopleIndex:
    """It is built when it is first searched, and takes as much memory as the filters."""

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


# Records that repeat one another within a file, which must count once when the threshold is chosen.
#
# An owner who names no person column sends a record for each admission. A person's other records would be taken for
# close non-matches, and enough of them would hide the real ones.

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


# The scores of sampled people with their nearest neighbours, in the other file and in their own.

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
