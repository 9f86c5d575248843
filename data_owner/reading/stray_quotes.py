"""Whether a quotation mark opens a cell, or is a stray one in a file that quotes nothing.

A file can be read in two ways: as CSV, or with its marks as text. A reading is sound if every row then has the header's
width. These rows are sound both ways, as two people, or as one whose street has a line break:

    id|street|postcode
    1|"20 High Street|4165
    2|5 Low Road"|2072
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from data_owner.reading.splitting import Delimited, open_quotation, stretches
from data_owner.reading.table import JOINER, Block, Header, pick_columns
from protocol.errors import InputError

_BEYOND_CHANCE = 12  # separators. A note's commas may make a line or two as wide as a row, but not so many


class Candidate(NamedTuple):
    """A way to read the file, and the header that it finds."""

    file: Delimited
    header: Header

    def is_sound(self) -> bool:
        """Whether every row has the header's width."""
        batches = pick_columns(self.file.blocks(), self.header, [])
        try:
            return not any(((batch["spare"] != 0) | batch["sticks_out"]).any() for batch in batches)
        except InputError as error:
            if error.code not in ("stray-quote", "too-long"):  # the chosen reading will report it
                raise
            return False


def stray_row(as_csv: Candidate, as_text: Candidate) -> int | None:
    """The first row with a stray mark, if the file has to be read with its marks as text. Otherwise it is CSV."""
    if not as_text.header.filled or not _readings_differ(as_text.file):
        return None
    has_lost_header = as_csv.header.matches < as_text.header.matches or not as_csv.header.filled
    is_text_sound = as_text.is_sound()
    if not has_lost_header and (not is_text_sound or as_csv.is_sound()):
        return None
    marks = _marks(as_text)
    if marks.left_open and (not is_text_sound or marks.cells_are_quoted or marks.is_cut_short):
        raise open_quotation(marks.left_open)
    return marks.left_open


def _unclosed(separator: str) -> str:
    """A pattern for a quotation that is still open at the next separator, or at the end of its line."""
    code = pl.escape_regex(separator)
    return f'(?m)(?:^|{code}) *"(?:[^"{code}\n]|"")*(?:{code}|$)'


def _readings_differ(file: Delimited) -> bool:
    with file.open() as text:
        pattern = _unclosed(file.separator)
        return any('"' in stretch and pl.Series([stretch]).str.contains(pattern).any() for stretch in stretches(text))


class _Marks(NamedTuple):
    left_open: int | None  # the first row with a quotation that runs past its line
    cells_are_quoted: bool  # the header or most rows have a cell in marks, so the file was written as CSV
    is_cut_short: bool  # the file ends within a quotation and without a line end


def _marks(as_text: Candidate) -> _Marks:
    code, line = pl.escape_regex(as_text.file.separator), pl.col("line")
    found, rows, has_last_line_end = [], 0, True
    with as_text.file.open() as text:
        for stretch in stretches(text):
            lines = pl.Series("line", [stretch.removesuffix("\n")]).str.split("\n").explode().to_frame()
            found.append(
                lines.with_row_index("row", rows + 1)
                .filter(line.str.contains('"', literal=True))
                .select(
                    "row",
                    unclosed=line.str.contains(_unclosed(as_text.file.separator)),
                    odd=line.str.count_matches('"', literal=True) % 2 == 1,
                    enclosed=line.str.contains(f'(?:^|{code}) *"[^"{code}]*" *(?:{code}|$)'),
                )
            )
            rows, has_last_line_end = rows + lines.height, stretch.endswith("\n")
    marks = pl.concat(found)
    left_open, enclosed = marks.filter("unclosed", "odd")["row"], marks.filter("enclosed")["row"]
    return _Marks(
        left_open=left_open[0] if len(left_open) else None,
        cells_are_quoted=as_text.header.position + 1 in enclosed or 2 * len(enclosed) >= rows - 1 > 0,
        is_cut_short=rows in left_open and not has_last_line_end,
    )


def guarded_blocks(as_csv: Candidate) -> Iterator[Block]:
    """The file's blocks. It stops if a quoted cell looks like rows, or cells, that two stray marks have enclosed.

    Such a cell is taken for chance if it is short, and most of the file's cells of its kind raise no doubt.
    """
    first_row, seen, doubtful, first_doubt = 1, Counter[str](), Counter[str](), dict[str, int]()
    for block in as_csv.file.blocks():
        if block.separator == JOINER:  # only then has a cell a separator or a line break
            rows = block.lines.to_frame("line").with_row_index("row", first_row)
            rows = rows.filter(pl.col("row") > as_csv.header.position)
            for what, judged in _doubts(rows, as_csv).items():
                doubts = judged.filter("is_doubtful")
                if len(certain := doubts.filter("is_beyond_chance")["row"]):
                    raise _ambiguous(certain[0], what)
                seen[what] += judged.height
                doubtful[what] += doubts.height
                if doubts.height:
                    first_doubt.setdefault(what, doubts["row"][0])
        first_row += len(block.lines)
        yield block
    for what, row in first_doubt.items():
        if 2 * doubtful[what] >= seen[what]:
            raise _ambiguous(row, what)


def _doubts(rows: pl.DataFrame, as_csv: Candidate) -> dict[str, pl.DataFrame]:
    """The rows that have line breaks in a cell, and those that have only separators, by what these could also be."""
    line, separator, header = pl.col("line"), as_csv.file.separator, as_csv.header
    width = line.str.count_matches(JOINER, literal=True) + 1
    width_as_text = width + line.str.count_matches(separator, literal=True)
    # A file's rows may all end in separators, or leave off their last cells.
    widths = [len(header.cells), header.named, *rows.select(width.mode().max()).to_series().drop_nulls()]
    is_broken, is_row = line.str.contains("\n", literal=True), pl.col("width").is_in(widths)
    later_rows = is_row.slice(1).sum()
    broken = (
        rows.filter(is_broken)
        .with_columns(line.str.split("\n"))
        .explode("line")
        .filter(line.str.strip_chars() != "")
        .select("row", width=width_as_text)
        .group_by("row", maintain_order=True)
        .agg(
            is_doubtful=(is_row.sum() > 1) & (2 * later_rows >= pl.len() - 1),
            is_beyond_chance=later_rows * (header.named - 1) >= _BEYOND_CHANCE,
        )
    )
    separated = rows.filter(~is_broken, line.str.contains(separator, literal=True)).select(
        "row", is_doubtful=~width.is_in(widths) & width_as_text.is_in(widths), is_beyond_chance=False
    )
    return {"several rows": broken, "several cells": separated}


def _ambiguous(row: int, what: str) -> InputError:
    return InputError(
        f"The quotation that opens in row {row:,} may be one cell, or {what} between two stray quotation marks.",
        code="stray-quote",
        row=row,
    )
