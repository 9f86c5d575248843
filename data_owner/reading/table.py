"""A table of text cells, whatever the file's format, and the search for its header among titles and notes."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from data_owner.cleaning.words import clean_name

HEADER_WITHIN_ROWS = 100
BATCH_ROWS = 100_000

# White space, and what exports leave around a value unseen: NUL, end-of-file mark, zero-width spaces, BOM.
PADDING = " \t\n\r\x00\x1a\u00a0\u2007\u200b\u200c\u200d\u200e\u200f\u202f\u2060\u3000\ufeff"


@dataclass(frozen=True, repr=False)
class Table:
    """`read` takes column positions, and starts from the top each time.

    Its batches have a String column for each position, named by `str(position)`, and two more: `row`, as a
    spreadsheet numbers it, and `spare`, the cells that the row has beyond the header's (negative if it lacks some).
    """

    description: str
    headers: list[str]
    read: Callable[[Sequence[int]], Iterator[pl.DataFrame]]
    notes: tuple[str, ...] = ()


class Header(NamedTuple):
    """A candidate for the header. The better one compares greater."""

    matches: int
    filled: int
    position: int
    cells: list[str]

    @property
    def merit(self) -> tuple[int, int]:
        return self.matches, self.filled


def header_key(header: str) -> str:
    """Headers match whatever their case, accents, spaces or punctuation."""
    return clean_name(header)


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> Header:
    """The first of the rows with most of the expected header keys or, where none has any, with most cells."""
    candidates = []
    for position, row in enumerate(rows):
        cells = [cell.strip(PADDING) for cell in row]
        matches = len({key for key in map(header_key, cells) if key in expected})
        candidates.append(Header(matches, sum(map(bool, cells)), position, cells))
    return max(candidates, key=lambda header: header.merit, default=Header(0, 0, 0, []))


def tidy(cell: pl.Expr) -> pl.Expr:
    """A cell as a spreadsheet shows it: unpadded, `="007"` as 007, and null if blank."""
    cell = cell.str.strip_chars(PADDING)
    is_wrapped = cell.str.starts_with('="') & cell.str.ends_with('"')
    cell = pl.when(is_wrapped).then(cell.str.strip_prefix('="').str.strip_suffix('"')).otherwise(cell)
    return pl.when(cell != "").then(cell)


def pick_columns(blocks: Iterator[pl.Series], header: Header, positions: Sequence[int]) -> Iterator[pl.DataFrame]:
    """From blocks of rows, each a list of cells, to a table's batches. Empty rows are counted and passed over."""
    cells = pl.col("cells")
    named = max(position for position, name in enumerate(header.cells, 1) if name)
    first_row = 1
    for block in blocks:
        rows = block.to_frame("cells").with_row_index("row", first_row)
        first_row += len(block)
        length = cells.list.len().cast(pl.Int64)
        is_overlong = (length > len(header.cells)) & _has_content(cells.list.slice(named))
        yield rows.filter(pl.col("row") > header.position + 1, _has_content(cells)).select(
            "row",
            *(tidy(cells.list.get(position, null_on_oob=True)).alias(str(position)) for position in positions),
            spare=pl.when(is_overlong | (length < named)).then(length - named).otherwise(0),
        )


def _has_content(cells: pl.Expr) -> pl.Expr:
    return cells.list.join("").str.strip_chars_start(PADDING) != ""
