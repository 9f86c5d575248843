"""The files of a linkage task, written a batch at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkage_bench.people.corruption import corrupt_columns
from linkage_bench.people.drawing import Population
from linkage_bench.people.fields import ErrorKind

_BATCH_ROWS = 100_000  # part of what a seed gives, since errors are drawn batch by batch


class Side(NamedTuple):
    """A file. Each member has one row with errors at `first_copy_rate`, and the other rows are duplicates."""

    name: str
    members: range
    rows: int
    first_copy_rate: float

    def id_of(self, row: pl.Expr) -> pl.Expr:
        """A row's ID, such as L0 or R17."""
        return pl.format(f"{self.name[0].upper()}{{}}", row).alias(f"{self.name}_id")


class Plan(NamedTuple):
    """Both files. `error_rate` is that of a duplicate, and `missing` the share of blanks in any row."""

    sides: tuple[Side, Side]
    fields: Sequence[str]
    errors: Sequence[ErrorKind]
    error_rate: float
    missing: float


def write_files(folder: Path, plan: Plan, population: Population) -> None:
    """Writes left.csv, right.csv and truth.csv."""
    left, right = (
        pl.LazyFrame({"member": _write_side(folder, side, plan, population)}).with_row_index(f"{side.name}_id")
        for side in plan.sides
    )
    pairs = left.join(right, on="member").sort("right_id", "left_id")
    pairs.select(side.id_of(pl.col(f"{side.name}_id")) for side in plan.sides).sink_csv(folder / "truth.csv")


def _write_side(folder: Path, side: Side, plan: Plan, population: Population) -> NDArray[np.int32]:
    """Writes the file, and returns the member in each of its rows."""
    rng = population.rng
    members = rng.permutation(np.arange(side.rows, dtype=np.int32))
    is_duplicate = members >= len(side.members)
    members[is_duplicate] = rng.integers(len(side.members), size=side.rows - len(side.members))
    members += side.members.start
    with (folder / f"{side.name}.csv").open("wb") as file:
        for start in range(0, side.rows, _BATCH_ROWS):
            batch = slice(start, start + _BATCH_ROWS)
            columns = population.columns(members[batch], plan.fields)
            rates = np.where(is_duplicate[batch], plan.error_rate, side.first_copy_rate)
            corrupt_columns(columns, rates, plan.errors, rng)
            for column in columns.values():
                column[rng.random(len(column)) < plan.missing] = ""
            table = pl.DataFrame({field: column.tolist() for field, column in columns.items()})
            ids = side.id_of(pl.int_range(start, start + len(table))).alias("id")
            table.select(ids, pl.all().replace("", None)).write_csv(file, include_header=not start)
    return members
