"""Global recoding: every value gives way to its ancestor in a hierarchy."""

from pathlib import Path

import numpy as np
import polars as pl

from linkage_bench.reid.arrays import Floats, Indices
from linkage_bench.reid.tables import Sheet, read_sheet
from protocol.errors import InputError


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

    def __init__(self, path: Path, level: int) -> None:
        tree = read_sheet(path)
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
