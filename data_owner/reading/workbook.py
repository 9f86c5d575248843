"""From an Excel or OpenDocument workbook to the table of one of its sheets.

One library, calamine, reads the cells of every format. It loads a sheet whole, so workbook_loading.py first holds the
workbook to the limits. It does not say which rows are hidden, so workbook_parts.py looks that up.
"""

import struct
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from itertools import islice
from pathlib import Path
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile

import polars as pl
from olefile.olefile import OleFileError
from python_calamine import CalamineError

from data_owner.messages.errors import Note
from data_owner.reading.limits import BATCH_BYTES, BATCH_ROWS, CELL_BYTES
from data_owner.reading.options import HiddenRows, ReadOptions
from data_owner.reading.sheets import Sheet, best_sheet, candidates
from data_owner.reading.table import EXACT_BELOW, HEADER_WITHIN_ROWS, PADDING, Header, Table, find_header, tidy
from data_owner.reading.workbook_loading import Loaded, open_within_limits
from protocol.errors import InputError

Rows = Iterator[tuple[int, Sequence[object]]]

_KEPT_BYTES = 6 * BATCH_BYTES  # cells are slow to convert, so those of the last reading are kept if they are no larger
_ROWS_LISTED = 5
_ZIP_ERRORS = (BadZipFile, EOFError, RuntimeError, zlib.error)
_FORMAT_ERRORS = (CalamineError, ExpatError, OleFileError, struct.error, LookupError, OverflowError, ValueError)


def open_workbook(path: Path, options: ReadOptions, expected: Collection[str]) -> Table:
    """The named sheet or, without a name, the visible one with most of the `expected` header keys."""
    with _clear_errors(path), open_within_limits(path) as workbook:

        def opened(sheet: Sheet) -> tuple[Sheet, Header, Loaded]:
            loaded = workbook.load(sheet)
            top = (list(map(_as_text, row)) for row in islice(_all_rows(loaded), HEADER_WITHIN_ROWS))
            return sheet, find_header(enumerate(top), expected), loaded

        sheet, header, loaded = best_sheet(map(opened, candidates(path, workbook.sheets, options.sheet)))
        skipped = _rows_to_skip(path, sheet, loaded, header, options.hidden_rows)
    inexact: set[int] = set()
    kept: dict[tuple[tuple[int, ...], frozenset[int], int | None], list[pl.DataFrame]] = {}

    def read(positions: Sequence[int], ids: Collection[int] = (), longest: int | None = None) -> Iterator[pl.DataFrame]:
        if (key := (tuple(positions), frozenset(ids), longest)) in kept:
            yield from kept[key]
            return
        kept.clear()
        batches, size = list[pl.DataFrame](), 0
        with _clear_errors(path):
            rows = ((n, [row[at] for at in positions]) for n, row in _records(loaded, header) if n not in skipped)
            for batch, batch_bytes in _batches(rows, positions, ids, longest, inexact.add):
                size += batch_bytes
                batches = [*batches, batch] if size <= _KEPT_BYTES else []
                yield batch
        if batches:
            kept[key] = batches

    description = f"sheet {sheet.name!r} of a workbook, with the header in row {header.position + 1}"
    notes = (Note(f"Hidden rows are left out: {len(skipped):,}.", code="hidden-rows-skipped"),) if skipped else ()
    return Table(description, header.cells, read, notes, inexact)


@contextmanager
def _clear_errors(path: Path) -> Iterator[None]:
    """The libraries' own messages may quote a cell."""
    try:
        yield
    except (*_FORMAT_ERRORS, *_ZIP_ERRORS):
        raise InputError(
            f"{path} cannot be opened as a workbook: it is damaged, has a password, or is some other document. "
            "Save it again as xlsx or CSV, without a password.",
            code="damaged-workbook",
            path=path,
        ) from None


def _rows_to_skip(path: Path, sheet: Sheet, loaded: Loaded, header: Header, choice: HiddenRows | None) -> set[int]:
    """A filter may have been set to leave people out, or only to look at some, so the owner has to say which."""
    if choice is HiddenRows.READ or not loaded.hidden:
        return set()
    hidden = [number for number, _ in _records(loaded, header) if number in loaded.hidden]
    if hidden and choice is None:
        first = ", ".join(map(str, hidden[:_ROWS_LISTED])) + (" and more" if len(hidden) > _ROWS_LISTED else "")
        rows = f"1 row, row {first}" if len(hidden) == 1 else f"{len(hidden):,} rows: {first}"
        raise InputError(
            f"In sheet {sheet.name!r} of {path}, a filter or a user has hidden {rows}.",
            code="hidden-rows",
            path=path,
            count=len(hidden),
            rows=hidden[:_ROWS_LISTED],
        )
    return set(hidden)


def _all_rows(loaded: Loaded) -> Iterator[Sequence[object]]:
    """From row 1, whichever is the first to hold anything."""
    return iter(()) if loaded.cells.start is None else loaded.cells.iter_rows()


def _records(loaded: Loaded, header: Header) -> Rows:
    """The rows below the header in which a spreadsheet would show anything, with their numbers."""
    for number, row in islice(enumerate(_all_rows(loaded), 1), header.position + 1, None):
        if row.count("") < len(row) and any(not isinstance(cell, str) or cell.strip(PADDING) for cell in row):
            yield number, row


def _as_text(cell: object) -> str:
    """The cell as a CSV file would hold it."""
    match cell:
        case float() if cell.is_integer() and abs(cell) < 1e15:  # a workbook keeps fifteen digits
            return str(int(cell))
        case float():
            return f"{cell:.15G}"
        case bool():
            return str(cell).lower()
        case date():
            return cell.isoformat()
        case _:
            return str(cell)


def _batches(
    rows: Rows, positions: Sequence[int], ids: Collection[int], longest: int | None, on_inexact: Callable[[int], None]
) -> Iterator[tuple[pl.DataFrame, int]]:
    """Each batch, and about how many bytes it takes."""
    places_of_ids = [(place, position) for place, position in enumerate(positions) if position in ids]
    numbers, cells, size = list[int](), list[str](), 0

    def batch() -> pl.DataFrame:
        width = len(positions)
        columns = {str(at): tidy(pl.Series(cells[place::width], dtype=pl.String)) for place, at in enumerate(positions)}
        return pl.DataFrame({"row": pl.Series(numbers, dtype=pl.UInt32), **columns}).with_columns(
            spare=0, sticks_out=False
        )

    for number, row in rows:
        texts = [cell[:longest] if isinstance(cell, str) else _as_text(cell) for cell in row]
        for place, position in places_of_ids:
            if isinstance(value := row[place], float) and value.is_integer():
                texts[place] = str(int(Decimal(repr(value))))
                if abs(value) >= EXACT_BELOW:
                    on_inexact(position)
        numbers.append(number)
        cells += texts
        size += sum(map(len, texts), CELL_BYTES * len(texts))
        if len(numbers) == BATCH_ROWS or size >= BATCH_BYTES:
            yield batch(), size
            numbers, cells, size = [], [], 0
    if numbers:
        yield batch(), size
