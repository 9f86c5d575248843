"""A simulation: some of a file's people are damaged and linked back to it, to see how many would be found.

The encoder and the scores are the real ones. The threshold is the one that the known answers would choose, which the
linkage unit comes close to without them. docs/measurements/quality.md compares it with real linkages.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from random import Random
from string import ascii_lowercase, digits
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.checks import Examination
from data_owner.columns.headers import Attribute, attributes_of
from data_owner.encoding import encoding_of
from data_owner.people.screening import can_identify
from data_owner.reports.encodings import KEY, REPORTING, Encoded, Numbers
from data_owner.reports.groups import Grouping, lower_groups, wilson
from protocol.schema import Kind, Schema
from protocol.terms import Terms

ERROR_RATES = (0.05, 0.15, 0.3)  # the chance of an error in each value: a good register, a usual one and a poor one
FEWEST_PEOPLE = 100

_MOST_PEOPLE = 10_000  # in the file that is searched
_MOST_COPIES = 2_000  # for each error rate, which gives a recall of 99% to within half a point
_ABSENT = 10  # one in so many is kept out of the file, so that its copy can only be linked wrongly,
_MOST_ABSENT = 1_000  # up to so many
_DUPLICATES = 0.03  # the share of a usual register's people who are in it twice

_SWAPPABLE = (Attribute.GIVEN_NAME, Attribute.SURNAME)
_Record = dict[str, str | None]


class Mix(NamedTuple):
    """The shares of the errors that are a blank, another person's value, and a swap or a lost word."""

    blank: float
    replaced: float
    misplaced: float

    @property
    def mistyped(self) -> float:
        """All the others are typing errors."""
        return 1 - sum(self)


USUAL_MIX = Mix(0.15, 0.15, 0.1)  # registers differ widely in this, so these are round figures, which the reports state


@dataclass(frozen=True)
class Trial:
    """At one error rate, the share of the copies that were linked to their own person, with its 95% interval."""

    error_rate: float
    recall: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Rehearsal:
    """`copies` were linked to a file of `people` in each trial.

    `lower` has the title and the name of each group that was found clearly less often. No group has a rate: all get the
    same errors here, so equal rates would be taken for a fairness that was only assumed.
    """

    people: int
    copies: int
    trials: list[Trial]
    lower: list[tuple[str, str]]
    has_given_threshold: bool
    mix: Mix

    @property
    def usual(self) -> Trial:
        """The trial at the middle error rate."""
        return self.trials[len(self.trials) // 2]


class Best(NamedTuple):
    """For each copy: its best `person` or -1, their `score`, and the `group` of pairs that shares their threshold."""

    person: Numbers
    score: NDArray[np.float64]
    group: Numbers


def rehearse(
    found: Examination,
    terms: Terms,
    grouping: Grouping,
    *,
    threshold: float | None = None,
    error_rates: Sequence[float] = ERROR_RATES,
    mix: Mix = USUAL_MIX,
) -> Rehearsal | None:
    """None for a file with too few people. `threshold` is that of a real run, if there has been one."""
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
    elif not REPORTING[terms.encoding].has_one_threshold:
        threshold = None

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
    return Rehearsal(size, copies, trials, lower_groups(grouping, once), threshold is not None, mix)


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


def searcher(file: pl.DataFrame, schema: Schema, terms: Terms) -> Callable[[pl.DataFrame], Best]:
    """A search of these cleaned records. A copy with too little to link on finds nobody, as it would be set aside."""
    encoding = encoding_of(schema, terms)
    encoder = encoding.encoder(KEY)

    def encode(values: pl.DataFrame) -> Encoded:
        rows = np.arange(values.height)
        if terms.max_variants > 1:
            places, forms = encoding.short_forms(values)
            values, rows = pl.concat([values, forms]), np.append(rows, places.to_numpy())
        order = np.argsort(rows, kind="stable")
        return Encoded(encoder.encode(values)[order], rows[order])

    compare = REPORTING[terms.encoding].search(encode(file), encoding, terms)

    def search(copies: pl.DataFrame) -> Best:
        pairs = compare(encode(copies))
        order = np.lexsort((-pairs.score, pairs.copy))
        order = order[np.diff(pairs.copy[order], prepend=-1) != 0]
        order = order[can_identify(copies, schema).to_numpy()[pairs.copy[order]]]
        best = Best(np.full(copies.height, -1), np.zeros(copies.height), np.zeros(copies.height, np.int64))
        for own, of_pairs in zip(best, pairs[1:], strict=True):
            own[pairs.copy[order]] = of_pairs[order]
        return best

    return search


def damaged(values: pl.DataFrame, schema: Schema, error_rate: float, mix: Mix, rng: Random) -> pl.DataFrame:
    """A copy of cleaned records, with the errors that set two registers apart.

    Each value has one error with the chance `error_rate`. A replaced one is another person's, as after a move.
    """
    names = [name for name, attribute in attributes_of(schema).items() if attribute in _SWAPPABLE]
    donors = {name: values[name].drop_nulls().to_list() for name in values.columns}
    records: list[_Record] = values.to_dicts()
    for record in records:
        for name, spec in schema.fields.items():
            if not (value := record[name]) or rng.random() >= error_rate:
                continue
            draw = rng.random()
            if draw < mix.blank:
                record[name] = None
            elif draw < mix.blank + mix.replaced or spec.kind in (Kind.CATEGORY, Kind.NUMBER):
                record[name] = next((one for one in rng.choices(donors[name], k=8) if one != value), value)
            elif draw < sum(mix) and (moved := _misplaced(record, name, spec.kind, names, rng)):
                record |= moved
            else:
                record[name] = _mistyped(value, spec.kind, rng)
    return pl.DataFrame(records, values.schema)


def _misplaced(record: _Record, name: str, kind: Kind, names: list[str], rng: Random) -> _Record:
    """Day and month swapped, a word left out, or the names swapped. Empty if none of those can happen."""
    value = record[name] or ""
    if kind is Kind.DATE:
        return {name: value[:4] + value[6:] + value[4:6]} if value[4:6] != value[6:] <= "12" else {}
    if len(words := value.split()) > 1:
        del words[rng.randrange(len(words))]
        return {name: " ".join(words)}
    if name in names and len(names) == 2:
        return {names[0]: record[names[1]], names[1]: record[names[0]]}
    return {}


def _mistyped(value: str, kind: Kind, rng: Random) -> str:
    """One character changed, added, dropped or swapped with the next. A date keeps its length and its century."""
    places = [at for at, character in enumerate(value) if character.isalnum() and (kind is not Kind.DATE or at > 1)]
    at = rng.choice(places or [0])
    head, character, tail = value[:at], value[at], value[at + 1 :]
    other = rng.choice((digits if character.isdigit() else ascii_lowercase).replace(character, ""))
    edits = [head + other + tail]
    if tail[:1].isalnum() and tail[0] != character:
        edits.append(head + tail[0] + character + tail[1:])
    if kind is not Kind.DATE:
        edits += [head + other + character + tail, " ".join((head + tail).split()) or other]
    return rng.choice(edits)
