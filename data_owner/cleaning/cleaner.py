"""Whole columns at a time: each distinct cell is cleaned once."""

from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from data_owner.cleaning.cells import CellRule, Habits
from data_owner.cleaning.dates import DateOrder
from data_owner.cleaning.survey import CACHED_VALUES, survey
from protocol.schema import Schema


@dataclass(frozen=True, repr=False)
class Cleaned:
    """Two frames of one shape, with a column for each field: the values, and each cell's `Fault` or null."""

    values: pl.DataFrame
    faults: pl.DataFrame


class Cleaner:
    def __init__(self, schema: Schema, habits: dict[str, Habits]) -> None:
        self._rules = {
            field: lru_cache(CACHED_VALUES)(CellRule(schema, field, habits[field])) for field in schema.fields
        }

    def clean(self, raw: pl.DataFrame) -> Cleaned:
        values, faults = {}, {}
        for field, rule in self._rules.items():
            column = raw[field].rename("raw")
            distinct = column.drop_nulls().unique()
            cells = list(map(rule, distinct.to_list()))
            lookup = distinct.to_frame().with_columns(
                value=pl.Series([cell.value for cell in cells], dtype=pl.String),
                fault=pl.Series([cell.fault for cell in cells], dtype=pl.String),
            )
            joined = column.to_frame().join(lookup, on="raw", how="left", maintain_order="left")
            values[field], faults[field] = joined["value"], joined["fault"]
        return Cleaned(pl.DataFrame(values), pl.DataFrame(faults))


def clean(raw: pl.DataFrame, schema: Schema, date_order: DateOrder | None = None) -> pl.DataFrame:
    """Clean a whole table that is already in memory, with a String column for each field. Null means missing."""
    return Cleaner(schema, survey([raw], schema, date_order).habits).clean(raw).values
