"""Every attack and a real linkage, for each encoding of filters and each kind of file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from data_owner.encoding import encoding_of
from linkage_bench.in_process import Upload, link_uploads, upload_of
from linkage_bench.people import DEFAULT_FIELDS
from linkage_bench.privacy.embeddings import match_embeddings
from linkage_bench.privacy.frequency import guess_names
from linkage_bench.privacy.graphs import match_neighbourhoods
from linkage_bench.privacy.trials import PopulationList, Trial, schema_of
from linkage_bench.privacy.vectors import guess_blindly
from linkage_bench.privacy.views import FilterView
from linkage_bench.scores import Score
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
ENCODINGS: dict[str, dict[str, Any]] = {
    "paper": {"profile": "paper"},
    "filters": {"profile": "filters"},
    "folded": {"profile": "filters", "fold": True},
    "salted": {"profile": "filters", "salt": "birth_date"},
}
OVERLAPS = (0.5, 1.0)
ATTACKS = ("frequency", "neighbourhoods", "embeddings")


@dataclass(frozen=True)
class Finding:
    """How far the attacks got on one kind of file and one encoding, with a list that has `overlap` of the people.

    `named` has a share for each attack that was run. `identified` is the share whose own entry in the list was found,
    by the best attack.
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
    for overlap in OVERLAPS:
        listed = trial.population_list(overlap)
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
    return FilterView(_upload(trial.attacked, schema, trial.key("owners"), "first").records, threads)


def _own_view(trial: Trial, listed: PopulationList, schema: Schema, threads: int) -> FilterView:
    return FilterView(_upload(listed.people, schema, trial.key("attacker"), "first").records, threads)


def _upload(people: pl.DataFrame, schema: Schema, key: bytes, owner: str) -> Upload:
    encoding = encoding_of(schema)
    return upload_of(encoding.encoder(key).encode(people), None, encoding, key, owner)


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
    first = _upload(trial.attacked, schema, trial.key("owners"), "first")
    second = _upload(trial.with_errors[people], schema, trial.key("owners"), "second")
    links = link_uploads(first, second, Terms.model_validate(encoding_of(schema).terms()), threads)
    return Score.from_counts(int((links.left == people[links.right]).sum()), len(links.left), shared).f1
