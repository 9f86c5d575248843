"""A task in memory, and the shuffling and renaming that keep its truth out of its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from linkage_bench.reid.arrays import Floats
from linkage_bench.reid.suite.layout import PAIR_HEADERS, Pair
from linkage_bench.reid.tables import write_csv


@dataclass(frozen=True)
class Puzzle:
    """`schema` is for Pivotlink's own linkage, where the tables have variables in common."""

    left: pl.DataFrame
    right: pl.DataFrame
    truth: Sequence[Pair]
    schema: str | None = None

    def write(self, folder: Path, truth: Path) -> None:
        """Write what a solver sees into `folder`, and the true pairs to the file `truth`."""
        folder.mkdir(exist_ok=True)
        for name, table in (("left.csv", self.left), ("right.csv", self.right)):
            write_csv(folder / name, table.columns, table.get_columns())
        if self.schema:
            (folder / "schema.toml").write_text(self.schema, encoding="utf-8")
        write_pairs(truth, self.truth)


def write_pairs(path: Path, pairs: Sequence[Pair]) -> None:
    """Write the pairs as CSV, sorted, so that their order gives nothing away."""
    write_csv(
        path, PAIR_HEADERS, [pl.Series([pair[side] for pair in sorted(pairs)], dtype=pl.String) for side in (0, 1)]
    )


def labels(prefix: str, count: int) -> list[str]:
    """Numbered names that say nothing: v1, v2 and so on."""
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def as_table(values: Floats, prefix: str) -> pl.DataFrame:
    """The values as a table whose columns have numbered names."""
    return pl.DataFrame(values, schema=labels(prefix, values.shape[1]), orient="row")


def hide_rows(table: pl.DataFrame, prefix: str, rng: np.random.Generator) -> tuple[pl.DataFrame, list[str]]:
    """The rows in random order, numbered as they then lie; and the ID that each of the given rows got."""
    order, ids = rng.permutation(table.height), labels(prefix, table.height)
    return table[order].insert_column(0, pl.Series("id", ids)), [ids[place] for place in order.argsort()]


def hide_columns(table: pl.DataFrame, prefix: str, rng: np.random.Generator) -> tuple[pl.DataFrame, list[str]]:
    """The same for columns. The rows are shuffled too, and get no ID."""
    order, names = rng.permutation(table.width), labels(prefix, table.width)
    hidden = table.select(pl.nth(int(at)).alias(name) for at, name in zip(order, names, strict=True))
    return hidden[rng.permutation(table.height)], [names[place] for place in order.argsort()]


def same_records(
    left: pl.DataFrame, right: pl.DataFrame, rng: np.random.Generator, schema: str | None = None
) -> Puzzle:
    """Row i of one table is row i of the other."""
    (left, left_ids), (right, right_ids) = hide_rows(left, "L", rng), hide_rows(right, "R", rng)
    return Puzzle(left, right, list(zip(left_ids, right_ids, strict=True)), schema)
