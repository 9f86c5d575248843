"""From a workbook to the table of one of its sheets."""

import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import takewhile
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import polars as pl
from python_calamine import CalamineError

from data_owner.records.reading.limits import BATCH_BYTES, BATCH_ROWS, CELL_BYTES, MAX_LOADED_BYTES, MEGABYTE
from data_owner.records.reading.table import EXACT_BELOW, HEADER_WITHIN_ROWS, Header, Table, find_header, tidy
from data_owner.records.reading.text import open_bytes
from data_owner.records.reading.workbook.cells import Rows, Sheet, as_text
from data_owner.records.reading.workbook.loaded import loaded_sheets
from data_owner.records.reading.workbook.package import Package, open_archive
from data_owner.records.reading.workbook.sizing import is_small, survives_loading
from data_owner.records.reading.workbook.streamed import streamed_sheets
from protocol.errors import InputError

_KEPT_BYTES = 6 * BATCH_BYTES  # XML is slow to read, so the columns of the last reading are kept if they are no larger
_ZIP_ERRORS = (BadZipFile, EOFError, RuntimeError, zlib.error)


def open_workbook(path: Path, sheet_name: str | None, expected: Collection[str]) -> Table:
    """The named sheet or, without a name, the visible one with most of the `expected` header keys."""
    with _clear_errors(path):
        sheet, header = _best_sheet(_candidates(_sheets(path), sheet_name), expected)
    inexact: set[int] = set()
    kept: dict[tuple[tuple[int, ...], frozenset[int], int | None], list[pl.DataFrame]] = {}

    def read(positions: Sequence[int], ids: Collection[int] = (), longest: int | None = None) -> Iterator[pl.DataFrame]:
        if (key := (tuple(positions), frozenset(ids), longest)) in kept:
            yield from kept[key]
            return
        kept.clear()
        batches, size = list[pl.DataFrame](), 0
        with _clear_errors(path):
            rows = (row for row in sheet.rows(positions) if row[0] > header.position + 1)
            for batch, batch_bytes in _batches(rows, positions, ids, longest, inexact.add):
                size += batch_bytes
                batches = [*batches, batch] if size <= _KEPT_BYTES else []
                yield batch
        if batches:
            kept[key] = batches

    description = f"sheet {sheet.name!r} of a workbook, with the header in row {header.position + 1}"
    return Table(description, header.cells, read, inexact=inexact)


def _sheets(path: Path) -> list[Sheet]:
    with open_bytes(path) as file:
        is_zip = file.read(2) == b"PK"
    if is_zip and Package(path).part("workbook.xml"):
        with open_archive(path) as archive:
            return loaded_sheets(path) if is_small(archive) else streamed_sheets(path)
    if not survives_loading(path):
        raise InputError(
            f"{path} cannot be loaded within {MAX_LOADED_BYTES // MEGABYTE:,} MB, the limit for a workbook that is not "
            "xlsx. It is very large, has a stray cell far from the others, or is damaged. Save it as xlsx or CSV.",
            code="large-workbook",
            path=path,
            limit=MAX_LOADED_BYTES,
        )
    return loaded_sheets(path)


@contextmanager
def _clear_errors(path: Path) -> Iterator[None]:
    """The libraries' own messages may quote a cell."""
    try:
        yield
    except (CalamineError, ParseError, LookupError, ValueError, *_ZIP_ERRORS):
        raise InputError(
            f"{path} cannot be opened as a workbook: it is damaged, has a password, or is some other document. "
            "Save it again as xlsx or CSV, without a password.",
            code="damaged-workbook",
            path=path,
        ) from None


def _candidates(sheets: list[Sheet], wanted: str | None) -> list[Sheet]:
    if wanted is None:
        found = [sheet for sheet in sheets if sheet.is_visible]
    else:
        found = [sheet for sheet in sheets if sheet.name.strip().casefold() == wanted.strip().casefold()]
    if not found:
        choices = ", ".join(repr(sheet.name) for sheet in sheets)
        lacking = "visible sheet" if wanted is None else f"sheet {wanted!r}"
        raise InputError(f"The workbook has no {lacking}.", code="no-such-sheet", sheets=choices)
    return found


def _best_sheet(sheets: list[Sheet], expected: Collection[str]) -> tuple[Sheet, Header]:
    found = [(sheet, _header(sheet, expected)) for sheet in sheets]
    sheet, header = max(found, key=lambda candidate: candidate[1].merit)
    equals = [other.name for other, its_header in found if its_header.matches == header.matches]
    if header.matches and len(equals) > 1:
        raise InputError(
            f"Several sheets have the columns: {', '.join(map(repr, equals))}.", code="several-sheets", sheets=equals
        )
    return sheet, header


def _header(sheet: Sheet, expected: Collection[str]) -> Header:
    top = takewhile(lambda row: row[0] <= HEADER_WITHIN_ROWS, sheet.rows(None))
    return find_header(((number - 1, list(map(as_text, cells))) for number, cells in top), expected)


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
        texts = [cell[:longest] if isinstance(cell, str) else as_text(cell) for cell in row]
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
