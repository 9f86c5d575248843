"""What must be known of an xlsx sheet before it is loaded: how large it would be, and which rows it hides.

The XML is searched with patterns, since a parser in Python would take several times as long as the loading itself.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from data_owner.records.reading.limits import MAX_ELEMENT_BYTES, MAX_SHEET_CELLS, MAX_SHEET_TEXT_BYTES, MEGABYTE
from data_owner.records.reading.sheets import Sheet
from data_owner.records.reading.workbook.package import Package
from protocol.errors import InputError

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
