"""Invented people. `drawing` makes them, `corruption` gives their records errors, and the rest write files of them.

A task is two files with errors, the true pairs, and a schema. `region` and `exports` write the manual's examples.
"""

from collections.abc import Sequence
from pathlib import Path

from linkage_bench.people.fields import DEFAULT_FIELDS, KINDS, ErrorKind, write_schema
from protocol.errors import InputError
from protocol.schema import Profile

__all__ = ["DEFAULT_FIELDS", "KINDS", "ErrorKind", "write_schema", "write_task"]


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
    profile: Profile | None = None,
) -> None:
    """Write left.csv and right.csv with that many rows, truth.csv and schema.toml.

    `overlap` is the share of the smaller file's people who are in both. `error_rate` is the chance of an error in
    each field of a right-hand or repeated record. In both files, `missing` is the share of blank values, and
    `duplicates` the share of rows that repeat a person. `households` is the share who live with another, some as twins.
    """
    # Imported here, because polars would slow the start of every command.
    from linkage_bench.people.drawing import Population
    from linkage_bench.people.task import Plan, Side, write_files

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
    population = Population(in_left + in_right - in_both, seed=seed, households=households, common_names=common_names)
    folder.mkdir(parents=True, exist_ok=True)
    write_files(folder, plan, population)
    write_schema(folder / "schema.toml", fields, profile)


def _check(fields: Sequence[str], left: int, right: int, **shares: float) -> None:
    if not fields or not set(fields) <= KINDS.keys():
        raise InputError(f"Choose fields from: {', '.join(KINDS)}.")
    if min(left, right) < 1:
        raise InputError("Each file needs at least one row.")
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise InputError(f"{name.replace('_', ' ')} must be between 0 and 1.")
