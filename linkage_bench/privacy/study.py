"""Every attack and a real linkage, for each encoding and each kind of file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from data_owner.records.schemes import scheme_of
from linkage_bench.people import DEFAULT_FIELDS
from linkage_bench.privacy.embedding import match_embeddings
from linkage_bench.privacy.frequency import guess_blindly, guess_names
from linkage_bench.privacy.neighbourhoods import match_neighbourhoods
from linkage_bench.privacy.trial import PopulationList, Trial, schema_of
from linkage_bench.privacy.views import FilterView
from linkage_bench.score import Score
from linkage_unit.matching import link
from protocol.schema import Schema
from protocol.terms import Terms


class Files(NamedTuple):
    """A kind of file: the fields that it is linked on, and the share of its people who live with the one before."""

    fields: tuple[str, ...]
    households: float = 0


FILES = {
    "three fields": Files(DEFAULT_FIELDS[:3]),
    "five fields": Files(DEFAULT_FIELDS),
    "households": Files(DEFAULT_FIELDS, households=0.5),
}
ENCODINGS: dict[str, dict[str, object]] = {
    "paper": {"profile": "paper"},
    "default": {},
    "folded": {"fold": True},
    "salted": {"salt": "birth_date"},
}
OVERLAPS = (0.5, 1.0)
ATTACKS = ("frequency", "neighbourhoods", "embeddings")


@dataclass(frozen=True)
class Finding:
    """How far the attacks got on one kind of file and one encoding, with a list that has `overlap` of the people.

    `named` has a share for each attack that was run. `identified` is the share whose own entry in the list was found,
    by the attack that found most.
    """

    files: str
    encoding: str
    overlap: float
    named_blindly: float
    named: dict[str, float]
    identified: float | None = None
    f1: float | None = None


def study(records: int, repeats: int, threads: int, files: Iterable[str], encodings: list[str]) -> Iterator[Finding]:
    """Means over `repeats` populations and keys."""
    for label in files:
        fields, households = FILES[label]
        trials = [Trial(records, strangers=records // 2 + 1, households=households, seed=n) for n in range(repeats)]
        for encoding in encodings:
            schema = schema_of(fields, **ENCODINGS[encoding])
            f1 = fmean(_f1(trial, schema, threads) for trial in trials)
            runs = [list(_attack_with_each_list(trial, schema, threads)) for trial in trials]
            for overlap, outcomes in zip(OVERLAPS, zip(*runs, strict=True), strict=True):
                blindly, named, identified = zip(*outcomes, strict=True)
                means = {attack: fmean(shares[attack] for shares in named) for attack in named[0]}
                yield Finding(label, encoding, overlap, fmean(blindly), means, fmean(identified), f1)


def study_frequencies(records: int, threads: int, encodings: list[str]) -> Iterator[Finding]:
    """The frequency attack alone, which can take a far larger file, on five fields and with everybody on the list."""
    trial = Trial(records, strangers=0, households=0, seed=0)
    listed = trial.population_list(1)
    for encoding in encodings:
        schema = schema_of(DEFAULT_FIELDS, **ENCODINGS[encoding])
        named = _by_frequency(
            trial, _units_view(trial, schema, threads), listed, _own_view(trial, listed, schema, threads)
        )
        yield Finding("five fields", encoding, 1, _blindly(trial, listed), {"frequency": named})


def _attack_with_each_list(
    trial: Trial, schema: Schema, threads: int
) -> Iterator[tuple[float, dict[str, float], float]]:
    seen = _units_view(trial, schema, threads)
    for listed in map(trial.population_list, OVERLAPS):
        own = _own_view(trial, listed, schema, threads)
        matches = {
            "neighbourhoods": match_neighbourhoods(seen.graph, own.graph),
            "embeddings": match_embeddings(seen.embedding, own.embedding),
        }
        # A match's given name is the better guess, since fewer given names than surnames are rare.
        named = {attack: trial.share_named(listed.names[rows, 0]) for attack, rows in matches.items()}
        named["frequency"] = _by_frequency(trial, seen, listed, own)
        yield _blindly(trial, listed), named, max(trial.share_identified(listed, rows) for rows in matches.values())


def _units_view(trial: Trial, schema: Schema, threads: int) -> FilterView:
    return FilterView(trial.attacked, schema, trial.key("owners"), threads)


def _own_view(trial: Trial, listed: PopulationList, schema: Schema, threads: int) -> FilterView:
    return FilterView(listed.people, schema, trial.key("attacker"), threads)


def _by_frequency(trial: Trial, seen: FilterView, listed: PopulationList, own: FilterView) -> float:
    """The share that is named by the best of the ways to find groups."""
    ways = zip(seen.groups, own.groups, strict=True)
    return max(trial.share_named(guess_names(ours, theirs, listed.names, trial.count)) for ours, theirs in ways)


def _blindly(trial: Trial, listed: PopulationList) -> float:
    return trial.share_named(guess_blindly(listed.names, trial.count))


def _f1(trial: Trial, schema: Schema, threads: int) -> float:
    """Of a linkage with a file a quarter of the size, two thirds of whose people are in the attacked one."""
    size = trial.count // 4
    shared = size * 2 // 3
    rng = np.random.default_rng(0)
    people = np.concatenate([rng.permutation(trial.count)[:shared], trial.count + np.arange(size - shared)])
    encoder = scheme_of(schema).encoder(schema, trial.key("owners"))
    terms = Terms.model_validate(scheme_of(schema).terms(schema))
    links = link(encoder.encode(trial.attacked), encoder.encode(trial.with_errors[people]), terms, threads=threads)
    return Score.from_counts(int((links.left == people[links.right]).sum()), len(links.left), shared).f1
