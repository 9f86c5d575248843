"""One cell to one cleaned value, given its field and the conventions of its column."""

import re
from enum import StrEnum
from typing import NamedTuple

import polars as pl

from data_owner.cleaning.dates import ISO_DATE, YEARS, is_possible, is_possible_in_part, read_date
from data_owner.cleaning.rules import RULES
from data_owner.cleaning.words import clean_category, clean_code, clean_name, clean_number, clean_text, run_together
from data_owner.columns.headers import attributes_of
from data_owner.columns.vocabulary import LEADING_TITLES, MISSING, MISSING_UNLESS_NAME, TITLES, without_zero_fraction
from data_owner.reading import JOINER, Conventions, DayNumbers
from protocol.schema import Kind, Schema
from protocol.text import to_ascii

_PLAIN_WORDS = r"^[A-Za-z0-9]+(?:[ -][A-Za-z0-9]+)*$"
_TITLE = rf"\b(?:{'|'.join(TITLES + LEADING_TITLES)})\b"
_UNKNOWN_PART = "-00|-99"
_SUBSTANCE = re.compile(r"[a-z0-9]")
_NO_DATE = re.compile(r"[0\W]+|[9\W]{6,}")  # 0000-00-00 and 99/99/9999


class Fault(StrEnum):
    """What can be wrong with a cell that is not missing."""

    UNREADABLE = "unreadable"
    IMPOSSIBLE = "impossible"


class Cell(NamedTuple):
    """A cleaned value, or None if there is none, and what was wrong with the cell."""

    value: str | None
    fault: Fault | None = None


class CellRule:
    """Cleans the cells of one field. Calling it is the rule, and `shortcut` is a faster way for the usual cells."""

    def __init__(self, schema: Schema, field: str, conventions: Conventions) -> None:
        spec = schema.fields[field]
        self.kind = spec.kind
        self._rules = rules = RULES[schema.version]
        self._conventions = conventions
        self._attribute = attributes_of(schema)[field]
        self._is_category = self.kind is Kind.CATEGORY or (
            self.kind is Kind.CODE and self._attribute in rules.attribute_synonyms
        )
        self._synonyms = rules.attribute_synonyms.get(self._attribute, rules.category_synonyms)
        self._is_possible = is_possible_in_part if rules.partial_dates else is_possible
        self._has_day_zero = conventions.day_numbers in (DayNumbers.SAS, DayNumbers.UNIX)

        added = {marker.strip() for marker in (*schema.missing, *spec.missing)}
        self._exact_markers = conventions.nulls | added
        # A word that is also a name counts only in the very case that was listed: NULL, and not Ms Null.
        markers = MISSING | MISSING_UNLESS_NAME | set(map(to_ascii, added))
        self._markers = markers - MISSING_UNLESS_NAME if self.kind is Kind.NAME else markers
        # A marker such as 1900-01-01 is the same marker however the file spells it.
        self._marked_values = {self._value(marker) for marker in added if self.kind in (Kind.DATE, Kind.NUMBER)} - {""}

    def __call__(self, raw: str) -> Cell:
        content = self.content(raw)
        if not content:
            return Cell(None)
        value = self._value(content)
        if value in self._marked_values:
            return Cell(None)
        if not value:  # a title alone is no name, and no fault
            return Cell(None, None if self.kind is Kind.NAME else Fault.UNREADABLE)
        return Cell(value, Fault.IMPOSSIBLE if self.kind is Kind.DATE and not self._is_possible(value) else None)

    def content(self, raw: str) -> str:
        """The cell without whatever stands for a missing value."""
        if self._has_day_zero and without_zero_fraction(raw) == "0":
            return "" if "0" in self._exact_markers else raw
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

    def _value(self, content: str) -> str:
        match self.kind:
            case Kind.NAME:
                return clean_name(content, self._attribute) if self._rules.names_as_words else run_together(content)
            case Kind.TEXT:
                return clean_text(content)
            case Kind.CODE | Kind.CATEGORY:
                return clean_category(content, self._synonyms) if self._is_category else clean_code(content)
            case Kind.DATE:
                return read_date(content, self._conventions, self._rules)
            case Kind.NUMBER:
                return clean_number(content, self._conventions.decimal_mark or ".")

    def shortcut(self, cells: pl.Series) -> pl.Series:
        """What this rule gives for the plain cells of a column, found all at once. Null for every other cell."""
        if self.kind is Kind.DATE:
            values = cells.str.replace_all("-", "", literal=True)
            is_plain = cells.str.contains(ISO_DATE) & ~cells.str.contains(_UNKNOWN_PART)
            return values.set(~is_plain.fill_null(False) | values.is_in(self._marked_values), None)
        if self.kind is Kind.NUMBER or self._is_category:
            return cells.clear(len(cells))
        lowered = cells.str.to_lowercase()
        is_plain = cells.str.contains(_PLAIN_WORDS) & ~lowered.is_in(self._markers | MISSING_UNLESS_NAME)
        is_name_as_words = self.kind is Kind.NAME and self._rules.names_as_words
        if is_name_as_words:
            is_plain &= ~lowered.str.contains(_TITLE)
        if is_name_as_words or self.kind is Kind.TEXT:
            values = lowered.str.replace_all("-", " ", literal=True)
        else:
            values = lowered.str.replace_many([" ", "-"], ["", ""])
        return values.set(~is_plain.fill_null(False), None)

    def shortcut_faults(self, values: pl.Series) -> pl.Series:
        """The fault of each value that `shortcut` gave. Only a date can have one."""
        faults = values.clear(len(values))
        if self.kind is not Kind.DATE:
            return faults
        year = values.str.to_date("%Y%m%d", strict=False, cache=False).dt.year()
        is_real = year.is_between(YEARS[0], YEARS[-1]).fill_null(False)
        return faults.set(values.is_not_null() & ~is_real, Fault.IMPOSSIBLE.value)
