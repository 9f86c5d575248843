"""From a file of any format, or a data frame, to a table of text cells."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from data_owner.messages.errors import Note
from data_owner.messages.remedies import ROW_NUMBERS
from data_owner.reading.delimited import open_delimited
from data_owner.reading.fhir import PERSON, is_fhir, open_fhir
from data_owner.reading.frames import Frame, Input
from data_owner.reading.limits import MAX_COLUMNS
from data_owner.reading.options import ReadOptions
from data_owner.reading.parquet import open_parquet
from data_owner.reading.signatures import Container, binary_format
from data_owner.reading.statistical import Format, open_statistical
from data_owner.reading.table import Table
from data_owner.reading.workbook import open_workbook
from protocol.errors import InputError
from protocol.text import header_key


def open_table(path: Input, options: ReadOptions, expected: Collection[str] = ()) -> Table:
    """The content shows the format, whatever the file is called. `expected` headers help to find the header row."""
    keys = set(map(header_key, expected)) - {""}
    table = path.table() if isinstance(path, Frame) else _open_file(path, options, keys)
    if not any(map(header_key, table.headers)):
        raise InputError(
            f"{path} is empty. It needs a header row, and a row for each person below it.", code="empty-file", path=path
        )
    if len(table.headers) > MAX_COLUMNS:
        raise InputError(
            f"{path} has {len(table.headers):,} columns, and the limit is {MAX_COLUMNS:,}. Export only those that you "
            "need, with a line for each row.",
            code="too-many-columns",
            path=path,
            limit=MAX_COLUMNS,
        )
    return _numbered(table) if options.numbers_rows else table


def _numbered(table: Table) -> Table:
    """With one more column, of each row's number."""
    at, first = len(table.headers), next(place for place, header in enumerate(table.headers) if header)

    def read(positions: Sequence[int], ids: Collection[int] = (), longest: int | None = None) -> Iterator[pl.DataFrame]:
        real = [place for place in positions if place != at] or [first]  # no format gives rows without a column
        for batch in table.read(real, set(ids) - {at}, longest):
            yield batch.with_columns(pl.col("row").cast(pl.String).alias(str(at))) if at in positions else batch

    cause = (
        "The IDs are the rows' numbers, as a spreadsheet shows them. Keep this file as it is: once it is sorted or "
        "exported again, they belong to other people."
    )
    notes = (*table.notes, Note(cause, code="rows-numbered"))
    return replace(table, headers=[*table.headers, ROW_NUMBERS], read=read, notes=notes)


def options_for(path: Input, given: ReadOptions) -> ReadOptions:
    """The options with what the format itself says: FHIR has its own person column."""
    with suppress(InputError):  # which opening the file will raise again
        if not given.person_column and isinstance(path, Path) and is_fhir(path):
            return replace(given, person_column=PERSON)
    return given


def _open_file(path: Path, options: ReadOptions, keys: Collection[str]) -> Table:
    match binary_format(path):
        case Container.WORKBOOK:
            return open_workbook(path, options, keys)
        case Container.PARQUET:
            return open_parquet(path)
        case Format() as known:
            return open_statistical(path, known, options, keys)
        case _ if is_fhir(path):
            return open_fhir(path, options)
        case _:
            return open_delimited(path, options, keys)
