"""Whole batches at a time. Of a column's distinct cells, the plain ones are cleaned together, the others one by one."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from data_owner.cleaning.cells import CellRule
from data_owner.cleaning.distinct import factorise
from data_owner.cleaning.placeholders import without_frequent, without_known
from data_owner.cleaning.rules import RULES
from data_owner.reading import Conventions
from protocol.schema import Schema

CACHED_VALUES = 2**17  # for each field; more than the days of three centuries


@dataclass(frozen=True, repr=False)
class Cleaned:
    """Two frames of one shape, with a column for each field: the values, and each cell's `Fault` or null."""

    values: pl.DataFrame
    faults: pl.DataFrame


class Cleaner:
    """Cleans any number of batches, given each field's conventions."""

    def __init__(self, schema: Schema, conventions: Mapping[str, Conventions]) -> None:
        self._schema, self._conventions = schema, conventions
        self._frequent = {field: found.frequent for field, found in conventions.items()}
        self._columns = {field: ColumnCleaner(CellRule(schema, field, conventions[field])) for field in schema.fields}

    def clean(self, raw: pl.DataFrame) -> Cleaned:
        """`raw` has a String column for each field. A placeholder is missing, and so has no fault."""
        cells = self.clean_cells(raw)
        if not RULES[self._schema.version].placeholders:
            return cells
        values = without_known(cells.values, self._schema, self._conventions)
        values = without_frequent(values, self._schema, self._frequent)
        faults = (
            cells.faults[field].set(values[field].is_null() & cells.values[field].is_not_null(), None)
            for field in self._columns
        )
        return Cleaned(values, pl.DataFrame(faults))

    def clean_cells(self, raw: pl.DataFrame) -> Cleaned:
        """Each cell on its own, with the placeholders still there."""
        values, faults = {}, {}
        for field, column in self._columns.items():
            values[field], faults[field] = column.clean(raw[field])
        return Cleaned(pl.DataFrame(values), pl.DataFrame(faults))


class ColumnCleaner:
    """Applies one rule to columns, and remembers the cells that it has met lately."""

    def __init__(self, rule: CellRule) -> None:
        self._shortcut, self._shortcut_faults = rule.shortcut, rule.shortcut_faults
        self._rule = lru_cache(CACHED_VALUES)(rule)

    def clean(self, column: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The values, and each cell's fault."""
        distinct, places = factorise(column.fill_null(""))
        values = self._shortcut(distinct)
        faults, others = self._shortcut_faults(values), values.is_null().arg_true()
        cells = list(map(self._rule, distinct[others].to_list()))
        values.scatter(others, pl.Series([cell.value for cell in cells], dtype=pl.String))
        faults.scatter(others, pl.Series([cell.fault for cell in cells], dtype=pl.String))
        return values.gather(places), faults.gather(places)
