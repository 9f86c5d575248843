"""One cell to one cleaned value, given its field and the conventions of its column."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from data_owner.cleaning.cleaned import Fault
from data_owner.cleaning.dates import ISO_DATE, YEARS, clean_date, is_possible
from data_owner.cleaning.words import DecimalMark, clean_category, clean_code, clean_name, clean_number, clean_text
from data_owner.columns.vocabulary import MISSING, MISSING_UNLESS_NAME, without_zero_fraction
from data_owner.reading import JOINER, DateOrder
from protocol.schema import Kind, Schema
from protocol.text import to_ascii

PLAIN_WORDS = r"^[A-Za-z0-9]+(?:[ -][A-Za-z0-9]+)*$"
_UNKNOWN_PART = "-00|-99"
_SUBSTANCE = re.compile(r"[a-z0-9]")
_NO_DATE = re.compile(r"[0\W]+|[9\W]{6,}")  # 0000-00-00 and 99/99/9999


@dataclass(frozen=True)
class Conventions:
    """What a cell cannot show alone, and its whole column does."""

    date_order: DateOrder | None = None  # None where every date shows its own
    day_numbers: bool = False
    lost_zeros: bool = False  # six-digit dates have been through a column of numbers
    decimal_mark: DecimalMark = "."
    nulls: frozenset[str] = frozenset()


class Cell(NamedTuple):
    """A cleaned value, or None if there is none, and what was wrong with the cell."""

    value: str | None
    fault: Fault | None = None


class CellRule:
    """Cleans the cells of one field."""

    def __init__(self, schema: Schema, field: str, conventions: Conventions) -> None:
        spec = schema.fields[field]
        self.kind = spec.kind
        self._conventions = conventions
        added = {marker.strip() for marker in (*schema.missing, *spec.missing)}
        self._exact_markers = conventions.nulls | added
        # A word that is also a name counts only in the very case that was listed: NULL, and not Ms Null.
        markers = MISSING | MISSING_UNLESS_NAME | set(map(to_ascii, added))
        self._markers = markers - MISSING_UNLESS_NAME if self.kind is Kind.NAME else markers
        # A placeholder such as 1900-01-01 is the same placeholder however the file spells it.
        self._placeholders = {self._level(marker) for marker in added if self.kind in (Kind.DATE, Kind.NUMBER)} - {""}

    def __call__(self, raw: str) -> Cell:
        content = self.content(raw)
        if not content:
            return Cell(None)
        value = self._level(content)
        if value in self._placeholders:
            return Cell(None)
        if not value:
            return Cell(None, Fault.UNREADABLE)
        return Cell(value, Fault.IMPOSSIBLE if self.kind is Kind.DATE and not is_possible(value) else None)

    def shortcut(self, cells: pl.Series) -> pl.Series:
        """What this rule gives for the plain cells of a column, found all at once. Null for every other cell."""
        if self.kind is Kind.DATE:
            values = cells.str.replace_all("-", "", literal=True)
            is_plain = cells.str.contains(ISO_DATE) & ~cells.str.contains(_UNKNOWN_PART)
            return values.set(~is_plain.fill_null(False) | values.is_in(self._placeholders), None)
        if self.kind in (Kind.NAME, Kind.CODE, Kind.TEXT):
            lowered = cells.str.to_lowercase()
            is_plain = cells.str.contains(PLAIN_WORDS) & ~lowered.is_in(self._markers | MISSING_UNLESS_NAME)
            gap = " " if self.kind is Kind.TEXT else ""
            return lowered.str.replace_many([" ", "-"], [gap, gap]).set(~is_plain.fill_null(False), None)
        return cells.clear(len(cells))

    def shortcut_faults(self, values: pl.Series) -> pl.Series:
        """The fault of each value that `shortcut` gave. Only a date can have one."""
        faults = values.clear(len(values))
        if self.kind is not Kind.DATE:
            return faults
        year = values.str.to_date("%Y%m%d", strict=False, cache=False).dt.year()
        is_real = year.is_between(YEARS[0], YEARS[-1]).fill_null(False)
        return faults.set(values.is_not_null() & ~is_real, Fault.IMPOSSIBLE.value)

    def content(self, raw: str) -> str:
        """The cell without whatever stands for a missing value."""
        if JOINER in raw:
            return " ".join(without_zero_fraction(part) for part in map(self.content, raw.split(JOINER)) if part)
        raw = raw.strip()
        plain = to_ascii(raw)
        is_missing = (
            raw in self._exact_markers
            or without_zero_fraction(plain) in self._markers
            or plain in self._markers
            or not _SUBSTANCE.search(plain)
            or (self.kind is Kind.DATE and _NO_DATE.fullmatch(plain))
        )
        return "" if is_missing else raw

    def _level(self, content: str) -> str:
        match self.kind:
            case Kind.NAME:
                return clean_name(content)
            case Kind.TEXT:
                return clean_text(content)
            case Kind.CODE:
                return clean_code(content)
            case Kind.CATEGORY:
                return clean_category(content)
            case Kind.DATE:
                if (
                    self._conventions.lost_zeros
                    and len(digits := without_zero_fraction(content)) == 5
                    and digits.isdigit()
                ):
                    content = f"0{digits}"
                return clean_date(content, self._conventions.date_order or DateOrder.DMY, self._conventions.day_numbers)
            case Kind.NUMBER:
                return clean_number(content, self._conventions.decimal_mark)
