"""From a text file to its rows and their cells, a block at a time.

Most lines need only be split, which polars does. The csv module reads the few in which quotation marks do more than
enclose a cell. Neither will do alone: the csv module takes three times as long over unquoted lines, and polars' CSV
reader rejects `5'10"` and cannot tell a short row from one whose last cell is blank.
"""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import polars as pl

from data_owner.reading.limits import MAX_BROKEN_CELL_CHARACTERS, MAX_ROW_CHARACTERS, too_long
from data_owner.reading.options import Quotes
from data_owner.reading.table import HEADER_WITHIN_ROWS, JOINER, Block
from data_owner.reading.text import open_text
from protocol.errors import InputError

BLOCK_CHARACTERS = 2**22  # enough rows for column-wise work to pay, in a few megabytes

# The module's own limit would refuse a long note. It holds for the whole process, so it is only ever raised.
csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS + 1))


@dataclass(frozen=True)
class Delimited:
    """One way to read a text file. Its first row starts after `preamble` characters."""

    path: Path
    encoding: str
    preamble: int
    separator: str
    quotes: Quotes

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """The text from the first row on."""
        with open_text(self.path, self.encoding) as text:
            text.read(self.preamble)
            yield text

    def top_rows(self) -> Iterator[list[str]]:
        """The rows among which the header may be."""
        if self.quotes is Quotes.TEXT:
            yield from (line.split(self.separator) for line in self._top_lines())
        else:
            with suppress(csv.Error):  # a quotation that is left open, which reading the rows will report
                yield from _lenient(self._top_lines(), self.separator)

    def blocks(self) -> Iterator[Block]:
        """All the rows."""
        with self.open() as text:
            yield from split_rows(text, self.separator, path=self.path, quotes=self.quotes)

    def _top_lines(self) -> Iterator[str]:
        with self.open() as text:
            for number in range(1, HEADER_WITHIN_ROWS + 1):
                if len((line := text.readline(MAX_ROW_CHARACTERS + 1)).removesuffix("\n")) > MAX_ROW_CHARACTERS:
                    raise too_long(self.path, f"Row {number}", MAX_ROW_CHARACTERS)
                if line:
                    yield line


def _lenient(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def stretches(text: TextIO, characters: int = BLOCK_CHARACTERS) -> Iterator[str]:
    """The text in pieces of whole lines. A line that is over the limit may be cut."""
    while stretch := text.read(characters) + text.readline(MAX_ROW_CHARACTERS + 1):
        yield stretch


def split_rows(
    text: TextIO,
    separator: str,
    block_characters: int = BLOCK_CHARACTERS,
    path: object = "the file",
    quotes: Quotes = Quotes.CSV,
) -> Iterator[Block]:
    """Where nothing is quoted, a row is a line, and the csv module is not needed."""
    rows = 0
    for stretch in stretches(text, block_characters):
        lines = pl.Series([stretch.removesuffix("\n")]).str.split("\n").explode()
        is_quoted = quotes is Quotes.CSV and '"' in stretch
        if (lines.str.len_bytes() > MAX_ROW_CHARACTERS).any():
            for at in (lines.str.len_chars() > MAX_ROW_CHARACTERS).arg_true():
                above = lines[:at].append(pl.Series([""]))
                above = _unquote(above, io.StringIO(), separator, rows).lines if is_quoted else above
                raise too_long(path, f"Row {rows + len(above):,}", MAX_ROW_CHARACTERS)
        block = _unquote(lines, text, separator, rows) if is_quoted else Block(lines, separator)
        rows += len(block.lines)
        yield block


def _unquote(lines: pl.Series, rest: TextIO, separator: str, rows_before: int) -> Block:
    """The rows that start in `lines`. The last may run on into `rest`.

    Most lines only lose their quotation marks. The csv module reads those where they do more than enclose a cell.
    """
    code = pl.escape_regex(separator)
    plain_cell = f'(?:"[^"{code}]*"|[^"{code}]*)'
    quoted = lines.str.contains('"', literal=True).arg_true()
    is_plain = lines[quoted].str.contains(f"^{plain_cell}(?:{code}{plain_cell})*$")
    plain, starts = quoted.filter(is_plain), quoted.filter(~is_plain)
    rows = lines.clone().scatter(plain, lines[plain].str.replace_all('"', "", literal=True))
    if starts.is_empty():
        return Block(rows, separator)

    read, continued = _read_rows(lines, starts, rest, separator, rows_before)
    rows = rows.str.replace_all(separator, JOINER, literal=True).scatter(list(read), list(read.values()))
    return Block(rows.scatter(continued, None).drop_nulls() if continued else rows, JOINER)


def _read_rows(
    lines: pl.Series, starts: pl.Series, rest: TextIO, separator: str, rows_before: int
) -> tuple[dict[int, str], list[int]]:
    """The row that starts in each of these lines, its cells joined, and the lines that only continue a row.

    Strictly, since a lenient reader lets one stray quotation mark swallow the rows below it.
    """
    texts, at, end = dict(zip(starts.to_list(), lines[starts].to_list(), strict=True)), 0, len(lines)

    room = 0  # the characters that the row may still have

    def lines_on() -> Iterator[str]:
        nonlocal at, room
        while line := (texts.get(at) or lines[at]) + "\n" if at < end else rest.readline(room + 1):
            at, room = at + 1, room - len(line)
            if room < 0:
                return
            yield line

    reader = csv.reader(lines_on(), delimiter=separator, skipinitialspace=True, strict=True)
    rows, continued = {}, list[int]()
    for start, line in texts.items():
        if start < at:
            continue
        at, room = start, MAX_ROW_CHARACTERS + 1
        try:
            cells = next(reader)
        except csv.Error:
            if at > start + 1 or line.count('"') % 2:
                raise open_quotation(rows_before + start - len(continued) + 1) from None
            cells = next(_lenient([line], separator))  # text after a closed quotation, as in "Bob" Smith
        rows[start] = JOINER.join(cells)
        if at > start + 1:
            if any(len(cell) > MAX_BROKEN_CELL_CHARACTERS and "\n" in cell for cell in cells):
                raise open_quotation(rows_before + start - len(continued) + 1)
            continued += range(start + 1, min(at, end))
    return rows, continued


def open_quotation(row: int) -> InputError:
    """The refusal of a quotation mark that cannot be read as enclosing a cell."""
    return InputError(
        f"Row {row:,} opens a quotation mark that is not closed at the end of its cell, or within "
        f"{MAX_BROKEN_CELL_CHARACTERS:,} characters.",
        code="stray-quote",
        row=row,
    )
