"""A region's five files of invented people, with clinical columns, for a study with top-ups and withdrawals."""

import csv
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from random import Random
from typing import NamedTuple

from linkage_bench.people import DEFAULT_FIELDS, ErrorKind, write_csv, write_schema
from linkage_bench.people.errors import corrupt
from linkage_bench.people.population import Population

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

_CODES = ("C18.7", "C34.1", "C43.5", "C50.9", "C61")
_ERROR_RATE = 0.05  # in each field of every file, so that about two in five pairs of records differ
_LATER_SHARE = 1 / 7


def write_region(folder: Path, *, people: int, seed: int) -> None:
    """Write NAME.csv for each owner, schema.toml, and truth.csv with each `id` and its `person`.

    `TOP_UP` has more of the north's rows, and `WITHDRAWN` lists some of the registry's IDs.
    """
    rng = Random(seed)
    everybody = Population(rng, common_names=False, households=0.1).draw(people)
    truth = []
    for owner, (share, clinical) in OWNERS.items():
        rows = []
        for number, member in enumerate(rng.sample(range(people), round(share * people))):
            record = corrupt({key: everybody[member][key] for key in DEFAULT_FIELDS}, _ERROR_RATE, [*ErrorKind], rng)
            rows.append([f"{owner}-{number}", *record.values(), rng.choice(_CODES), str(rng.randint(2021, 2025))])
            truth.append([rows[-1][0], str(member)])
        header = ["id", *DEFAULT_FIELDS, *clinical]
        later = round(len(rows) * _LATER_SHARE) if owner == "north" else 0
        write_csv(folder / f"{owner}.csv", header, rows[later:])
        if later:
            write_csv(folder / TOP_UP, header, rows[:later])
    write_csv(folder / "truth.csv", ["id", "person"], truth)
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
