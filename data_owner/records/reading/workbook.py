"""Excel and OpenDocument workbooks. The library holds one sheet in memory, which the formats cap at a million rows."""

from collections.abc import Callable, Collection, Iterator
from datetime import date
from decimal import Decimal
from itertools import islice
from pathlib import Path

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from data_owner.records.reading.table import (
    BATCH_ROWS,
    EXACT_BELOW,
    HEADER_WITHIN_ROWS,
    JOINER,
    Block,
    Header,
    Table,
    find_header,
    pick_columns,
)
from data_owner.records.reading.text import open_bytes
from data_owner.reporting import ignore
from protocol.errors import InputError


def open_workbook(path: Path, sheet_name: str | None, expected: Collection[str]) -> Table:
    """The named sheet or, without a name, the visible one with most of the `expected` header keys."""
    try:
        with open_bytes(path) as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheets = [workbook.get_sheet_by_name(name) for name in _candidates(workbook, sheet_name)]
    except CalamineError:
        raise InputError(
            f"{path} cannot be opened as a workbook: it is damaged, has a password, or is some other archive. "
            "Save it again as xlsx or CSV, without a password.",
            code="damaged-workbook",
            path=path,
        ) from None
    sheet, header = _best_sheet(sheets, expected)

    inexact: set[int] = set()

    def blocks(ids: Collection[int]) -> Iterator[Block]:
        rows = map(JOINER.join, _rows(sheet, ids, inexact.add))
        while block := list(islice(rows, BATCH_ROWS)):
            yield Block(pl.Series(block), JOINER)

    return Table(
        f"sheet {sheet.name!r} of a workbook, with the header in row {header.position + 1}",
        header.cells,
        lambda positions, ids=(): pick_columns(blocks(ids), header, positions),
        inexact=inexact,
    )


def _candidates(workbook: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        names = [sheet.name for sheet in sheets if sheet.name.strip().casefold() == wanted.strip().casefold()]
    if not names:
        choices = ", ".join(repr(sheet.name) for sheet in sheets)
        lacking = "visible sheet" if wanted is None else f"sheet {wanted!r}"
        raise InputError(f"The workbook has no {lacking}.", code="no-such-sheet", sheets=choices)
    return names


def _best_sheet(sheets: list[CalamineSheet], expected: Collection[str]) -> tuple[CalamineSheet, Header]:
    found = [(sheet, find_header(list(islice(_rows(sheet), HEADER_WITHIN_ROWS)), expected)) for sheet in sheets]
    sheet, header = max(found, key=lambda candidate: candidate[1].merit)
    equals = [other.name for other, its_header in found if its_header.matches == header.matches]
    if header.matches and len(equals) > 1:
        raise InputError(
            f"Several sheets have the columns: {', '.join(map(repr, equals))}.", code="several-sheets", sheets=equals
        )
    return sheet, header


def _rows(
    sheet: CalamineSheet, ids: Collection[int] = (), on_inexact: Callable[[int], None] = ignore
) -> Iterator[list[str]]:
    if sheet.start is not None:
        for row in sheet.iter_rows():
            texts = [cell if isinstance(cell, str) else _as_text(cell) for cell in row]
            for position in ids:
                if isinstance(number := row[position], float) and number.is_integer():
                    texts[position] = str(int(Decimal(repr(number))))
                    if abs(number) >= EXACT_BELOW:
                        on_inexact(position)
            yield texts


def _as_text(cell: object) -> str:
    match cell:
        case float() if cell.is_integer() and abs(cell) < 1e15:  # a workbook keeps fifteen digits
            return str(int(cell))
        case float():
            return f"{cell:.15G}"
        case date():
            return cell.isoformat()
        case _:
            return str(cell)
