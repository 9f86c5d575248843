"""Reading a task's two tables, and naming the pairs of an answer."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from linkage_bench.reid.arrays import Indices
from linkage_bench.reid.suite.layout import Pair

Matches = tuple[Indices, Indices]


def read_sides(task: Path, *, as_text: bool = False) -> tuple[pl.DataFrame, pl.DataFrame]:
    left, right = (
        pl.read_csv(task / name, infer_schema=not as_text, infer_schema_length=None, glob=False)
        for name in ("left.csv", "right.csv")
    )
    return left, right


def named(matches: Matches, left: Sequence[str] | pl.Series, right: Sequence[str] | pl.Series) -> list[Pair]:
    return [(left[ours], right[theirs]) for ours, theirs in zip(*(side.tolist() for side in matches), strict=True)]
