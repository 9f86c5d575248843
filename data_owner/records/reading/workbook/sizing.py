"""Whether the library can load a workbook in the memory that it may have. It sets itself no bound, or aborts."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import numpy as np
from numpy.typing import NDArray

from data_owner.records.reading.limits import MAX_ELEMENT_BYTES, MAX_LOADED_BYTES, MEGABYTE
from data_owner.records.reading.workbook.package import column_number

_ROOM = 450 * MEGABYTE  # about four million cells
_SLOT_BYTES = 32  # the library has one for each place in the rectangle that holds a sheet's cells
_CELL_BYTES = 32  # and needs this much more for each cell while it loads the sheet, besides the size of its XML
_SHORT_BYTES = 100  # while no shared text is longer, it is not worth counting which cell has which
_COLUMNS = re.compile(rb'<c r="([A-Z]{1,3})\d')
_ROW = re.compile(rb'<c r="[A-Z]{1,3}(\d+)')
_SHARED = re.compile(rb' t="s"[^<]*<v>(\d{1,9})<')

_TRIAL = """
import contextlib, sys
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum
with contextlib.suppress(ImportError, OSError, ValueError):
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]),) * 2)
with contextlib.suppress(CalamineError):
    book = CalamineWorkbook.from_filelike(sys.stdin.buffer)
    sheets = [book.get_sheet_by_name(one.name) for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
"""


def survives_loading(path: Path) -> bool:
    """For the formats other than xlsx: whether another process can load it under the limit, where the OS sets one."""
    with path.open("rb") as file:
        command = [sys.executable, "-P", "-c", _TRIAL, str(MAX_LOADED_BYTES)]
        return subprocess.run(command, stdin=file, capture_output=True, check=False).returncode == 0


def is_small(archive: ZipFile) -> bool:
    """For xlsx, by an estimate that errs on the high side. XML that is not written in Excel's way counts as large."""
    parts = archive.infolist()
    if (need := sum(part.compress_size + part.file_size * part.filename.endswith("xml") for part in parts)) > _ROOM:
        return False
    shared = [part for part in parts if part.filename.lower().endswith("sharedstrings.xml")]
    texts = [length for part in shared for xml in _pieces(archive, part, b"si>") for length in _lengths(xml)]
    need += sum(part.file_size for part in shared) + _SLOT_BYTES * len(texts)
    lengths = np.array([*texts, 0])
    for part in parts:
        if "sheet" in part.filename.lower() and part.filename.lower().endswith("xml"):
            need += _sheet_bytes(archive, part, lengths, _ROOM - need)
    return need <= _ROOM


def _sheet_bytes(archive: ZipFile, part: ZipInfo, lengths: NDArray[np.int64], room: int) -> int:
    """It stops as soon as it has more than `room`."""
    need, rows, columns, longest = 0, 0, 0, int(lengths.max())
    for xml in _pieces(archive, part, b"row>"):
        letters = _COLUMNS.findall(xml)
        if len(xml) > MAX_ELEMENT_BYTES or xml.count(b"</c>") + xml.count(b":c>") > len(letters):
            return room + 1
        if letters:
            columns = max(columns, *(column_number(one.decode()) + 1 for one in set(letters)))
            rows = max([rows, *map(int, _ROW.findall(xml, xml.rfind(b'<c r="')))])
            need += len(letters) * _CELL_BYTES
        if longest <= _SHORT_BYTES:
            need += len(letters) * longest // 2
        else:
            need += int(lengths.take(list(map(int, _SHARED.findall(xml))), mode="clip").sum())
        if need + rows * columns * _SLOT_BYTES > room:
            break
    return need + rows * columns * _SLOT_BYTES


def _lengths(xml: bytes) -> Iterator[int]:
    return map(len, re.split(rb"</(?:\w+:)?si>|<si/>", xml)[:-1])


def _pieces(archive: ZipFile, part: ZipInfo, end: bytes) -> Iterator[bytes]:
    """The part's XML in pieces that stop after `end`, unless that is too long in coming."""
    with archive.open(part) as file:
        rest = b""
        while block := file.read(MEGABYTE):
            piece, found, rest = (rest + block).rpartition(end)
            if len(rest) > MAX_ELEMENT_BYTES:
                piece, rest = piece + found + rest, b""
            yield piece + found
        yield rest
