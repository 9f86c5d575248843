"""Linkage tasks of invented people: two files with errors, the true pairs, and a schema."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random

from linkage_bench.people.errors import ErrorKind, corrupt
from linkage_bench.people.plan import Plan, Side
from linkage_bench.people.population import KINDS, Population
from protocol.errors import InputError
from protocol.schema import Profile

__all__ = ["DEFAULT_FIELDS", "ErrorKind", "write_csv", "write_schema", "write_task"]

DEFAULT_FIELDS = ("given_name", "surname", "birth_date", "street", "postcode")
# Larger tasks are drawn from the same distributions with arrays. The figures of link quality stand on smaller ones.
MOST_ROWS_ONE_BY_ONE = 100_000


def write_task(
    folder: Path,
    *,
    left: int,
    right: int,
    overlap: float,
    error_rate: float,
    seed: int,
    errors: Sequence[ErrorKind] = tuple(ErrorKind),
    fields: Sequence[str] = DEFAULT_FIELDS,
    missing: float = 0,
    duplicates: float = 0,
    households: float = 0,
    common_names: bool = False,
    profile: Profile = Profile.DEFAULT,
) -> None:
    """Write left.csv and right.csv with that many rows, truth.csv and schema.toml.

    `overlap` is the share of the smaller file's people who are in both. `error_rate` is the chance of an error in
    each field of a right-hand or repeated record. In both files, `missing` is the share of blank values, and
    `duplicates` the share of rows that repeat a person. `households` is the share who live with another, some as twins.
    """
    _check(fields, left, right, overlap=overlap, error_rate=error_rate, missing=missing, households=households)
    if not 0 <= duplicates < 1:
        raise InputError("duplicates must be at least 0 and less than 1.")
    in_left, in_right = (rows - int(rows * duplicates) for rows in (left, right))
    in_both = round(min(in_left, in_right) * overlap)
    sides = (
        Side("left", range(in_left), left, 0),
        Side("right", range(in_left - in_both, in_left + in_right - in_both), right, error_rate),
    )
    plan = Plan(sides, list(dict.fromkeys(fields)), errors, error_rate, missing)
    rng = Random(seed)
    population = Population(rng, common_names=common_names, households=households)
    folder.mkdir(parents=True, exist_ok=True)
    if left + right <= MOST_ROWS_ONE_BY_ONE:
        _write_one_by_one(folder, plan, population, rng)
    else:
        from linkage_bench.people.bulk import write_in_bulk  # its libraries would slow the start of every command

        write_in_bulk(folder, plan, population, rng.getrandbits(128))
    write_schema(folder / "schema.toml", fields, profile)


def _write_one_by_one(folder: Path, plan: Plan, population: Population, rng: Random) -> None:
    people = population.draw(plan.people)
    rng.shuffle(people)

    def write_side(side: Side) -> dict[int, list[str]]:
        entries = [(member, side.first_copy_rate) for member in side.members]
        entries += [(member, plan.error_rate) for member in rng.choices(side.members, k=side.repeats)]
        rng.shuffle(entries)
        ids, table = defaultdict(list), []
        for row, (member, rate) in enumerate(entries):
            record = corrupt({field: people[member][field] for field in plan.fields}, rate, plan.errors, rng)
            ids[member].append(f"{side.id_prefix}{row}")
            values = ("" if rng.random() < plan.missing else value for value in record.values())
            table.append([ids[member][-1], *values])
        write_csv(folder / f"{side.name}.csv", ["id", *plan.fields], table)
        return ids

    left_ids, right_ids = map(write_side, plan.sides)
    truth = ((a, b) for member, ids in right_ids.items() for a in left_ids.get(member, ()) for b in ids)
    write_csv(folder / "truth.csv", ["left_id", "right_id"], truth)


def write_schema(path: Path, fields: Sequence[str], profile: Profile = Profile.DEFAULT) -> None:
    """A schema that links on these of the invented people's fields."""
    schema = "".join(f'{field} = "{KINDS[field]}"\n' for field in dict.fromkeys(fields))
    encoding = "" if profile is Profile.DEFAULT else f'[encoding]\nprofile = "{profile}"\n\n'
    path.write_text(f"{encoding}[fields]\n{schema}", encoding="utf-8")


def _check(fields: Sequence[str], left: int, right: int, **shares: float) -> None:
    if not fields or not set(fields) <= KINDS.keys():
        raise InputError(f"Choose fields from: {', '.join(KINDS)}.")
    if min(left, right) < 1:
        raise InputError("Each file needs at least one row.")
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise InputError(f"{name.replace('_', ' ')} must be between 0 and 1.")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A plain UTF-8 file with a header row."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
