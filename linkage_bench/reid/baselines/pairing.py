"""Naming the pairs of an answer."""

from collections.abc import Sequence

import polars as pl

from linkage_bench.reid.arrays import Indices
from linkage_bench.reid.suite.layout import Pair

Matches = tuple[Indices, Indices]


def named(matches: Matches, left: Sequence[str] | pl.Series, right: Sequence[str] | pl.Series) -> list[Pair]:
    """The matches, with each position replaced by the name that it has on its side."""
    return [(left[ours], right[theirs]) for ours, theirs in zip(*(side.tolist() for side in matches), strict=True)]
