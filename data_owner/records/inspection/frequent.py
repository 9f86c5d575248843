"""The commonest values of a field, and which of them look like placeholders rather than people."""

import re
from typing import NamedTuple

import polars as pl

from protocol.schema import Kind

_TRACKED = 50_000  # so a value in more than one row in 50,000 is never forgotten
_SHOWN = 10
_STANDS_OUT = 5  # times the tenth commonest value; Smith is about three times the tenth surname

# What systems and clerks put where they have no value, as it is spelt after cleaning.
_PLACEHOLDERS = {
    Kind.DATE: re.compile(r"(0001|1753|1800|1900|1901)0101|1899123[01]|(2999|9999)1231|11111111"),
    Kind.NAME: re.compile(r"test|dummy|baby|babyboy|babygirl|infant|anon|anonymous|unnamed|noname|fnu|lnu|x+|z{2,}"),
    Kind.TEXT: re.compile(r"test|nfa|no fixed (abode|address)|homeless|x+"),
    Kind.CODE: re.compile(r"0{3,}|9{3,}|1{5,}|x+|0?123456789?0?|zz99.*"),
    Kind.NUMBER: re.compile(r"-9+|9{3,}"),
}


class Frequent(NamedTuple):
    """A value, the rows that have it, and whether it looks like a placeholder."""

    value: str
    rows: int
    is_suspicious: bool


class ValueCounts:
    """In bounded memory: after each batch the rarest values are forgotten, so a count may be a little low."""

    def __init__(self, kind: Kind, *, seeks_placeholders: bool) -> None:
        self._kind = kind
        self._placeholder = _PLACEHOLDERS.get(kind) if seeks_placeholders else None
        self._counts = pl.DataFrame(schema={"value": pl.String, "count": pl.UInt32})

    def add(self, values: pl.Series) -> None:
        """Count one more batch of cleaned values."""
        counts = pl.concat([self._counts, values.drop_nulls().rename("value").value_counts()])
        self._counts = counts.group_by("value").sum().top_k(_TRACKED, by=["count", "value"])

    def commonest(self) -> list[Frequent]:
        """The first ten, and any known placeholder among the rest. A value in one row alone is never shown."""
        ranked = self._counts.sort("count", "value", descending=[True, False]).rows()
        usual = ranked[:_SHOWN][-1][1] if ranked else 0
        placeholder = self._placeholder
        found = []
        for rank, (value, rows) in enumerate(ranked):
            is_suspicious = placeholder is not None and (rows >= _STANDS_OUT * usual or placeholder.fullmatch(value))
            if rows > 1 and (rank < _SHOWN or is_suspicious):
                shown = f"{value[:4]}-{value[4:6]}-{value[6:]}" if self._kind is Kind.DATE else value
                found.append(Frequent(shown, rows, bool(is_suspicious)))
        return found
