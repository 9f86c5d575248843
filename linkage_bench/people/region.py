"""A region's five files of invented people, with clinical columns, for a study with top-ups and withdrawals."""

import csv
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import polars as pl

from linkage_bench.people.corruption import corrupt_columns
from linkage_bench.people.drawing import Population
from linkage_bench.people.fields import DEFAULT_FIELDS, ErrorKind, write_schema

# Each owner, the share of the region's people that it holds, and its clinical columns. The first invites.
OWNERS = {
    "registry": (0.5, ("site", "diagnosed")),
    "north": (0.4, ("diagnosis", "admitted")),
    "south": (0.4, ("diagnosis", "admitted")),
    "west": (0.3, ("diagnosis", "admitted")),
    "deaths": (0.2, ("cause", "died")),
}
TOP_UP, WITHDRAWN = "north-later.csv", "withdrawn.txt"
WITHDRAWALS = 20
SITES = ("C18.7", "C34.1", "C43.5", "C50.9", "C61")  # ICD-10 codes of common cancers

_ERROR_RATE = 0.05  # in each field of every file, so that about two in five pairs of records differ
_LATER_SHARE = 1 / 7


def write_region(folder: Path, *, people: int, seed: int) -> None:
    """Write NAME.csv for each owner, schema.toml, and truth.csv with each `id` and its `person`.

    `TOP_UP` has more of the north's rows, and `WITHDRAWN` lists some of the registry's IDs.
    """
    population = Population(people, seed=seed, households=0.1)
    rng, truth = population.rng, []
    for owner, (share, (code, year)) in OWNERS.items():
        members = rng.permutation(people)[: round(share * people)]
        columns = population.columns(members, DEFAULT_FIELDS)
        corrupt_columns(columns, _ERROR_RATE, [*ErrorKind], rng)
        ids = {"id": [f"{owner}-{number}" for number in range(len(members))]}
        clinical = {code: rng.choice(SITES, len(members)), year: rng.integers(2021, 2026, len(members))}
        rows = pl.DataFrame(ids | {name: cells.tolist() for name, cells in (columns | clinical).items()})
        rows = rows.with_columns(pl.col(DEFAULT_FIELDS).replace("", None))
        truth.append(rows.select("id", person=members))
        later = round(len(rows) * _LATER_SHARE) if owner == "north" else 0
        rows[later:].write_csv(folder / f"{owner}.csv")
        if later:
            rows[:later].write_csv(folder / TOP_UP)
    pl.concat(truth).write_csv(folder / "truth.csv")
    write_schema(folder / "schema.toml", DEFAULT_FIELDS)
    (folder / WITHDRAWN).write_text("".join(f"registry-{number}\n" for number in range(WITHDRAWALS)))


def read_keys(*paths: Path) -> dict[str, str]:
    """Each `id` of these files, and its `person`."""
    keys: dict[str, str] = {}
    for path in paths:
        with path.open(encoding="utf-8", newline="") as file:
            keys |= {row["id"]: row["person"] for row in csv.DictReader(file)}
    return keys


class KeyScore(NamedTuple):
    """How many keys and people there are, how many keys mix people, and how many people have several keys."""

    keys: int
    people: int
    mixed: int
    split: int


def score_keys(keys: Mapping[str, str], truth: Mapping[str, str]) -> KeyScore:
    """Both map an ID to its person. IDs without a key do not count."""
    people_of, keys_of = defaultdict(set), defaultdict(set)
    for row, key in keys.items():
        people_of[key].add(truth[row])
        keys_of[truth[row]].add(key)
    mixed, split = (sum(len(group) > 1 for group in groups.values()) for groups in (people_of, keys_of))
    return KeyScore(len(people_of), len(keys_of), mixed, split)
