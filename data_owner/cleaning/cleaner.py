"""Whole columns at a time: of the distinct cells, the plain ones are cleaned together, and the others one by one."""

from functools import lru_cache

import polars as pl

from data_owner.cleaning.cells import CellRule, Conventions
from data_owner.cleaning.cleaned import Cleaned
from data_owner.cleaning.repeats import factorise
from data_owner.cleaning.survey import CACHED_VALUES, find_conventions
from data_owner.reading import DateOrder
from protocol.schema import Schema


class Cleaner:
    """Cleans any number of batches of one file, given its columns' conventions."""

    def __init__(self, schema: Schema, conventions: dict[str, Conventions]) -> None:
        self._columns = {field: ColumnCleaner(CellRule(schema, field, conventions[field])) for field in schema.fields}

    def clean(self, raw: pl.DataFrame) -> Cleaned:
        """`raw` has a String column for each field."""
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


def clean(raw: pl.DataFrame, schema: Schema, date_order: DateOrder | None = None) -> pl.DataFrame:
    """Clean a whole table that is already in memory, with a String column for each field. Null means missing."""
    return Cleaner(schema, find_conventions([raw], schema, date_order).conventions).clean(raw).values
