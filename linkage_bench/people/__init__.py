"""Linkage tasks of invented people: two files with errors, the true pairs, and a schema."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random

from linkage_bench.people.errors import ErrorKind, corrupt
from linkage_bench.people.population import KINDS, Population
from protocol.errors import InputError
from protocol.schema import Profile

__all__ = ["DEFAULT_FIELDS", "ErrorKind", "write_csv", "write_schema", "write_task"]

DEFAULT_FIELDS = ("given_name", "surname", "birth_date", "street", "postcode")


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
    rng = Random(seed)
    in_left, in_right = (rows - int(rows * duplicates) for rows in (left, right))
    in_both = round(min(in_left, in_right) * overlap)
    people = Population(rng, common_names=common_names, households=households).draw(in_left + in_right - in_both)
    rng.shuffle(people)

    def write_side(name: str, members: range, rows: int, first_copy_rate: float) -> dict[int, list[str]]:
        entries = [(member, first_copy_rate) for member in members]
        entries += [(member, error_rate) for member in rng.choices(members, k=rows - len(members))]
        rng.shuffle(entries)
        ids, table = defaultdict(list), []
        for row, (member, rate) in enumerate(entries):
            record = corrupt({field: people[member][field] for field in fields}, rate, errors, rng)
            ids[member].append(f"{name[0].upper()}{row}")
            table.append([ids[member][-1], *("" if rng.random() < missing else value for value in record.values())])
        write_csv(folder / f"{name}.csv", ["id", *record], table)
        return ids

    folder.mkdir(parents=True, exist_ok=True)
    left_ids = write_side("left", range(in_left), left, 0)
    right_ids = write_side("right", range(in_left - in_both, len(people)), right, error_rate)
    truth = ((a, b) for member, ids in right_ids.items() for a in left_ids.get(member, ()) for b in ids)
    write_csv(folder / "truth.csv", ["left_id", "right_id"], truth)
    write_schema(folder / "schema.toml", fields, profile)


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
