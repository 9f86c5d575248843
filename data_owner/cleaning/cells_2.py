"""One cell to one cleaned value. Text, codes, numbers and the markers of a missing value are encoding 1's."""

from dataclasses import dataclass, field

import polars as pl

from data_owner.cleaning import cells as v1
from data_owner.cleaning.cleaned import Fault
from data_owner.cleaning.dates_2 import DateStyle, is_possible, read_date
from data_owner.cleaning.words import DecimalMark, clean_code, clean_personal_name
from data_owner.columns.headers import Attribute, attributes_of
from data_owner.columns.vocabulary import (
    CATEGORY_SYNONYMS,
    LEADING_TITLES,
    MISSING_UNLESS_NAME,
    MONTHS,
    TITLES,
    without_zero_fraction,
)
from data_owner.reading import DayNumbers
from protocol.schema import Kind, Schema

_TITLE = rf"\b(?:{'|'.join(TITLES + LEADING_TITLES)})\b"
_YES_AND_NO = {word: level for word, level in CATEGORY_SYNONYMS.items() if level in ("y", "n")}
_SYNONYMS = {
    Attribute.SEX: {word: level for word, level in CATEGORY_SYNONYMS.items() if level in ("f", "m")},
    Attribute.BIRTH_MONTH: {word: str(number) for word, number in MONTHS.items()},
}


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """All that the cleaning of one field takes from the whole file, as plain data.

    `frequent` has the cleaned values that too many people share. For a name field they are whole names, as
    `placeholders.whole_name` gives them.
    """

    dates: DateStyle = field(default_factory=DateStyle)
    decimal_mark: DecimalMark = "."
    nulls: frozenset[str] = frozenset()
    frequent: frozenset[str] = field(default=frozenset(), repr=False)


class CellRule(v1.CellRule):
    """Cleans the cells of one field."""

    def __init__(self, schema: Schema, field: str, conventions: Conventions) -> None:
        self._attribute = attributes_of(schema)[field]
        self._dates = conventions.dates
        super().__init__(schema, field, v1.Conventions(decimal_mark=conventions.decimal_mark, nulls=conventions.nulls))

    def __call__(self, raw: str) -> v1.Cell:
        cell = super().__call__(raw)
        if self.kind is Kind.NAME:
            return v1.Cell(cell.value)  # a title alone is no name, and no fault
        return v1.Cell(cell.value) if cell.fault is Fault.IMPOSSIBLE and is_possible(cell.value or "") else cell

    def shortcut(self, cells: pl.Series) -> pl.Series:
        """What this rule gives for the plain cells of a column, found all at once. Null for every other cell."""
        if self._attribute in _SYNONYMS:
            return cells.clear(len(cells))
        if self.kind is not Kind.NAME:
            return super().shortcut(cells)
        names = cells.str.to_lowercase()
        is_plain = cells.str.contains(v1.PLAIN_WORDS) & ~names.is_in(self._markers | MISSING_UNLESS_NAME)
        return names.set(~is_plain | names.str.contains(_TITLE), None).str.replace_all("-", " ", literal=True)

    def content(self, raw: str) -> str:
        """The cell without whatever stands for a missing value. Day 0 is a real day to SAS and Unix."""
        if self._dates.day_numbers in (DayNumbers.SAS, DayNumbers.UNIX) and without_zero_fraction(raw) == "0":
            return "" if "0" in self._exact_markers else raw
        return super().content(raw)

    def _level(self, content: str) -> str:
        if self.kind is Kind.NAME:
            return clean_personal_name(content, self._attribute)
        if self.kind is Kind.DATE:
            return read_date(content, self._dates)
        if self.kind is Kind.CATEGORY or (self.kind is Kind.CODE and self._attribute in _SYNONYMS):
            code = clean_code(content)
            synonyms = _SYNONYMS.get(self._attribute, _YES_AND_NO)
            return (code.lstrip("0") or "0") if code.isdigit() else synonyms.get(code, code)
        return super()._level(content)
