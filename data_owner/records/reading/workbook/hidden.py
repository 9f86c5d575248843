"""The numbers of the rows that a sheet of an ods, xlsb or xls workbook hides. The library does not tell them."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from olefile import OleFileIO

from data_owner.records.reading.sheets import Sheet
from data_owner.records.reading.text import open_bytes
from data_owner.records.reading.workbook.package import Package

_LAST_ROW = 2**24  # LibreOffice's largest sheets end here
# The types of records, and the flag fDyZero of a row, from [MS-XLSB] and [MS-XLS].
_XLSB_ROW, _XLSB_SHEET, _XLSB_HIDDEN = 0, 156, 0x1000
_XLS_ROW, _XLS_SHEET, _XLS_END, _XLS_HIDDEN = 0x208, 0x85, 0x0A, 0x20


def in_ods(package: Package, sheet: Sheet) -> Iterator[int]:
    """A row's element stands for as many rows as it says."""
    if not package.mentions("content.xml", b"visibility"):
        return
    place, depth_of_sheets, depth_of_cell, number = -1, None, None, 1
    for name, depth, attributes in package.tags("content.xml"):
        if depth_of_cell is not None and depth > depth_of_cell:  # a cell may hold a table of its own
            continue
        depth_of_cell = depth if name in ("table-cell", "covered-table-cell", "shapes") else None
        if name == "table" and depth_of_sheets in (None, depth):
            place, depth_of_sheets = place + 1, depth
            if place > sheet.place:
                return
        elif name == "table-row" and place == sheet.place:
            rows = range(number, min(number + int(attributes.get("number-rows-repeated", 1)), _LAST_ROW + 1))
            number = rows.stop
            if attributes.get("visibility", "visible") != "visible":
                yield from rows


def in_xlsb(package: Package, main_part: str, sheet: Sheet) -> Iterator[int]:
    """A sheet's record has two numbers, and then the length and the letters of its link."""
    with package.open(main_part) as file:
        record = list(_xlsb_records(file, _XLSB_SHEET))[sheet.place]
    link = record[12 : 12 + 2 * int.from_bytes(record[8:12], "little")].decode("utf-16-le")
    with package.open(package.linked_part(main_part, link)) as file:
        for record in _xlsb_records(file, _XLSB_ROW):
            row, flags = struct.unpack_from("<I6xH", record)
            if flags & _XLSB_HIDDEN:
                yield row + 1


def _xlsb_records(part: IO[bytes], wanted: int) -> Iterator[bytes]:
    """A record starts with its type and its length, which have seven bits in each byte, and an eighth for "more"."""
    file = io.BytesIO(content := part.read())

    def number() -> int:
        value = shift = 0
        while (byte := (file.read(1) or b"\0")[0]) & 0x80 and shift < 21:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value | (byte & 0x7F) << shift

    while file.tell() < len(content):
        kind, record = number(), file.read(number())
        if kind == wanted:
            yield record


def in_xls(path: Path, sheet: Sheet) -> Iterator[int]:
    """A sheet's record starts with the offset of its own records."""
    with open_bytes(path) as file, OleFileIO(file) as container:
        stream = container.openstream("Workbook" if container.exists("Workbook") else "Book").read()
    start = int.from_bytes(list(_xls_records(stream, 0, _XLS_SHEET))[sheet.place][:4], "little")
    for record in _xls_records(stream, start, _XLS_ROW):
        row, flags = struct.unpack_from("<H10xH", record)
        if flags & _XLS_HIDDEN:
            yield row + 1


def _xls_records(stream: bytes, at: int, wanted: int) -> Iterator[bytes]:
    kind = None
    while kind != _XLS_END and at + 4 <= len(stream):
        kind, length = struct.unpack_from("<HH", stream, at)
        at += 4 + length
        if kind == wanted:
            yield stream[at - length : at]
