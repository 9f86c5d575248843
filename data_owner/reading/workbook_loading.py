"""Loading a workbook's sheets within the limits. The library sets itself no bound, and aborts if memory runs out."""

import hashlib
import io
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary
from zipfile import ZipFile

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from data_owner.reading import workbook_parts
from data_owner.reading.limits import MAX_LOADED_BYTES, MAX_UNPACKED_BYTES, MEGABYTE
from data_owner.reading.sheets import Sheet
from data_owner.reading.text import open_bytes
from data_owner.reading.workbook_parts import Package
from protocol.errors import InputError

_Survey = Callable[[Sheet], Iterable[int]]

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


@dataclass(frozen=True, repr=False)
class Loaded:
    """A sheet's cells, and the numbers of the rows that it hides."""

    cells: CalamineSheet
    hidden: frozenset[int]


# A command may have one workbook open several times at once. Its sheets are then held once, by the file's digest.
_IN_USE: "WeakValueDictionary[tuple[bytes, int], Loaded]" = WeakValueDictionary()


class Workbook:
    """`survey` gives a sheet's hidden rows, and may refuse the sheet, so it comes before the loading."""

    def __init__(self, book: CalamineWorkbook, digest: bytes, survey: _Survey) -> None:
        self._book, self._digest, self._survey = book, digest, survey
        self.sheets = [
            Sheet(place, about.name, about.visible == SheetVisibleEnum.Visible)
            for place, about in enumerate(book.sheets_metadata)
            if about.typ == SheetTypeEnum.WorkSheet
        ]

    def load(self, sheet: Sheet) -> Loaded:
        """The whole sheet."""
        if (loaded := _IN_USE.get((self._digest, sheet.place))) is None:
            rows, cells = self._survey(sheet), self._book.get_sheet_by_index(sheet.place)
            last = cells.end[0] + 1 if cells.end else 0  # some sheets hide a million empty rows
            loaded = _IN_USE[self._digest, sheet.place] = Loaded(cells, frozenset(row for row in rows if row <= last))
        return loaded


@contextmanager
def open_within_limits(path: Path) -> Iterator[Workbook]:
    """A workbook of any format, unless it is over a limit."""
    with open_bytes(path) as file:
        survey = _check(path, Package(ZipFile(file)) if file.read(2) == b"PK" else None)
        file.seek(0)
        content = file.read()
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            yield Workbook(book, hashlib.sha256(content).digest(), survey)


def _check(path: Path, package: Package | None) -> _Survey:
    """Hold the whole workbook to the limits of its format, and say how to survey its sheets."""
    if package is None:
        _try_elsewhere(path)
        return partial(workbook_parts.hidden_in_xls, path)
    if package.unpacked_bytes > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} takes {package.unpacked_bytes // MEGABYTE:,} MB when it is unpacked, and the limit for a workbook "
            f"is {MAX_UNPACKED_BYTES // MEGABYTE:,} MB. Save the sheet as CSV.",
            code="large-workbook",
            path=path,
            limit=MAX_UNPACKED_BYTES,
        )
    if (main := package.main_part) and not main.lower().endswith(".bin"):
        return workbook_parts.Xlsx(path, package, main).survey
    _try_elsewhere(path)
    return (
        partial(workbook_parts.hidden_in_xlsb, package, main)
        if main
        else partial(workbook_parts.hidden_in_ods, package)
    )


def _try_elsewhere(path: Path) -> None:
    """For the formats other than xlsx: another process must be able to load it under the limit, if the OS sets one."""
    with path.open("rb") as file:
        command = [sys.executable, "-P", "-c", _TRIAL, str(MAX_LOADED_BYTES)]
        if subprocess.run(command, stdin=file, capture_output=True, check=False).returncode:
            raise InputError(
                f"{path} cannot be loaded within {MAX_LOADED_BYTES // MEGABYTE:,} MB, the limit for a workbook that is "
                "not xlsx. It is very large, has a stray cell far from the others, or is damaged. Save it as xlsx or "
                "CSV.",
                code="large-workbook",
                path=path,
                limit=MAX_LOADED_BYTES,
            )
