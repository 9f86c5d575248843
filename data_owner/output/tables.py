"""Tables as CSV that a spreadsheet opens as text, and the files of them that `link` and `dedupe` leave."""

import io
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple, Self

import polars as pl

from data_owner.messages.errors import Caution
from data_owner.output.destinations import CHANGES, RESULT, SET_ASIDE, Destination, FileInUseError, Form

# A formula that has apostrophes before it gets one more too, or `=1+1` and `'=1+1` would be written alike.
_FORMULA = r"^'*(\s*[=+\-@]|[\t\r])"
# As any program writes a measurement: with a decimal point or comma, and perhaps an exponent.
_NUMBER = r"^'* *[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)? *$"
# Semicolons and tabs are quoted too: they separate cells in some spreadsheets, and so could start a formula.
_NEEDS_QUOTES = r'[",;\t\r\n]'
_BYTES_AT_ONCE = 2**23  # making cells safe copies them, and they may be long notes


class Csv(NamedTuple):
    """A file's content, and how many cells or headers got an apostrophe to keep a spreadsheet from running them."""

    content: bytes
    disarmed: int

    @property
    def notes(self) -> list[str]:
        """What the owner is told of the apostrophes."""
        cause = f"Cells that were given an apostrophe, lest a spreadsheet run them as a formula: {self.disarmed:,}."
        return [cause] if self.disarmed else []


def as_csv(table: pl.DataFrame, headers: Iterable[str] | None = None, number: str = _NUMBER) -> Csv:
    """UTF-8 with commas. `headers` stand in for the table's own, which cannot repeat. A `number` is no formula."""
    lines = pl.DataFrame(
        pl.Series(str(at), [header]).append(cells.cast(pl.String))
        for at, (header, cells) in enumerate(zip(headers or table.columns, table, strict=True))
    )
    cells = pl.all()
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(number)
    disarmed = pl.when(is_formula).then("'" + cells).otherwise(cells)
    quoted = '"' + disarmed.str.replace_all('"', '""', literal=True) + '"'
    safe = pl.when(cells.str.contains(_NEEDS_QUOTES)).then(quoted).otherwise(disarmed).name.keep()
    content, formulas = io.BytesIO(), 0
    for some in lines.iter_slices(1 + int(_BYTES_AT_ONCE * lines.height // (1 + lines.estimated_size()))):
        some.select(safe).write_csv(content, include_header=False, quote_style="never")
        formulas += sum(some.select(is_formula.sum()).row(0))
    return Csv(content.getvalue(), formulas)


def write_table(table: pl.DataFrame, destination: Destination) -> list[str]:
    """Write a table, and return what the owner should be told."""
    csv = as_csv(table)
    return [*destination.write(csv.content), *csv.notes]


def write_table_or_spare(table: pl.DataFrame, destination: Destination) -> list[str]:
    """For a table that no home keeps. If its file is in use, it is written beside that, and the error says where."""
    try:
        return write_table(table, destination)
    except FileInUseError as error:
        out = destination.path
        names = (out.with_name(f"{out.stem}-{number}{out.suffix}") for number in count(2))
        write_table(table, replace(destination, path=(spare := next(one for one in names if not os.path.lexists(one)))))
        raise FileInUseError(
            f"{error} The result is in {spare}.", code="result-beside", path=out, spare=spare
        ) from None


def changes_path(out: Path) -> Path:
    """Where a standing study's changed keys are listed, beside the result."""
    return out.with_name(f"{out.stem}.changes.csv")


@dataclass(frozen=True)
class ResultFiles:
    """The result of `link`, and the lists beside it: the rows that were set aside, and a standing study's changes."""

    result: Destination
    set_aside: Destination
    changes: Destination | None

    @classmethod
    def claim(cls, out: str | os.PathLike[str], *, is_standing: bool, overwrite: bool, sparing: list[Path]) -> Self:
        """As `Destination.claim`, for all three."""
        result = Destination.claim(out, RESULT, overwrite=overwrite, sparing=sparing)

        def beside(path: Path, form: Form) -> Destination:
            return Destination.claim(path, form, overwrite=overwrite, sparing=[*sparing, result.path])

        set_aside = beside(result.path.with_name(f"{result.path.stem}.set-aside.csv"), SET_ASIDE)
        return cls(result, set_aside, beside(changes_path(result.path), CHANGES) if is_standing else None)

    @property
    def paths(self) -> list[Path]:
        """What no other output of the command may replace."""
        return [file.path for file in (self.result, self.set_aside, self.changes) if file]

    def write_set_aside(self, rows: pl.DataFrame, on_note: Callable[[str], None]) -> None:
        """List row numbers and reasons, and no cell. The home has them too, so a list that is in use stops nothing."""
        try:
            _write_list(rows, self.set_aside)
        except FileInUseError as error:
            on_note(Caution(str(error), code="list-in-use", path=self.set_aside.path))

    def write(
        self,
        lines: pl.DataFrame,
        set_aside: pl.DataFrame | None,
        changes: pl.DataFrame | None,
        on_note: Callable[[str], None],
    ) -> None:
        """Write the lists that there are, and then the result."""
        if set_aside is not None:
            self.write_set_aside(set_aside, on_note)
        try:
            if self.changes and changes is not None:
                _write_list(changes, self.changes)
            notes = write_table(lines, self.result)
        except FileInUseError as error:
            raise FileInUseError(
                f"{error} The run is finished, and nothing is lost.", code="result-in-use", **error.facts
            ) from None
        for note in notes:
            on_note(note)


def _write_list(rows: pl.DataFrame, destination: Destination) -> None:
    """There is no file while there are no rows, since one from an earlier run would mislead."""
    if rows.is_empty():
        destination.remove()
    else:
        write_table(rows, destination)
