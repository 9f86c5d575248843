"""A table of text cells, whatever the file's format, and the search for its header among titles and notes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from typing import NamedTuple, Protocol

import polars as pl

from data_owner.reading.limits import BATCH_BYTES, CELL_BYTES, MAX_CELL_CHARACTERS
from protocol.text import header_key

HEADER_WITHIN_ROWS = 100  # far more than the titles and notes above any real header
EXACT_BELOW = 2**53  # from here on, a 64-bit float cannot hold every whole number
GLANCE_CHARACTERS = MAX_CELL_CHARACTERS * 11 // 10  # enough of a cell to tell what it is, and that it is no ID
_LONG_ROW_BYTES = 128  # shorter rows take no more memory than their filters
_HEADERS_LISTED, _HEADER_SHOWN = 200, 100  # in a message: how many, and how many characters of each

# Stands between the cells that are joined into one field, so that each can be missing on its own.
JOINER = "\x1f"

FORMS = "forms"  # a column of some batches, as `Table` describes

# White space, and what exports leave around a value unseen: NUL, end-of-file mark, zero-width spaces, BOM.
PADDING = " \t\n\r\x00\x1a\u00a0\u2007\u200b\u200c\u200d\u200e\u200f\u202f\u2060\u3000\ufeff"


class _Read(Protocol):
    def __call__(
        self, positions: Sequence[int], ids: Collection[int] = (), longest: int | None = None, /
    ) -> Iterator[pl.DataFrame]: ...


@dataclass(frozen=True, repr=False)
class Table:
    """`read` takes column positions, and starts from the top each time.

    Its batches have a String column for each position, named by `str(position)`, and three more: `row`, as a
    spreadsheet numbers it; `spare`, the cells that the row has beyond the header's, unless they are all blank (negative
    if it lacks some); and `sticks_out`, whether it is longer, blanks included, than both the header and most rows.
    A format that keeps former names and addresses also gives `FORMS`: a list of the row's cells under those.

    A second argument says which of the positions hold IDs, whose numbers are written with all their digits. `read` adds
    such a position to `inexact` when it meets a number that is too long for the type that it is stored in.
    A third argument is for a mere glance, and lets it cut cells to so many characters, where that saves work.
    `labels` has the value labels of each position that has some. They are read in place of the codes, except in IDs.
    `shown` has the positions that store a whole date and display less of it, such as the year. Each maps to a function
    from the ISO texts that `read` gives to what is displayed, such as 2015, 2015-03 or 2015-Q1.
    `timed` has the positions of a statistical file whose dates may be followed by a time of day.
    """

    description: str
    headers: list[str]
    read: _Read
    notes: tuple[str, ...] = ()
    inexact: set[int] = field(default_factory=set)
    labels: dict[int, dict[str, str]] = field(default_factory=dict)
    shown: dict[int, Callable[[pl.Series], pl.Series]] = field(default_factory=dict)
    timed: set[int] = field(default_factory=set)

    def glance(self, positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        """The batches of columns that are only looked at, with no more than the start of a long cell."""
        for batch in self.read(positions, (), GLANCE_CHARACTERS):
            yield batch.with_columns(start_of(batch[str(position)], GLANCE_CHARACTERS) for position in positions)


def start_of(cells: pl.Series, longest: int) -> pl.Series:
    """A column with its texts cut to so many characters."""
    if cells.dtype != pl.String or not (cells.str.len_bytes() > longest).any():
        return cells
    return _copied(cells.str.head(longest))


def _copied(cells: pl.Series) -> pl.Series:
    """Texts that were cut from longer ones keep all of those in memory, until they are written anew."""
    return cells + ""


def listed(headers: Sequence[str]) -> str:
    """A table's headers for a message."""
    named = [repr(header[:_HEADER_SHOWN]) for header in headers if header]
    more = f", and {len(named) - _HEADERS_LISTED:,} more" if len(named) > _HEADERS_LISTED else ""
    return ", ".join(named[:_HEADERS_LISTED]) + more


@dataclass(frozen=True, repr=False)
class RawBatch:
    """Some rows of a table whose columns have been matched to a schema.

    `rows` has the columns `row`, `spare`, `sticks_out`, `id` and, with a person column, `person`. `cells` has a column
    for each field of the schema, which is all null for a field that the file lacks. `former_cells` has the same
    columns for the rows' further forms, and `former_places` the place of each one's row in the batch.
    """

    rows: pl.DataFrame
    cells: pl.DataFrame
    former_places: pl.Series
    former_cells: pl.DataFrame


