"""A user's table, read whole through the product's reader, and the CSV files that the benchmark writes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from data_owner.cleaning.words import read_number
from data_owner.output.destinations import CELL, Destination, Form, replacing
from data_owner.output.tables import as_csv
from data_owner.people.screening import TOTALS_LABEL
from data_owner.reading import ReadOptions, Table, open_table
from data_owner.reading.table import HEADER_WITHIN_ROWS
from data_owner.reading.text import open_bytes
from protocol.errors import InputError
from protocol.text import header_key

AS_FOUND = ReadOptions()  # every choice is left to the reader

_SIGNED_NUMBER = r"^'*[+-][$£€]?[0-9.,' ]*([eE][+-]?[0-9]+)?%?$"  # which no spreadsheet runs
_TOP_BYTES = 2**14  # room for a header and the titles above it
_YEAR = re.compile(r"(19|20)[0-9]{2}")


@dataclass(frozen=True, repr=False)
class Sheet:
    """Text cells, null where blank. Columns go by position, since headers may repeat or be blank."""

    path: Path
    headers: list[str]
    columns: list[pl.Series]
    rows: pl.Series  # as a spreadsheet numbers them
    notes: list[str]

    def name(self, position: int) -> str:
        """The column as a message names it: by its header or, without one, by its number."""
        return repr(self.headers[position]) if self.headers[position] else f"column {position + 1}"

    def names(self, positions: Iterable[int]) -> str:
        """Several columns, as a message names them."""
        return ", ".join(map(self.name, positions))

    def first_row(self, is_wanted: pl.Series) -> int:
        """The number of the first wanted row, as a spreadsheet shows it."""
        return int(self.rows.filter(is_wanted)[0])

    def is_id(self, position: int) -> bool:
        """pandas and R leave the first column, their row labels, without a header."""
        return header_key(self.headers[position]) == "id" or (position == 0 and not self.headers[0])

    def find(self, names: Iterable[str]) -> list[int]:
        """A name may list several headers, with commas between them."""
        found: set[int] = set()
        for name in names:
            for part in [name] if self.headed(name) else name.split(","):
                if not self.headed(part):
                    everything = self.names(range(len(self.headers)))
                    raise InputError(f"{self.path} has no column {part!r}. Its columns are {everything}.")
                found.update(self.headed(part))
        return sorted(found)

    def headed(self, name: str) -> list[int]:
        """The positions with exactly this header or, if there are none, with one that differs only in spelling."""
        exact = [at for at, header in enumerate(self.headers) if header == name]
        key = header_key(name)
        return exact or [at for at, header in enumerate(self.headers) if key and header_key(header) == key]

    def choose(self, columns: Sequence[str], exclude: Sequence[str] = ()) -> list[int]:
        """The columns named or, if none is, all but the ID; less the excluded and the empty."""
        named = self.find(columns) or [at for at in range(len(self.headers)) if not self.is_id(at)]
        excluded = self.find(exclude)
        chosen = [at for at in named if at not in excluded and self.columns[at].count()]
        if not chosen:
            raise InputError(f"{self.path} has no column left to work on. Name some that hold values with --columns.")
        return chosen


def read_sheet(
    path: Path, options: ReadOptions = AS_FOUND, expected: Sequence[str] = (), *, may_be_empty: bool = False
) -> Sheet:
    """The whole table as text. `expected` headers help to find the header row."""
    table = _open(path, options, expected)
    positions = range(len(table.headers))
    batches = [batch for batch in table.read(positions) if len(batch)]
    if not batches:
        if not may_be_empty:
            raise InputError(f"{path} has a header but no records. Export it again with its rows.")
        return Sheet(path, table.headers, [pl.Series([], dtype=pl.String) for _ in positions], pl.Series([]), [])
    cells = pl.concat(batches, rechunk=True)
    notes = list(table.notes)
    if len(long := cells.filter(pl.col("spare") > 0)):
        raise InputError(f"Row {long['row'][0]} of {path} has more cells than the header. Quote or remove them.")
    is_totals = pl.col("0").str.contains(TOTALS_LABEL)
    if len(totals := cells.filter(is_totals & (is_totals.sum() == 1))):  # in several rows, it is a category
        raise InputError(f"Row {totals['row'][0]} of {path} holds totals, which would count as a record. Remove it.")
    if len(short := cells.filter(pl.col("spare") < 0)):
        if len(lone := short.filter(pl.col("spare") == 1 - sum(map(bool, table.headers)))):
            raise InputError(f"Row {lone['row'][0]} of {path} is a single cell, like a footnote. Remove it.")
        notes.append(f"Rows with too few cells end in blanks: {len(short):,}, from row {short['row'][0]}.")
    return Sheet(path, table.headers, [cells[str(at)] for at in positions], cells["row"], notes)


def for_other_tables(options: ReadOptions) -> ReadOptions:
    """The choices that hold for every table that a command reads. An encoding and a sheet are of one file only."""
    return ReadOptions(hidden_rows=options.hidden_rows, quotes=options.quotes)


def _open(path: Path, options: ReadOptions, expected: Sequence[str]) -> Table:
    """With no schema to go by, the reader takes the fullest row for the header, and that may be a record.

    So the first line is preferred if it names the columns of the rows below it, and failing that the row with most
    words is preferred to one with numbers.
    """
    top = _words_by_line(path)
    table = open_table(path, options, expected or top[0])
    if not expected and not _heads_its_rows(table):
        table = open_table(path, options)
    if _is_record(table.headers):
        table = open_table(path, options, [word for line in top for word in line])
    if _is_record(table.headers):
        raise InputError(f"The top row of {path} holds numbers, so it is no header. Name every column in words.")
    # Once it is told the columns, the reader refuses a workbook in which several sheets have them.
    return table if expected else open_table(path, options, table.headers)


def _heads_its_rows(table: Table) -> bool:
    named = sum(map(bool, table.headers))
    spare = next((batch["spare"] for batch in table.read([]) if len(batch)), pl.Series([0]))
    return named >= max(2, len(table.headers) - 1) and 2 * (spare == 0).sum() > len(spare)


def _is_record(headers: Sequence[str]) -> bool:
    """A record that passed for the header would be written out unmasked. Years and 0, 1, 2 are fair names."""
    numbers = [header for header in headers if _is_number(header)]
    are_years = len(numbers) > 1 and all(map(_YEAR.fullmatch, numbers))
    named = list(filter(None, headers))
    are_counted = any(named == [str(start + at) for at in range(len(named))] for start in (0, 1))
    return bool(numbers) and not are_years and not are_counted


def _is_number(cell: str) -> bool:
    return bool(read_number(cell, ".") or read_number(cell, ","))


def _words_by_line(path: Path) -> list[list[str]]:
    with open_bytes(path) as file:
        top = file.read(_TOP_BYTES).decode(errors="ignore").replace("\0", "")
    lines = re.split(r"[\r\n]", top)[:HEADER_WITHIN_ROWS]
    return [[cell for cell in re.split(r'[,;|"\t]', line) if not _is_number(cell)] for line in lines]


def claim_copy(
    out: Path, headers: Sequence[str], rows: int, *, overwrite: bool, sparing: Iterable[Path]
) -> Destination:
    """Where a protected copy goes. An earlier one is known only by having these headers, and so many rows."""
    blank = pl.DataFrame(schema=dict.fromkeys(map(str, range(len(headers))), pl.String))
    header = re.escape(as_csv(blank, headers, _SIGNED_NUMBER).content.decode())
    form = Form("a copy of this table", rf"{header}(?:{CELL}(?:,{CELL})*+\n){{{rows}}}+")
    return Destination.claim(out, form, overwrite=overwrite, sparing=sparing)


def write_csv(out: Destination | Path, headers: Sequence[str], columns: Sequence[pl.Series]) -> list[str]:
    """UTF-8 with commas, and every digit of a number. Returns a note if text was kept from running as a formula.

    A bare path is that of a new file in a folder of our own.
    """
    table = pl.DataFrame(
        (column.fill_nan(None) if column.dtype.is_float() else column).alias(str(at))
        for at, column in enumerate(columns)
    )
    csv = as_csv(table, headers, _SIGNED_NUMBER)
    with replacing(out) if isinstance(out, Path) else out.writing() as file:
        file.write(csv.content)
    return csv.notes


def make_empty_folder(folder: Path) -> None:
    """Make the folder, or refuse one that already holds something."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use. Name a new or empty folder, so that nothing is overwritten.")
    folder.mkdir(parents=True, exist_ok=True)
