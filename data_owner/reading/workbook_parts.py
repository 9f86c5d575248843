"""What must be known of a workbook before it is loaded: how large its sheets would be, and which rows they hide."""

import io
import posixpath
import re
import struct
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple
from xml.parsers import expat
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray
from olefile import OleFileIO

from data_owner.reading.limits import MAX_ELEMENT_BYTES, MAX_SHEET_CELLS, MAX_SHEET_TEXT_BYTES, MEGABYTE
from data_owner.reading.sheets import Sheet
from data_owner.reading.text import open_bytes
from protocol.errors import InputError

_BLOCK_BYTES = 2**16


class Tag(NamedTuple):
    """Where an XML element starts. Its names are without their prefixes, and the root has the `depth` 0."""

    name: str
    depth: int
    attributes: dict[str, str]


class Link(NamedTuple):
    """A reference to a part. Its `type` is a word such as `worksheet`."""

    id: str
    type: str
    part: str


class Package:
    """The parts of an xlsx, xlsb or ods file. They are found whatever the case and the slashes of their names."""

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._parts = {_key(part.filename): part for part in archive.infolist()}

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._parts

    @property
    def unpacked_bytes(self) -> int:
        """As the archive states them. Reading a part stops there too."""
        return sum(part.file_size for part in self._archive.infolist())

    def open(self, name: str) -> IO[bytes]:
        """The part's bytes."""
        return self._archive.open(self._parts[_key(name)])

    def mentions(self, name: str, word: bytes) -> bool:
        """Whether a part has this word anywhere, which is much quicker to learn than its tags."""
        with self.open(name) as file:
            end = b""
            while block := file.read(_BLOCK_BYTES):
                if word in end + block:
                    return True
                end = block[-len(word) :]
        return False

    def tags(self, name: str) -> Iterator[Tag]:
        """The elements of a part, without their text. None is kept in memory."""
        parser, found, depth = expat.ParserCreate(), list[Tag](), 0

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal depth
            found.append(Tag(_local(tag), depth, {_local(key): value for key, value in attributes.items()}))
            depth += 1

        def end(_: str) -> None:
            nonlocal depth
            depth -= 1

        parser.StartElementHandler, parser.EndElementHandler = start, end
        with self.open(name) as file:
            while block := file.read(_BLOCK_BYTES):
                parser.Parse(block)
                yield from found
                found.clear()
        parser.Parse(b"", True)
        yield from found

    @cached_property
    def main_part(self) -> str | None:
        """The name of the part that lists the sheets of an xlsx or xlsb workbook."""
        stated = [link.part for link in self.links("") if link.type == "officeDocument"]
        return next((name for name in (*stated, "xl/workbook.xml", "xl/workbook.bin") if name in self), None)

    def links(self, part: str) -> Iterator[Link]:
        """What a part refers to or, for no name, what the package does."""
        folder, name = posixpath.split(part)
        if (listed := posixpath.join(folder, "_rels", f"{name}.rels")) in self:
            for link in (tag.attributes for tag in self.tags(listed) if tag.name == "Relationship"):
                target = posixpath.join(folder, link["Target"])
                kind = link.get("Type", "").rpartition("/")[2]
                yield Link(link.get("Id", ""), kind, target if target in self else link["Target"])

    def linked_part(self, part: str, link_id: str) -> str:
        """The name of the part that another refers to by this ID."""
        return {link.id: link.part for link in self.links(part)}[link_id]


