"""The sheets of an xlsx file, read a row at a time. Each cell has the value that the library would give it."""

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from functools import partial
from pathlib import Path
from string import digits
from weakref import WeakValueDictionary
from xml.etree.ElementTree import Element

from data_owner.records.reading.limits import MAX_SHARED_TEXT_BYTES, MEGABYTE
from data_owner.records.reading.workbook.cells import Rows, Sheet, is_filled
from data_owner.records.reading.workbook.package import Package, column_number, local_name
from protocol.errors import InputError

_BUILT_IN_FORMATS = {**{str(number): "d" for number in (*range(14, 23), 45, 47)}, "46": "[h]"}
_LITERALS = re.compile(r'"[^"]*"|[\\_*].')
_ELAPSED = re.compile(r"\[(h+|m+|s+)]", re.IGNORECASE)
_DATE_CODES = re.compile(r"^(?:\[[^]]*]|[^[])*?[dmyhs]", re.IGNORECASE)
_ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2})_")
_DAY_ZERO, _DAY_ZERO_OF_1904 = datetime(1899, 12, 30), 1462
_FALSE_LEAP_DAY = 60  # Excel counts a 29 February 1900
_MILLISECONDS = 86_400_000  # in a day

# A draft has one workbook open several times at once, and its texts are held once for all.
_OPEN: "WeakValueDictionary[tuple[Path, tuple[int, ...]], _Values]" = WeakValueDictionary()


def streamed_sheets(path: Path) -> list[Sheet]:
    """Only the texts that cells share are held in memory."""
    package = Package(path)
    links = [link.attrib for _, link in package.elements("_rels/workbook.xml.rels", 1)]
    targets = {link["Id"]: link["Target"] for link in links if link["Type"].endswith("/worksheet")}
    key = path.resolve(), package.checksums()
    values = _OPEN[key] = _OPEN.get(key) or _Values(package)
    sheets = []
    for parent, sheet in package.elements("workbook.xml", 2):
        about = {local_name(name): value for name, value in sheet.items()}
        if parent == "sheets" and (target := targets.get(about["id"])):
            rows = partial(_rows, package, target, values.of)
            sheets.append(Sheet(about["name"], about.get("state", "visible") == "visible", rows))
    return sheets


def _rows(package: Package, part: str, value: Callable[[Element], object], positions: Sequence[int] | None) -> Rows:
    """A row or a cell that does not state its place follows the one before it."""
    number = 0
    for parent, row in package.elements(part, 2):
        if parent != "sheetData":
            continue
        cells, position = {}, -1
        for cell in row:
            position = column_number(place.rstrip(digits)) if (place := cell.get("r")) else position + 1
            cells[position] = cell
        number = int(row.get("r") or number + 1)
        wanted = range(position + 1) if positions is None else positions
        found = [value(cells[at]) if at in cells else "" for at in wanted]
        if any(map(is_filled, found)) or any(map(is_filled, map(value, row))):
            yield number, found


class _Values:
    """What the cells of every sheet refer to: shared texts, and styles that make a number a date."""

    def __init__(self, package: Package) -> None:
        # As one run of bytes, the texts take no more memory than their XML has bytes.
        self._texts, self._ends = bytearray(), array("I", [0])
        for text in _shared_texts(package):
            self._texts += text.encode()
            self._ends.append(len(self._texts))
        settings = [element for _, element in package.elements("workbook.xml", 1)]
        is_1904 = any(one.get("date1904") in ("1", "true") for one in settings if local_name(one.tag) == "workbookPr")
        as_date = partial(_as_date, day_zero=_DAY_ZERO_OF_1904 * is_1904)
        self._styles: dict[str | None, Callable[[float], object]] = {}
        for style, code in enumerate(_number_formats(package)):
            code = _LITERALS.sub("", code).partition(";")[0]
            if _ELAPSED.search(code):
                self._styles[str(style)] = _as_duration
            elif _DATE_CODES.match(code):
                self._styles[str(style)] = as_date

    def of(self, cell: Element) -> object:
        """The value of a `c` element. An error, such as #N/A, is blank."""
        kind = cell.get("t", "n")
        if kind == "inlineStr":
            return "".join(_text(child) for child in cell if child.tag.endswith("is"))
        if not (stored := cell.findtext(cell.tag[:-1] + "v")) or kind == "e":
            return ""
        if kind == "s":
            index = int(stored)
            return self._texts[self._ends[index] : self._ends[index + 1]].decode()
        try:
            if kind == "n":
                return self._styles.get(cell.get("s"), float)(float(stored))
            if kind == "d":
                return (datetime if "T" in stored else time if ":" in stored else date).fromisoformat(stored)
        except OverflowError:  # no day of the calendar
            return float(stored)
        except ValueError:
            return stored
        return stored != "0" if kind == "b" else stored


def _shared_texts(package: Package) -> Iterator[str]:
    if part := package.part("sharedStrings.xml"):
        if part.file_size > MAX_SHARED_TEXT_BYTES:
            raise InputError(
                f"The distinct texts in {package.path} take {part.file_size // MEGABYTE:,} MB, and the limit is "
                f"{MAX_SHARED_TEXT_BYTES // MEGABYTE:,} MB. Remove its long notes, or save the sheet as CSV.",
                code="large-shared-text",
                path=package.path,
                limit=MAX_SHARED_TEXT_BYTES,
            )
        yield from (_text(item) for _, item in package.elements(part.filename, 1))


def _text(item: Element) -> str:
    """The plain text, or its runs in several fonts, without the phonetic guide that Japanese names may have."""
    namespace = item.tag[:-2]
    text = item.findtext(namespace + "t") or "".join(
        run.findtext(namespace + "t", "") for run in item.findall(namespace + "r")
    )
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text) if "_x" in text else text


def _number_formats(package: Package) -> Iterator[str]:
    """The format code of each style. The workbook's own codes are listed before the styles."""
    codes: dict[str | None, str] = dict(_BUILT_IN_FORMATS.items())
    if package.part("styles.xml"):
        for parent, element in package.elements("styles.xml", 2):
            if parent == "numFmts":
                codes[element.get("numFmtId")] = element.get("formatCode", "")
            elif parent == "cellXfs":
                yield codes.get(element.get("numFmtId"), "")


def _as_duration(days: float) -> timedelta:
    return timedelta(milliseconds=round(days * _MILLISECONDS))


def _as_date(days: float, day_zero: int) -> date | time:
    moment = _DAY_ZERO + _as_duration(days + day_zero + (days + day_zero < _FALSE_LEAP_DAY))
    return moment.time() if days < 1 else moment.date() if days.is_integer() else moment
