"""Whole columns at a time: plain cells are cleaned together, and each of the others once."""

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
        self._columns = {field: _ColumnCleaner(CellRule(schema, field, habits[field])) for field in schema.fields}

    def clean(self, raw: pl.DataFrame) -> Cleaned:
        values, faults = {}, {}
        for field, column in self._columns.items():
            values[field], faults[field] = column.clean(raw[field])
        return Cleaned(pl.DataFrame(values), pl.DataFrame(faults))


class _ColumnCleaner:
    def __init__(self, rule: CellRule) -> None:
        self._shortcut = rule.shortcut
        self._rule = lru_cache(CACHED_VALUES)(rule)

    def clean(self, column: pl.Series) -> tuple[pl.Series, pl.Series]:
        plain = self._shortcut(column)
        others = column.set(plain.is_not_null(), None).to_frame("raw")
        distinct = others["raw"].drop_nulls().unique()
        cells = list(map(self._rule, distinct.to_list()))
        lookup = distinct.to_frame().with_columns(
            value=pl.Series([cell.value for cell in cells], dtype=pl.String),
            fault=pl.Series([cell.fault for cell in cells], dtype=pl.String),
        )
        found = others.join(lookup, on="raw", how="left", maintain_order="left")
        return plain.fill_null(found["value"]), found["fault"]


def clean(raw: pl.DataFrame, schema: Schema, date_order: DateOrder | None = None) -> pl.DataFrame:
    """Clean a whole table that is already in memory, with a String column for each field. Null means missing."""
    return Cleaner(schema, survey([raw], schema, date_order).habits).clean(raw).values
