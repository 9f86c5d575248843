"""A study's tables in the home. There are two sets, so that all four change at one moment, when the ledger is saved."""

from dataclasses import dataclass
from typing import Literal

import polars as pl
from pydantic import BaseModel, ValidationError

from data_owner.home.folder import Home
from data_owner.records.reading import ReadOptions
from data_owner.study.absent import ABSENT
from data_owner.study.roster import ROSTER, completed
from protocol.errors import InputError

_TABLES = ("roster", "absent", "set-aside", "reading")


class _Reading(BaseModel):
    """It is kept as a table of one cell, since it holds values from the file. Its version is that of all four.

    Version 2 has traces and sketches of every row, and has the options of a study that does not stand too.
    """

    version: Literal[1, 2] = 2
    options: ReadOptions | None


@dataclass(frozen=True, repr=False)
class Holdings:
    """The `roster`, the `absent`, the rows that the last file had `set_aside`, and how the `first` file was read."""

    roster: pl.DataFrame
    absent: pl.DataFrame
    set_aside: pl.DataFrame
    first: ReadOptions | None


def read_holdings(home: Home, slot: int | None) -> Holdings:
    """One set of tables. Before the first file there is none, and the tables are empty."""
    if slot is None:
        set_aside = pl.DataFrame(schema={"row": pl.UInt32, "reason": pl.String})
        return Holdings(ROSTER.to_frame(), ABSENT.to_frame(), set_aside, None)
    roster, absent, set_aside, reading = (home.read_table(f"{name}-{slot}") for name in _TABLES)
    try:
        first = _Reading.model_validate_json(reading.item()).options
    except ValidationError:
        raise InputError(
            f"The tables in {home.folder} were written by a later release. Upgrade Pivotlink.",
            code="home-unreadable",
            path=home.folder,
        ) from None
    return Holdings(completed(roster), absent, set_aside, first)


def write_holdings(home: Home, slot: int, holdings: Holdings) -> None:
    """Write the set that the ledger does not point to."""
    reading = pl.DataFrame({"json": [_Reading(options=holdings.first).model_dump_json()]})
    for name, table in zip(_TABLES, (holdings.roster, holdings.absent, holdings.set_aside, reading), strict=True):
        home.write_table(f"{name}-{slot}", table)


def erase_holdings(home: Home, slot: int) -> None:
    """Erase one set of tables, if the home has it."""
    for name in _TABLES:
        home.remove_table(f"{name}-{slot}")
