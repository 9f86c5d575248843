"""What cleaning gives: a survey of a whole file, and the values and faults of each batch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum

import polars as pl

from data_owner.reading import DateOrder, Precedent


class Fault(StrEnum):
    """What can be wrong with a cell that is not missing."""

    UNREADABLE = "unreadable"
    IMPOSSIBLE = "impossible"


@dataclass(frozen=True, repr=False)
class Cleaned:
    """Two frames of one shape, with a column for each field: the values, and each cell's `Fault` or null."""

    values: pl.DataFrame
    faults: pl.DataFrame


@dataclass(frozen=True, repr=False)
class Survey:
    """What a first pass over one file has shown, and the way to `clean` each batch of it that follows from that.

    `precedent` is all that `clean` knows of the whole file. A later file with it among its options is cleaned alike.
    """

    rows: int
    notes: list[str]
    date_orders: dict[str, DateOrder | None]
    clean: Callable[[pl.DataFrame], Cleaned]
    precedent: Mapping[str, Precedent]
