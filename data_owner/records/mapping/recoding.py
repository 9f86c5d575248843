"""Reading one value as another, such as a sex of 1 as M."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import polars as pl

from data_owner.records.schemes.v1.cleaning.words import without_zero_fraction
from data_owner.reporting import Note
from protocol.errors import InputError

_LEADING_ZEROS = re.compile(r"0+(?=[0-9]+$)")


class Recoding:
    """The recodings of one field. Each cell is recoded once, so that two values can be swapped.

    In a column that is read by its value labels, `labels` has them, and a value is named by its code or its label.
    """

    def __init__(self, field: str, values: Sequence[tuple[str, str]], labels: Mapping[str, str]) -> None:
        self._field = field
        self._new: dict[str, str | None] = {}
        self._unmet: dict[str, str] = {}
        shown = {_key(code): label for code, label in labels.items()}
        for old, new in values:
            key, replacement = _key(shown.get(_key(old), old)), new.strip() or None
            if self._new.setdefault(key, replacement) != replacement:
                raise InputError(
                    f"One value of {field} is recoded in two ways. Case and leading zeros do not tell values apart.",
                    code="recoded-twice",
                    field=field,
                )
            self._unmet[key] = old

    def __call__(self, cells: pl.Series) -> pl.Series:
        """The cells, recoded."""
        changes = {}
        for cell in cells.drop_nulls().unique():
            if (key := _key(cell)) in self._new:
                changes[cell] = self._new[key]
                self._unmet.pop(key, None)
        return cells.replace(list(changes), pl.Series(changes.values(), dtype=pl.String)) if changes else cells

    def note(self) -> Note | None:
        """Names the values that no cell has held. They are the owner's own words, and so no cell's."""
        if not self._unmet:
            return None
        values = ", ".join(map(repr, self._unmet.values()))
        return Note(f"{self._field}: no cell holds {values}, so that recoding changes nothing.", code="recoding-unused")


def _key(value: str) -> str:
    """The same for 1, 1.0 and 01, and for f and F."""
    value = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    sign, number = ("-", value[1:]) if value.startswith("-") else ("", value)
    number = without_zero_fraction(number)
    return sign + number[zeros.end() if (zeros := _LEADING_ZEROS.match(number)) else 0 :]