def _key(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/").lower()).lstrip("/")


def _local(name: str) -> str:
    return name.rpartition(":")[2]


# An xlsx sheet is searched with patterns, since a parser in Python would take several times as long as loading it.
_PREFIX = rb"(?:[\w.-]+:)?"
_ROW = re.compile(rb"<%brow(\s[^>]*|/)?>" % _PREFIX)
_ROW_NUMBER = re.compile(rb"""\sr\s*=\s*["'](\d+)""")
_HIDING = re.compile(rb"""\s(?:hidden\s*=\s*["'](?:1|true)|ht\s*=\s*["']0(?:\.0*)?)["']""")
_CELL = re.compile(rb"<%bc[\s/>]" % _PREFIX)
# A cell that is more than a format, with the letters and the number of its place if it states that.
_FILLED_CELL = re.compile(rb"""<%bc(?=[\s>])(?:[^>]*?\sr\s*=\s*["']([A-Za-z]+)(\d+))?[^>]*(?<!/)>(?!\s*</)""" % _PREFIX)
_SHARED_TEXT = re.compile(rb"""t\s*=\s*["']s["'][^>]*>\s*<%bv>\s*(\d{1,9})\s*<""" % _PREFIX)
_TEXT = re.compile(rb"<%bsi[\s/>]" % _PREFIX)
_TEXT_END = re.compile(rb"</%bsi\s*>|<%bsi\s*/>" % (_PREFIX, _PREFIX))


class Xlsx:
    """The library keeps a slot for every cell up to the furthest, and a copy of a shared text for each cell."""

    def __init__(self, path: Path, package: Package, main_part: str) -> None:
        self._path, self._package, self._main = path, package, main_part
        if self._text_bytes.sum() > MAX_SHEET_TEXT_BYTES:
            raise self._too_much_text("The sheets")

    def survey(self, sheet: Sheet) -> list[int]:
        """The numbers of the hidden rows. A sheet that is over a limit is refused as soon as that shows."""
        links = [
            tag.attributes["id"] for tag in self._package.tags(self._main) if (tag.name, tag.depth) == ("sheet", 2)
        ]
        hidden, number, rows, columns, cells, text = [], 0, 0, 0, 0, 0
        for xml in self._pieces(self._package.linked_part(self._main, links[sheet.place]), _CELL, b"row>"):
            for attributes in _ROW.findall(xml):  # a row that does not state its number follows the one before it
                number = int(stated[1]) if (stated := _ROW_NUMBER.search(attributes)) else number + 1
                if _HIDING.search(attributes):
                    hidden.append(number)
            if places := _FILLED_CELL.findall(xml):
                letters, numbers = {place[0] for place in places}, {place[1] for place in places}
                furthest = max(map(_column_number, letters))
                if b"" in letters:  # and so does a cell
                    furthest += max(len(_CELL.findall(row)) for row in xml.split(b"row>"))
                rows, columns = max(rows, *(int(one or number) for one in numbers)), max(columns, furthest)
                cells += len(places)
            if max(rows * columns, cells) > MAX_SHEET_CELLS:
                raise self._too_many_cells(sheet, rows, columns)
            text += int(self._text_bytes.take(list(map(int, _SHARED_TEXT.findall(xml))), mode="clip").sum())
            if text > MAX_SHEET_TEXT_BYTES:
                raise self._too_much_text(f"The cells of sheet {sheet.name!r}")
        return hidden

    @cached_property
    def _text_bytes(self) -> NDArray[np.int64]:
        """The size of each shared text's XML, and a 0 for a cell that refers to none of them."""
        stated = [link.part for link in self._package.links(self._main) if link.type == "sharedStrings"]
        parts = [name for name in (*stated, "xl/sharedStrings.xml") if name in self._package]
        pieces = self._pieces(parts[0], _TEXT, b"si>") if parts else ()
        sizes = [np.fromiter(map(len, _TEXT_END.split(xml)[:-1]), np.int64) for xml in pieces]
        return np.concatenate([*sizes, np.zeros(1, np.int64)])

    def _pieces(self, part: str, start: re.Pattern[bytes], end: bytes) -> Iterator[bytes]:
        """The part's XML in pieces that hold whole elements. `end` closes one, and `start` is found only inside one."""
        with self._package.open(part) as file:
            rest = b""
            while block := file.read(MEGABYTE):
                piece, found, rest = (rest + block).rpartition(end)
                yield piece + found
                if len(rest) > MAX_ELEMENT_BYTES:
                    if start.search(rest) or b">" not in rest:
                        raise self._too_large_element()
                    piece, found, rest = rest.rpartition(b">")  # such as the links that follow a sheet's rows
                    yield piece + found
            yield rest

    def _too_large_element(self) -> InputError:
        return InputError(
            f"A row or a text in {self._path} is larger than the limit of {MAX_ELEMENT_BYTES // MEGABYTE} MB. Shorten "
            "it, or check that this is the right file.",
            code="large-element",
            path=self._path,
            limit=MAX_ELEMENT_BYTES,
        )

    def _too_many_cells(self, sheet: Sheet, rows: int, columns: int) -> InputError:
        return InputError(
            f"Sheet {sheet.name!r} of {self._path} has cells as far as row {rows:,} and column {columns:,}, and the "
            f"limit is {MAX_SHEET_CELLS:,} cells, empty ones included. Delete any stray cell far from the others, or "
            "save the sheet as CSV.",
            code="large-workbook",
            path=self._path,
            limit=MAX_SHEET_CELLS,
        )

    def _too_much_text(self, what: str) -> InputError:
        return InputError(
            f"{what} of {self._path} hold more than the limit of {MAX_SHEET_TEXT_BYTES // MEGABYTE:,} MB of text. "
            "Remove its long notes, or save the sheet as CSV.",
            code="large-shared-text",
            path=self._path,
            limit=MAX_SHEET_TEXT_BYTES,
        )


def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27. No sheet has a column of five letters, so later ones need not be counted."""
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(letters[:5].upper())))


_LAST_ROW = 2**24  # LibreOffice's largest sheets end here
# The types of records, and the flag fDyZero of a row, from [MS-XLSB] and [MS-XLS].
_XLSB_ROW, _XLSB_SHEET, _XLSB_HIDDEN = 0, 156, 0x1000
_XLS_ROW, _XLS_SHEET, _XLS_END, _XLS_HIDDEN = 0x208, 0x85, 0x0A, 0x20


def hidden_in_ods(package: Package, sheet: Sheet) -> Iterator[int]:
    """The numbers of the hidden rows. A row's element stands for as many rows as it says."""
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


def hidden_in_xlsb(package: Package, main_part: str, sheet: Sheet) -> Iterator[int]:
    """The numbers of the hidden rows. A sheet's record has two numbers, and then its link's length and letters."""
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


def hidden_in_xls(path: Path, sheet: Sheet) -> Iterator[int]:
    """The numbers of the hidden rows. A sheet's record starts with the offset of its own records."""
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
