"""A simulation: some of a file's people are damaged and linked back to it, to see how many would be found.

The encoder and the scores are the real ones. The threshold is the one that the known answers would choose, which the
linkage unit comes close to without them. docs/reports.md compares the rehearsal with real linkages.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from random import Random

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.records.inspection import Examination
from data_owner.reports.groups import Grouping, Rate, rates_by_group, wilson
from data_owner.reports.rehearsal.damage import USUAL_MIX, Mix, damaged
from data_owner.reports.rehearsal.searching import Best, searcher
from protocol.terms import Terms

ERROR_RATES = (0.05, 0.15, 0.3)  # the chance of an error in each value: a good register, a usual one and a poor one
FEWEST_PEOPLE = 100

_MOST_PEOPLE = 10_000  # in the file that is searched
_MOST_COPIES = 2_000  # for each error rate, which gives a recall of 99% to within half a point
_ABSENT = 10  # one in so many is kept out of the file, so that its copy can only be linked wrongly,
_MOST_ABSENT = 1_000  # up to so many
_DUPLICATES = 0.03  # the share of a usual register's people who are in it twice


@dataclass(frozen=True)
class Trial:
    """At one error rate, the share of the copies that were linked to their own person, with its 95% interval."""

    error_rate: float
    recall: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Rehearsal:
    """`copies` were linked to a file of `people` in each trial. `groups` has the recall of all trials together."""

    people: int
    copies: int
    trials: list[Trial]
    groups: dict[str, list[Rate]]
    has_given_threshold: bool

    @property
    def usual(self) -> Trial:
        """The trial at the middle error rate."""
        return self.trials[len(self.trials) // 2]

    @property
    def lowest(self) -> list[tuple[str, Rate]]:
        """The groups that were clearly found less often or, if none was, the lowest. Each has its table's title."""
        rates = [(title, rate) for title, own in self.groups.items() for rate in own if rate.share != 1]
        low = sorted((one for one in rates if one[1].is_low), key=lambda one: one[1].share or 0)
        return low or sorted(rates, key=lambda one: one[1].interval[1])[:1]


def rehearse(
    found: Examination,
    terms: Terms,
    grouping: Grouping,
    *,
    threshold: float | None = None,
    error_rates: Sequence[float] = ERROR_RATES,
    mix: Mix = USUAL_MIX,
) -> Rehearsal | None:
    """None for a file with too few people. `threshold` is that of a real run with filters, if there has been one."""
    population = found.population
    is_distinct = population.sample.hash_rows().is_first_distinct() | _has_namesakes(population.sample)
    sample, people = population.sample.filter(is_distinct), population.sampled.filter(is_distinct)
    if sample.height < FEWEST_PEOPLE:
        return None
    absent = min(sample.height // _ABSENT, _MOST_ABSENT)
    size = min(sample.height - absent, _MOST_PEOPLE)
    copies, file = min(size, _MOST_COPIES), sample.head(size)
    search = searcher(file, found.schema, terms)
    if terms.threshold != "auto":
        threshold = float(terms.threshold)

    trials, outcomes = [], []
    for number, error_rate in enumerate(error_rates):
        sources = (number * copies + np.arange(copies)) % size
        best = search(
            damaged(pl.concat([file[sources], sample.tail(absent)]), found.schema, error_rate, mix, Random(number))
        )
        is_own = best.person[:copies] == sources
        # As many people are taken to be in one file only as in both, and a larger file has more close strangers.
        weight = copies / absent * found.people / sample.height * (sample.height - absent) / size
        least = _thresholds(best, is_own, weight)[best.group] if threshold is None else threshold
        is_found = is_own & (best.score >= least)[:copies]
        count = int(is_found.sum())
        trials.append(Trial(error_rate, count / copies, wilson(count, copies)))
        outcomes.append(pl.DataFrame({"person": people.gather(sources), "found": is_found}))
    # One outcome for each person, so that a group's count is one of people.
    once = pl.concat(outcomes).sample(fraction=1, shuffle=True, seed=0).unique("person", keep="first")
    return Rehearsal(size, copies, trials, rates_by_group(grouping, once, is_simulated=True), threshold is not None)


def _has_namesakes(values: pl.DataFrame) -> pl.Series:
    """Whether a record's values are so common that an equal record is likelier another person than a duplicate."""
    shares = (
        pl.when(pl.col(name).is_null()).then(1).otherwise(pl.len().over(name) / pl.len()) for name in values.columns
    )
    return values.select(prod(shares, start=pl.len()) > _DUPLICATES).to_series()


def _thresholds(best: Best, is_own: NDArray[np.bool_], weight: float) -> NDArray[np.float64]:
    """For each group of pairs, the score from which the true links most outnumber the false ones.

    The first copies are of people in the file. Each of the others stands for `weight` people without a partner, whose
    best stranger is still free half of the time.
    """
    gains = np.append(np.where(is_own, 1, -0.5), np.full(len(best.score) - len(is_own), -weight / 2))
    thresholds = np.full(best.group.max() + 1, np.inf)
    for group in np.unique(best.group):
        own = (best.group == group) & (best.score > 0)
        scores, places = np.unique(-best.score[own], return_inverse=True)
        total = np.cumsum(np.bincount(places, gains[own]))
        if total.max(initial=0) > 0:
            thresholds[group] = -scores[total.argmax()]
    return thresholds
