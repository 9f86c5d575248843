"""A table's columns as numbers or as categories, and the refusal of those that a method cannot use."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from data_owner.cleaning.words import DecimalMark, read_number
from data_owner.columns.vocabulary import MISSING, MISSING_UNLESS_NAME
from linkage_bench.reid.arrays import Floats
from linkage_bench.reid.tables import Sheet
from protocol.errors import InputError

LEAVE_OUT = "name the columns to use with --columns, or those to pass over with --exclude"

_NO_NUMBER = [*MISSING, *MISSING_UNLESS_NAME, ".", "-", "?"]
_LARGEST = 1e300  # beyond this a column's range overflows


@dataclass(frozen=True, repr=False)
class Variable:
    """`values` has NaN for a blank. A category's value is its place in alphabetical order, from 0."""

    position: int
    cells: pl.Series
    values: Floats
    is_numeric: bool


def read_variables(sheet: Sheet, positions: Sequence[int], categorical: Collection[int] = ()) -> list[Variable]:
    """Each column as numbers if it holds them and is not `categorical`, and otherwise as numbered categories."""
    numbers = _numbers(sheet, [at for at in positions if at not in categorical])
    variables = []
    for at in positions:
        cells = sheet.columns[at]
        values = numbers[at] if at in numbers else cells.rank("dense").cast(pl.Float64) - 1
        variables.append(Variable(at, cells, values.to_numpy(), at in numbers))
    return variables


def as_matrix(sheet: Sheet, variables: Sequence[Variable], user: str) -> Floats:
    """The variables side by side, with NaN for a blank. `user` names the method that refuses any text."""
    if text := [variable.position for variable in variables if not variable.is_numeric]:
        raise InputError(f"{user} needs numbers, but there is text in {sheet.names(text)}. Either {LEAVE_OUT}.")
    return np.column_stack([variable.values for variable in variables])


def complete_matrix(sheet: Sheet, positions: Sequence[int], user: str) -> Floats:
    """As `as_matrix`, for a method that also needs a number in every cell, and two records or more."""
    values = as_matrix(sheet, read_variables(sheet, positions), user)
    if len(blanks := np.argwhere(np.isnan(values))):
        row, column = blanks[0].tolist()
        raise InputError(
            f"{user} needs a number in every cell, but {sheet.name(positions[column])} has none in row "
            f"{sheet.rows[row]}. Fill in or remove such rows, or {LEAVE_OUT}."
        )
    if len(values) < 2:
        raise InputError(f"{user} needs at least two records, and {sheet.path} has one.")
    return values


def _numbers(sheet: Sheet, positions: Sequence[int]) -> dict[int, pl.Series]:
    """The columns that are mostly numbers. Where a column does not show its decimal mark, the others may."""
    cells = {at: _without_markers(sheet.columns[at]) for at in positions}
    marks: list[DecimalMark] = [".", ","] if any(c.str.contains(r",[0-9]").any() for c in cells.values()) else ["."]
    readings = {}
    for at, column in cells.items():
        by_mark = {mark: _read(column, mark) for mark in marks}
        most = max(reading.count() for reading in by_mark.values())
        if 2 * most > column.count():
            readings[at] = {mark: reading for mark, reading in by_mark.items() if reading.count() == most}
    shown = {mark for best in readings.values() if len(best) == 1 for mark in best}

    numbers = {}
    for at, best in readings.items():
        reading, *rivals = (best[mark] for mark in sorted(best, key=lambda mark: mark not in shown))
        is_open = rivals and len(shown) != 1 and not reading.equals(rivals[0])
        if is_open and cells[at].str.contains(",", literal=True).any():
            raise InputError(
                f"In {sheet.name(at)}, a comma before three digits may stand for decimals or thousands, and the table "
                "does not show which. Export it with a decimal point and without thousands separators."
            )
        if (is_unreadable := reading.is_null() & cells[at].is_not_null()).any():
            raise InputError(
                f"{sheet.name(at)} is mostly numbers, but row {sheet.first_row(is_unreadable)} holds something else. "
                f"Correct the cell, or {LEAVE_OUT}. If the column holds codes, `mask` takes it with --categorical."
            )
        numbers[at] = reading
    return numbers


def _without_markers(cells: pl.Series) -> pl.Series:
    return cells.set(cells.str.to_lowercase().is_in(_NO_NUMBER).fill_null(False), None)


def _read(cells: pl.Series, mark: DecimalMark) -> pl.Series:
    """Null where a cell is no number. The product's rule is slow, so it sees only what a plain cast cannot read."""
    plain = cells if mark == "." else cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    dressed = cells.filter(plain.cast(pl.Float64, strict=False).is_null()).drop_nulls().unique()
    spelled = {cell: read_number(cell, mark) for cell in dressed}
    texts = cells.replace_strict(spelled, default=plain, return_dtype=pl.String) if spelled else plain
    numbers = texts.cast(pl.Float64, strict=False)
    return numbers.set(~(numbers.abs() < _LARGEST).fill_null(True), None)
