"""Columns that count time from a date of birth, and so give it back: a day number, an age in days, or `196003`.

Whatever the unit and the origin, the date is then a linear function of the numbers in a cell. So no spelling is listed
here. A function is fitted, and a column is refused if that puts most people within weeks of their birthday.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.exports.phrases import dates_in, numbers_in

WITHIN_A_YEAR = 200  # days either side
_WITHIN_DAYS = 20  # an age in years is so near for a ninth of the people, and an age in months for all
_SOME = 0.1  # of a column's cells; fewer may be dates of admission at birth

_Numbers = NDArray[np.float64]  # with NaN for a blank


class Counts:
    """`columns` are the kept cells of some hundred people, and `dates` their linked dates, by label."""

    def __init__(self, columns: Mapping[str, pl.Series], dates: Mapping[str, pl.Series]) -> None:
        self._dates = {label: _as_numbers(days) for label, days in dates.items()}
        self._measures: dict[str, list[_Numbers]] = {}
        self._ends: dict[str, _Numbers] = {}  # the columns that are dates, to which an age may run
        for header, cells in columns.items() if dates else ():
            days, numbers = list(map(_as_numbers, dates_in(cells))), [one.to_numpy() for one in numbers_in(cells)]
            self._measures[header] = [*numbers, *(one[:, None] for one in days)]
            if days:
                self._ends[header] = days[0]
            elif numbers and 10_000 < np.nanmedian(numbers[0][:, 0]) < 60_000:  # days since 1900, 1960 or 1970
                self._ends[header] = numbers[0][:, 0]

    def alone(self, header: str) -> Iterator[str]:
        """The dates that a column gives back by itself."""
        for label, days in self._dates.items():
            if any(_nearness(measure, days) <= _WITHIN_DAYS for measure in self._measures[header]):
                yield f"gives {label} back, as a date or as a count of time"

    def together(self, header: str, others: list[str]) -> Iterator[str]:
        """The dates that it gives back with others: as an age beside its date, or as years beside their months."""
        rests = {other: self._measures[other][0] for other in others if self._measures.get(other)}
        for label, days in self._dates.items():
            spans = [([other], self._ends[other] - days) for other in others if other in self._ends]
            for beside, span in [([], days), *spans]:
                for measure in self._measures[header] if header not in self._ends else self._measures[header][:1]:
                    if (nearness := _nearness(measure, span)) <= _WITHIN_DAYS:
                        yield _gives_back(label, beside)
                    for other, rest in rests.items() if nearness <= WITHIN_A_YEAR else ():
                        # If the other column needs no help, it is that one that is refused.
                        is_fine = other not in beside and _nearness(np.hstack([measure, rest]), span) <= _WITHIN_DAYS
                        if is_fine and _nearness(rest, span) > _WITHIN_DAYS:
                            yield _gives_back(label, [*beside, other])


def _gives_back(label: str, beside: list[str]) -> str:
    return f"gives {label} back, together with {' and '.join(map(repr, beside))}"


def _as_numbers(days: pl.Series) -> _Numbers:
    return days.to_physical().cast(pl.Float64).to_numpy()


def _nearness(measures: _Numbers, days: _Numbers) -> float:
    """Within how many days a linear function of the measures puts most people. Infinite if that would show nothing.

    It is fitted by least trimmed squares: again and again to the three fifths of the people whom it fits best, so that
    stray cells and two-digit years from another century do not tilt it.
    """
    is_filled = np.isfinite(measures).all(axis=1)
    values, places, counts = np.unique(measures[:, 0], return_inverse=True, return_counts=True)
    is_filler = (counts[places] > max(is_filled.sum() // 5, 1)) & (len(values) > 1)  # such as 0 for an unknown date
    is_used = is_filled & ~is_filler & np.isfinite(days)
    x, y = measures[is_used], days[is_used]
    # So many must be near: most, and more than the function could be fitted to by chance.
    needed = max(len(y) // 2 + 1, 3 * (x.shape[1] + 1), int(_SOME * is_filled.sum()))
    # Where everybody was born within months, any guess is near.
    if len(y) < needed or np.ptp(np.sort(y)[[len(y) // 4, 3 * len(y) // 4]]) < 8 * _WITHIN_DAYS:
        return np.inf
    x = x - np.median(x, axis=0)
    x = np.column_stack([x / np.maximum(np.median(np.abs(x), axis=0), 1e-9), np.ones(len(y))])
    misses = np.abs(x).max(axis=1)
    for _ in range(6):
        best = np.argsort(misses, kind="stable")[: max(3 * len(y) // 5, needed)]
        misses = np.abs(y - x @ np.linalg.lstsq(x[best], y[best])[0])
    return float(np.sort(misses)[needed - 1])
