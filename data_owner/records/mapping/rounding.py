"""Noticing IDs that have been through a floating-point number, as in a spreadsheet, and have lost their last digits."""

import polars as pl

from data_owner.reporting import Caution

_DIGITS_KEPT = 15  # by Excel
_SCIENTIFIC = r"(?i)^-?[0-9](?:[.,][0-9]+e\+?|e\+)[0-9]{1,3}$"  # but 5E12 may well be a code
_LONG = rf"^[1-9][0-9]{{{_DIGITS_KEPT},}}$"
_ZEROS_TO_BE_SURE = 4  # sound IDs end in so many zeros, between them, one time in 10,000
# Among sound IDs, some end in zeros by chance. Rounded ones show if there are far more than that: the margin keeps a
# short file from a false alarm.
_TIMES_CHANCE, _MARGIN = 3, 8


class RoundedIds:
    """The signs of rounding in one column, over all its batches."""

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
