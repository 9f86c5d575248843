"""CSV, TSV and their kin, read a block at a time."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TextIO

import polars as pl

from data_owner.records.reading.table import HEADER_WITHIN_ROWS, JOINER, Block, Header, Table, find_header, pick_columns
from data_owner.records.reading.text import BOM, ENCODING_NAMES, detect_encoding, open_text
from data_owner.reporting import Note
from protocol.errors import InputError

BLOCK_CHARACTERS = 2**22  # enough rows for column-wise work to pay, in a few megabytes

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SEPARATOR_HINT = re.compile(r'"?sep=([^"\n ])"?[,;\t ]*\n', re.IGNORECASE)
_TOP_CHARACTERS = 2**17  # the csv module's limit for one cell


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
    headers = {separator: _header(top, separator, expected) for separator in separators}
    separator = max(headers, key=lambda separator: headers[separator].merit)
    header = headers[separator]

    def blocks() -> Iterator[Block]:
        with open_text(path, encoding) as text:
            text.read(preamble)
            yield from split_rows(text, separator)

    return Table(
        f"{ENCODING_NAMES.get(encoding, encoding)} text, separated by {_SEPARATORS.get(separator, repr(separator))}, "
        f"with the header in row {header.position + 1}",
        header.cells,
        lambda positions, _=(): pick_columns(blocks(), header, positions),
        notes,
    )


def _header(top: str, separator: str, expected: Collection[str]) -> Header:
    return find_header(list(_lenient(_lines(top)[:HEADER_WITHIN_ROWS], separator)), expected)


def _lines(block: str) -> list[str]:
    return io.StringIO(block).readlines()


def _lenient(lines: list[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def split_rows(text: TextIO, separator: str, block_characters: int = BLOCK_CHARACTERS) -> Iterator[Block]:
    """Where nothing is quoted, a row is a line, and the csv module is not needed."""
    rows = 0
    while stretch := text.read(block_characters) + text.readline():
        lines = pl.Series([stretch.removesuffix("\n")]).str.split("\n").explode()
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

    def lines_on() -> Iterator[str]:
        nonlocal at
        while line := (texts.get(at) or lines[at]) + "\n" if at < end else rest.readline():
            at += 1
            yield line

    reader = csv.reader(lines_on(), delimiter=separator, skipinitialspace=True, strict=True)
    rows, continued = {}, list[int]()
    for start, line in texts.items():
        if start < at:
            continue
        at = start
        try:
            cells = next(reader)
        except csv.Error:
            row = rows_before + start - len(continued) + 1
            if at > start + 1 or line.count('"') % 2 or len(line) >= _TOP_CHARACTERS:
                raise InputError(
                    f"Row {row:,} opens a quotation mark that is not closed at the end of "
                    f"its cell, or within {_TOP_CHARACTERS:,} characters. Remove the mark or close it.",
                    code="open-quotation",
                    row=row,
                ) from None
            cells = next(_lenient([line], separator))  # text after a closed quotation, as in "Bob" Smith
        rows[start] = JOINER.join(cells)
        if at > start + 1:
            continued += range(start + 1, min(at, end))
    return rows, continued
