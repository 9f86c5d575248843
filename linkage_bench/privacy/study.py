"""Every attack and a real linkage, for each encoding and each kind of file."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
import polars as pl

from data_owner.encoding import SchemaEncoding, encoding_of
from data_owner.encoding.match_keys import MatchKeys1
from linkage_bench.in_process import Upload, link_uploads, upload_of
from linkage_bench.people import DEFAULT_FIELDS
from linkage_bench.privacy.embeddings import match_embeddings
from linkage_bench.privacy.frequency import guess_blindly, guess_names
from linkage_bench.privacy.graphs import match_neighbourhoods
from linkage_bench.privacy.patterns import (
    KeyModel,
    chances_of_cancelling,
    log_odds,
    match_patterns,
)
from linkage_bench.privacy.trials import PopulationList, Trial, schema_of
from linkage_bench.privacy.vectors import Matches
from linkage_bench.privacy.views import FilterView, MatchKeyView
from linkage_bench.scores import Score
from protocol.schema import Profile, Schema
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
    "match-keys": {"profile": "match-keys"},
}
OVERLAPS = (0.5, 1.0)
ATTACKS = ("frequency", "neighbourhoods", "embeddings", "patterns")
KNOWN = 0.04  # the share of the attacked records whose people the stronger attacker on match keys knows already
WITH_KNOWN = f"patterns, {KNOWN:.0%} known"

_OWN_KEYS = 16  # that the attacker tries on its list. Half of them are enough for the chances of cancelling


@dataclass(frozen=True)
class Finding:
    """How far the attacks got on one kind of file and one encoding, with a list that has `overlap` of the people.

    `named` has a share for each attack that was run, and under `WITH_KNOWN` that share is of the other people.
    `identified` is the share whose own entry in the list was found, by the best attack that starts with nobody known.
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
        if isinstance(seen, MatchKeyView):
            matches["patterns"], by_patterns = attack_patterns(trial, seen, listed, schema, overlap)
            named |= by_patterns
        yield _blindly(trial, listed), named, max(trial.share_identified(listed, rows) for rows in matches.values())


def attack_patterns(
    trial: Trial, seen: MatchKeyView, listed: PopulationList, schema: Schema, overlap: float
) -> tuple[Matches, dict[str, float]]:
    """The pattern attack's matches, and the shares that it names without known people and with them."""
    patterns = seen.patterns
    keys = [trial.key(f"attacker {number}") for number in range(_OWN_KEYS)]
    odds = log_odds(chances_of_cancelling(listed.people, schema, overlap, keys[::2]), patterns)
    matches, guesses = match_patterns(patterns, odds, listed.names)
    known = trial.known_people(listed, KNOWN)
    _, better = match_patterns(
        patterns, KeyModel(listed.people, schema, keys).learn(odds, patterns, *known), listed.names
    )
    return matches, {"patterns": trial.share_named(guesses), WITH_KNOWN: trial.share_named(better, known[0])}


def _units_view(trial: Trial, schema: Schema, threads: int) -> FilterView:
    """The second owner has the same people, so that every attacked record has a partner."""
    return _view(trial.attacked, lambda: trial.with_errors[: trial.count], schema, trial.key("owners"), threads)


def _own_view(trial: Trial, listed: PopulationList, schema: Schema, threads: int) -> FilterView:
    return _view(listed.people, lambda: trial.imitate_errors(listed), schema, trial.key("attacker"), threads)


def _view(
    people: pl.DataFrame, others: Callable[[], pl.DataFrame], schema: Schema, key: bytes, threads: int
) -> FilterView:
    first = _upload(people, schema, key, "first").records
    if schema.encoding.profile is not Profile.MATCH_KEYS:
        return FilterView(first, threads)
    return MatchKeyView(
        first.view("<u4"), _upload(others(), schema, key, "second").records.view("<u4"), schema, threads
    )


def _upload(people: pl.DataFrame, schema: Schema, key: bytes, owner: str) -> Upload:
    return upload_of(_encoding(schema).encoder(key).encode(people), None, _encoding(schema), key, owner)


def _terms(schema: Schema) -> Terms:
    return Terms.model_validate(_encoding(schema).terms())


def _encoding(schema: Schema) -> SchemaEncoding:
    return MatchKeys1(schema) if schema.encoding.profile is Profile.MATCH_KEYS else encoding_of(schema)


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
    links = link_uploads(first, second, _terms(schema), threads)
    return Score.from_counts(int((links.left == people[links.right]).sum()), len(links.left), shared).f1
