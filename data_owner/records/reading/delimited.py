"""CSV, TSV and their kin, read a block at a time."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import polars as pl

from data_owner.records.reading.layouts import is_fixed_width, json_lines, markup
from data_owner.records.reading.limits import MAX_BROKEN_CELL_CHARACTERS, MAX_ROW_CHARACTERS, too_long
from data_owner.records.reading.signatures import EXPORT, unreadable_format
from data_owner.records.reading.table import HEADER_WITHIN_ROWS, JOINER, Block, Header, Table, find_header, pick_columns
from data_owner.records.reading.text import BOM, ENCODING_NAMES, detect_encoding, open_text
from data_owner.reporting import Note
from protocol.errors import InputError

BLOCK_CHARACTERS = 2**22  # enough rows for column-wise work to pay, in a few megabytes

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SEPARATOR_HINT = re.compile(r'"?sep=([^"\n ])"?[,;\t ]*\n', re.IGNORECASE)
_TOP_CHARACTERS = 2**17  # enough to show what kind of text it is

# The module's own limit would refuse a long note. It holds for the whole process, so it is only ever raised.
csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS + 1))


def open_delimited(path: Path, encoding: str | None, expected: Collection[str]) -> Table:
    """The separator is the one under which some row near the top has most of the `expected` header keys."""
    notes: tuple[str, ...] = ()
    if encoding is None:
        encoding = detect_encoding(path)
        if encoding == "cp1252":
            notes = (Note("The file is read as Windows-1252.", code="assumed-windows-1252"),)
    try:
        with open_text(path, encoding) as text:
            top = text.read(_TOP_CHARACTERS)
    except LookupError:
        raise InputError(
            f"There is no text encoding called {encoding}. Try utf-8, utf-16 or windows-1252.", code="unknown-encoding"
        ) from None

    preamble = len(top) - len(top := top.lstrip(BOM))
    separators = list(_SEPARATORS)
    if hint := _SEPARATOR_HINT.match(top):  # Excel hides this line, so it has no row number
        separators, top, preamble = [hint[1]], top[hint.end() :], preamble + hint.end()
    if layout := json_lines(top):
        raise unreadable_format(path, layout, EXPORT)

    def header_under(separator: str) -> Header:
        with open_text(path, encoding) as text:
            text.read(preamble)
            return find_header(enumerate(_top_rows(path, text, separator)), expected)

    headers = {separator: header_under(separator) for separator in separators}
    separator = max(headers, key=lambda separator: headers[separator].merit)
    header = headers[separator]
    # A line of JSON can look like a header of one column.
    if header.matches < min(2, len(expected)) and (layout := markup(top)):
        raise unreadable_format(path, layout, EXPORT)
    if expected and not header.matches and is_fixed_width(top, separators):
        raise unreadable_format(path, "a fixed-width file", EXPORT)

    def blocks() -> Iterator[Block]:
        with open_text(path, encoding) as text:
            text.read(preamble)
            yield from split_rows(text, separator, path=path)

    return Table(
        f"{ENCODING_NAMES.get(encoding, encoding)} text, separated by {_SEPARATORS.get(separator, repr(separator))}, "
        f"with the header in row {header.position + 1}",
        header.cells,
        lambda positions, *_: pick_columns(blocks(), header, positions),
        notes,
    )


def _top_rows(path: Path, text: TextIO, separator: str) -> Iterator[list[str]]:
    def lines() -> Iterator[str]:
        for number in range(1, HEADER_WITHIN_ROWS + 1):
            if len((line := text.readline(MAX_ROW_CHARACTERS + 1)).removesuffix("\n")) > MAX_ROW_CHARACTERS:
                raise too_long(path, f"Row {number}", MAX_ROW_CHARACTERS)
            if line:
                yield line

    with suppress(csv.Error):  # a quotation that is left open, which reading the rows will report
        yield from _lenient(lines(), separator)


def _lenient(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def split_rows(
    text: TextIO, separator: str, block_characters: int = BLOCK_CHARACTERS, path: object = "the file"
) -> Iterator[Block]:
    """Where nothing is quoted, a row is a line, and the csv module is not needed."""
    rows = 0
    while stretch := text.read(block_characters) + text.readline(MAX_ROW_CHARACTERS + 1):
        lines = pl.Series([stretch.removesuffix("\n")]).str.split("\n").explode()
        if (lines.str.len_bytes() > MAX_ROW_CHARACTERS).any():
            for at in (lines.str.len_chars() > MAX_ROW_CHARACTERS).arg_true():
                above = _unquote(lines[:at].append(pl.Series([""])), io.StringIO(), separator, rows)
                raise too_long(path, f"Row {rows + len(above.lines):,}", MAX_ROW_CHARACTERS)
        block = _unquote(lines, text, separator, rows) if '"' in stretch else Block(lines, separator)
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
                raise _open_quotation(rows_before + start - len(continued) + 1) from None
            cells = next(_lenient([line], separator))  # text after a closed quotation, as in "Bob" Smith
        rows[start] = JOINER.join(cells)
        if at > start + 1:
            if any(len(cell) > MAX_BROKEN_CELL_CHARACTERS and "\n" in cell for cell in cells):
                raise _open_quotation(rows_before + start - len(continued) + 1)
            continued += range(start + 1, min(at, end))
    return rows, continued


def _open_quotation(row: int) -> InputError:
    return InputError(
        f"Row {row:,} opens a quotation mark that is not closed at the end of its cell, or within "
        f"{MAX_BROKEN_CELL_CHARACTERS:,} characters. Remove the mark or close it.",
        code="open-quotation",
        row=row,
    )