class Block(NamedTuple):
    """Consecutive rows, each as one string with the separator between its cells."""

    lines: pl.Series
    separator: str


class Header(NamedTuple):
    """A candidate for the header. The better one compares greater."""

    matches: int
    filled: int
    position: int
    cells: list[str]

    @property
    def merit(self) -> tuple[int, int]:
        """How many expected headers it has, and then how many cells."""
        return self.matches, self.filled

    @property
    def named(self) -> int:
        """How many cells it has, up to the last one that is not blank."""
        return max((position for position, name in enumerate(self.cells, 1) if name), default=0)


def find_header(rows: Iterable[tuple[int, Sequence[str]]], expected: Collection[str]) -> Header:
    """The first of the rows with most of the expected header keys or, where none has any, with most cells.

    Each row comes with its position, from 0.
    """

    def candidate(position: int, row: Sequence[str]) -> Header:
        cells = [cell.strip(PADDING) for cell in row]
        keys = [key for key in map(header_key, filter(None, cells)) if key]
        return Header(len(set(keys).intersection(expected)), len(keys), position, cells)

    return max(starmap(candidate, rows), key=lambda header: header.merit, default=Header(0, 0, 0, []))


def tidy(cells: pl.Series) -> pl.Series:
    """Cells as a spreadsheet shows them: unpadded, `="007"` as 007, and null if blank."""
    cells = cells.str.strip_chars(PADDING)
    if cells.str.starts_with('="').any():
        cells = cells.str.replace(r'^="([^"]*)"$', "$1")
    return cells.set(cells == "", None)


def pick_columns(blocks: Iterator[Block], header: Header, positions: Sequence[int]) -> Iterator[pl.DataFrame]:
    """From blocks of rows to a table's batches. Empty rows are counted and passed over."""
    first_row = 1
    for lines, separator in blocks:
        rows = lines.to_frame("line").with_row_index("row", first_row)
        first_row += len(lines)
        has_content = pl.col("line").str.strip_chars_start(PADDING + separator) != ""
        rows = rows.filter(pl.col("row") > header.position + 1, has_content)
        # A cell that is written takes a character or more, so only rows that lack most of theirs are divided.
        most = 2 * BATCH_BYTES // (CELL_BYTES * max(len(positions), 1))
        for start in range(0, max(rows.height, 1), most):
            yield _batch(rows.slice(start, most), separator, header, positions)


def _batch(rows: pl.DataFrame, separator: str, header: Header, positions: Sequence[int]) -> pl.DataFrame:
    cells = rows["line"].str.split(separator)
    untidy = rows["line"].str.contains(_untidy_cell(separator)).arg_true()
    columns = {str(at): _tidy_in(cells.list.get(at, null_on_oob=True), untidy) for at in positions}
    if rows["line"].str.len_bytes().sum() > _LONG_ROW_BYTES * rows.height:
        columns = {name: _copied(column) for name, column in columns.items()}
    shape = {"spare": _spare(cells, header), "sticks_out": _sticks_out(cells, header)}
    return pl.DataFrame({"row": rows["row"], **shape, **columns})


def _untidy_cell(separator: str) -> str:
    """A pattern for the lines in which `tidy` may have more to do than to find the blanks."""
    code = pl.escape_regex(separator)
    return f"(?:^|{code})[{PADDING}=]|[{PADDING}](?:{code}|$)"


def _tidy_in(cells: pl.Series, rows: pl.Series) -> pl.Series:
    if 2 * len(rows) > len(cells):
        return tidy(cells)
    cells = cells.set(cells == "", None)
    return cells.scatter(rows, tidy(cells[rows])) if len(rows) else cells


def _sticks_out(cells: pl.Series, header: Header) -> pl.Series:
    """The only sign of an unquoted separator in a row whose last column is blank."""
    length = pl.first().list.len()
    return cells.to_frame().select((length > len(header.cells)) & (length > length.median())).to_series()


def _spare(cells: pl.Series, header: Header) -> pl.Series:
    """Trailing separators add nothing, and nor does a column that has a place in the header but no name."""
    named, lengths = header.named, cells.list.len().cast(pl.Int64)
    is_overlong = lengths > len(header.cells)
    if is_overlong.any():
        is_overlong &= cells.list.slice(named).list.join("").str.strip_chars_start(PADDING) != ""
    return (lengths - named) * (is_overlong | (lengths < named))
