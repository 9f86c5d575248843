"""Sheets that the library loads whole."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from data_owner.records.reading.text import open_bytes
from data_owner.records.reading.workbook.cells import Rows, Sheet, is_filled


def loaded_sheets(path: Path) -> list[Sheet]:
    """Each is loaded when its rows are first asked for."""
    with open_bytes(path) as file:
        workbook = CalamineWorkbook.from_filelike(file)

    def sheet(name: str, is_visible: bool) -> Sheet:
        load = cache(partial(workbook.get_sheet_by_name, name))
        return Sheet(name, is_visible, lambda positions: _rows(load(), positions))

    return [
        sheet(about.name, about.visible == SheetVisibleEnum.Visible)
        for about in workbook.sheets_metadata
        if about.typ == SheetTypeEnum.WorkSheet
    ]


def _rows(sheet: CalamineSheet, positions: Sequence[int] | None) -> Rows:
    if sheet.start is not None:
        for number, row in enumerate(sheet.iter_rows(), 1):
            if row.count("") < len(row) and any(map(is_filled, row)):
                yield number, row if positions is None else [row[position] for position in positions]
