"""Large tasks, made with arrays and written a batch at a time. The code that makes one record is their reference."""

from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linkage_bench.people.bulk.errors import corrupt_columns
from linkage_bench.people.bulk.population import Crowd
from linkage_bench.people.plan import Plan, Side
from linkage_bench.people.population import Population

_BATCH_ROWS = 100_000


def write_in_bulk(folder: Path, plan: Plan, population: Population, seed: int) -> None:
    """Write left.csv, right.csv and truth.csv."""
    rng = np.random.default_rng(seed)
    crowd = Crowd(population, plan.people, rng)
    left, right = (
        pl.LazyFrame({"member": _write_side(folder, side, plan, crowd, rng)}).with_row_index(f"{side.name}_id")
        for side in plan.sides
    )
    pairs = left.join(right, on="member").sort("right_id", "left_id")
    pairs.select(_id(side, pl.col(f"{side.name}_id")) for side in plan.sides).sink_csv(folder / "truth.csv")


def _id(side: Side, row: pl.Expr) -> pl.Expr:
    return pl.format(f"{side.id_prefix}{{}}", row).alias(f"{side.name}_id")


def _write_side(folder: Path, side: Side, plan: Plan, crowd: Crowd, rng: np.random.Generator) -> NDArray[np.int32]:
    """Write the file, and return the member in each of its rows."""
    members = rng.permutation(np.arange(side.rows, dtype=np.int32))
    repeated = members >= len(side.members)
    members[repeated] = rng.integers(len(side.members), size=side.repeats)
    members += side.members.start
    with (folder / f"{side.name}.csv").open("wb") as file:
        for start in range(0, side.rows, _BATCH_ROWS):
            batch = slice(start, start + _BATCH_ROWS)
            columns = crowd.columns(members[batch], plan.fields)
            corrupt_columns(columns, np.where(repeated[batch], plan.error_rate, side.first_copy_rate), plan.errors, rng)
            for column in columns.values():
                column[rng.random(len(column)) < plan.missing] = ""
            table = pl.DataFrame({field: column.tolist() for field, column in columns.items()})
            ids = _id(side, pl.int_range(start, start + len(table))).alias("id")
            table.select(ids, pl.all().replace("", None)).write_csv(file, include_header=not start)
    return members
