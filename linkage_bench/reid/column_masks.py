"""Masking a column at a time: noise, global recoding and rank swapping. Each takes a level of difficulty."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl

from data_owner.reading import ReadOptions
from linkage_bench.reid.arrays import (
    Floats,
    Indices,
    correlations,
    square_root,
    standardise,
)
from linkage_bench.reid.tables import Sheet, read_sheet
from protocol.errors import InputError

# Additive Gaussian noise whose standard deviation is `share` times each column's.


def add_noise(values: Floats, share: float, rng: np.random.Generator) -> Floats:
    """The values, with independent noise added to each."""
    return values + share * standardise(values).deviation * rng.standard_normal(values.shape)


def add_correlated_noise(values: Floats, share: float, rng: np.random.Generator) -> Floats:
    """The noise has the table's own correlations, so the masked table keeps them."""
    noise = rng.standard_normal(values.shape) @ square_root(correlations(values))
    return values + share * standardise(values).deviation * noise


# Global recoding: every value gives way to its ancestor in a hierarchy.


def band_ends(column: Floats, level: int) -> tuple[Indices, Indices]:
    """For each record, the records with the least and the greatest value of its band.

    The hierarchy is a binary tree over the distinct values in order, so a band has 2 ** level of them. Those left
    over join the last band.
    """
    distinct, holders, places = np.unique(column, return_index=True, return_inverse=True)
    count = int(np.isfinite(distinct).sum())
    width = min(2**level, count)
    last = count // width - 1
    bands = np.minimum(places // width, last)
    return holders[bands * width], holders[np.where(bands == last, count, (bands + 1) * width) - 1]


def band_midpoints(values: Floats, level: int) -> Floats:
    """Each value replaced by the middle of its band, at this level of the hierarchy."""
    return np.column_stack([column[np.array(band_ends(column, level))].mean(axis=0) for column in values.T])


class Hierarchy:
    """A table whose first column has the values, under their column's header. Each further column is more general."""

    def __init__(self, path: Path, level: int, options: ReadOptions) -> None:
        tree = read_sheet(path, options)
        self._path = path
        self.header = tree.headers[0]
        if level >= len(tree.columns):
            raise InputError(f"{path} has {len(tree.columns) - 1} levels above its values. Lower --level.")
        for at, children in enumerate(tree.columns[: level + 1]):
            if children.has_nulls():
                raise InputError(f"Row {tree.first_row(children.is_null())} of {path} has a blank. Fill it in.")
            if at < level:
                edges = pl.DataFrame({"child": children, "parent": tree.columns[at + 1]})
                forks = edges.select(pl.col("parent") != pl.col("parent").first().over("child")).to_series()
                if forks.any():
                    raise InputError(
                        f"Row {tree.first_row(forks)} of {path} gives an entry of {tree.name(at)} a second parent. "
                        "A hierarchy is a tree: keep one."
                    )
        self._ancestors = dict(zip(tree.columns[0], tree.columns[level], strict=True))

    def recode(self, sheet: Sheet, position: int) -> pl.Series:
        """The column with each value replaced by its ancestor. A value that the hierarchy lacks is an error."""
        cells = sheet.columns[position]
        recoded = cells.replace_strict(self._ancestors, default=None, return_dtype=pl.String)
        if (is_unlisted := recoded.is_null() & cells.is_not_null()).any():
            raise InputError(
                f"The value of {sheet.name(position)} in row {sheet.first_row(is_unlisted)} is not in the first "
                f"column of {self._path}. Add it there, spelt the same way."
            )
        return recoded


# Rank swapping: within a column, records exchange values with others of nearly the same rank.


def widest_swap(records: int, percent: float) -> int:
    """In ranks. The decimal is taken as written, since 0.57 × 10,000 is just under 5,700 in floating point."""
    return int(Fraction(str(percent)) * records / 100)


def donors(column: Floats, percent: float, rng: np.random.Generator) -> Indices:
    """For each record, the record whose value it takes. Blanks stay where they are.

    Equal values rank at random. In the order of the rows, only the first and last holders of a common value could
    lose it, and a reader would know that all the rows between are true.
    """
    # The ties have a stream of their own, so that they do not disturb the draws of partners.
    by_rank = np.lexsort((rng.spawn(1)[0].random(len(column)), column))[: np.isfinite(column).sum()]
    sources = np.arange(len(column))
    sources[by_rank] = by_rank[_pair_ranks(len(by_rank), widest_swap(len(by_rank), percent), rng)]
    return sources


def swap_ranks(values: Floats, percent: float, rng: np.random.Generator) -> Floats:
    """Each column swapped on its own, between records whose ranks differ by up to `percent` of the records."""
    return np.column_stack([column[donors(column, percent, rng)] for column in values.T])


def _pair_ranks(count: int, widest: int, rng: np.random.Generator) -> list[int]:
    """From the lowest up, each free rank takes a random free partner within reach. At most one is left over."""
    partners = list(range(count))
    draws = iter(rng.random(count).tolist())
    within_reach = list(range(min(widest, count)))
    for rank in range(count):
        if rank + widest < count:
            within_reach.append(rank + widest)
        while partners[rank] == rank and within_reach:
            drawn = int(next(draws) * len(within_reach))
            within_reach[drawn], within_reach[-1] = within_reach[-1], within_reach[drawn]
            if (other := within_reach.pop()) > rank:  # ranks already passed are dropped as they are met
                partners[rank], partners[other] = other, rank
    return partners
