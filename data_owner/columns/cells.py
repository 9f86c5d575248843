"""What is done to a column's cells on their way to a field: recoding, value labels, and noticing rounded IDs."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import polars as pl

from data_owner.columns.vocabulary import without_zero_fraction
from data_owner.messages.errors import Caution, Note
from protocol.errors import InputError

_LEADING_ZEROS = re.compile(r"0+(?=[0-9]+$)")

_DIGITS_KEPT = 15  # by Excel
_SCIENTIFIC = r"(?i)^-?[0-9](?:[.,][0-9]+e\+?|e\+)[0-9]{1,3}$"  # but 5E12 may well be a code
_LONG = rf"^[1-9][0-9]{{{_DIGITS_KEPT},}}$"
_ZEROS_TO_BE_SURE = 4  # sound IDs end in so many zeros, between them, one time in 10,000
# Among sound IDs, some end in zeros by chance. Rounded ones show if there are far more than that: the margin keeps a
# short file from a false alarm.
_TIMES_CHANCE, _MARGIN = 3, 8


class Recoding:
    """Reads values of one field as others, such as a sex of 1 as M. Each cell is recoded once, so two can be swapped.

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
        cause = f"{self._field}: no cell holds {values}, so that recoding changes nothing."
        return Note(cause, code="recoding-unused", field=self._field)


def _key(value: str) -> str:
    """The same for 1, 1.0 and 01, and for f and F."""
    value = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    sign, number = ("-", value[1:]) if value.startswith("-") else ("", value)
    number = without_zero_fraction(number)
    return sign + number[zeros.end() if (zeros := _LEADING_ZEROS.match(number)) else 0 :]


def unnumbered(labels: Mapping[str, str], *, surely: bool) -> dict[str, str]:
    """What to read in place of each value label that starts with its own code, as `1. Male` does.

    Punctuation shows that the code only numbers the label. After a mere space or hyphen it may be a part of the value,
    as in `5 mg` or `12 High Street`. It is then dropped if all the labels have one and still differ without it, or if
    `surely` says to drop it in any case, as for a sex.
    """
    marked, bare = dict[str, str](), dict[str, str]()
    for code, label in labels.items():
        if start := re.match(rf"[\[(]?{re.escape(code)}([\]).:= -]+)(?=[^\W\d])", label):
            (bare if start[1].isspace() or start[1] == "-" else marked)[label] = label[start.end() :]
    all_differ = len({*marked.values(), *bare.values()}) == len(labels) > 1
    return marked | bare if surely or all_differ else marked


class RoundedIds:
    """The signs that a column's IDs have been through a floating-point number, and have lost their last digits."""

    def __init__(self) -> None:
        self._scientific: list[pl.Series] = []  # the rows of each batch
        self._zeroed: list[pl.Series] = []
        self._long = 0
        self._extra_digits = 0
        self._by_chance = 0.0

    def add(self, rows: pl.Series, ids: pl.Series) -> None:
        """Count these rows' IDs too."""
        self._scientific.append(rows.filter(ids.str.contains(_SCIENTIFIC)))
        is_long = ids.str.contains(_LONG)
        rows, ids = rows.filter(is_long), ids.filter(is_long)
        is_first = ids.is_first_distinct()  # an ID that many rows share is one piece of evidence
        rows, ids = rows.filter(is_first), ids.filter(is_first)
        endings = ids.str.slice(_DIGITS_KEPT)
        self._zeroed.append(rows.filter(endings.str.contains("^0+$")))
        self._long += len(ids)
        self._extra_digits += int(endings.str.len_bytes().sum())
        self._by_chance += float((0.1 ** endings.str.len_bytes().cast(pl.Float64)).sum())

    def caution(self, header: str, is_person: bool, is_inexact: bool) -> Caution | None:
        """`is_inexact` says that the file stores some of these IDs in a type that cannot hold all their digits."""
        zeroed = sum(map(len, self._zeroed))
        if any(map(len, self._scientific)):
            sign = f"are written with an exponent ({_count(self._scientific)})"
        elif is_inexact:
            sign = "are too long for the floating-point numbers that they are stored as"
        elif (zeroed == self._long and self._extra_digits >= _ZEROS_TO_BE_SURE) or (
            zeroed > _TIMES_CHANCE * self._by_chance + _MARGIN
        ):
            sign = f"have only zeros after their {_DIGITS_KEPT}th digit ({_count(self._zeroed)})"
        else:
            return None
        harm = "Different people may be taken for one" if is_person else "The result may name the wrong records"
        return Caution(
            f"IDs in the column {header!r} {sign}, so a spreadsheet or another program has probably rounded them. "
            f"{harm}. Export the column again from its source, as text.",
            code="rounded-ids",
            header=header,
        )


def _count(rows: list[pl.Series]) -> str:
    found = pl.concat(rows)
    return f"{len(found):,}, the first in row {found[0]}"
