"""Parquet files, read a batch at a time."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import polars as pl

from data_owner.records.reading.limits import BATCH_BYTES, BATCH_ROWS, CELL_BYTES, MAX_PAGE_BYTES, MEGABYTE
from data_owner.records.reading.parquet_sizes import Chunk, RowGroup, page_sizes, row_groups
from data_owner.records.reading.table import Table
from data_owner.records.reading.text import open_bytes
from data_owner.records.reading.typed import typed_table
from protocol.errors import InputError

_LIBRARY_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_FOOTER_ERRORS = (AttributeError, LookupError, TypeError, ValueError)


def open_parquet(path: Path) -> Table:
    """Only the columns that are asked for are read."""
    source = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
    with _clear_errors(path, *_FOOTER_ERRORS):
        headers = source.collect_schema().names()
        with open_bytes(path) as file:
            groups = row_groups(file)

    def batches(positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        names = [headers[position] for position in positions]
        for name in names:
            _refuse_large_pages(path, name, [chunk for group in groups for chunk in group.chunks[name]])
        for start, rows in _slices(groups, names):
            batch = source.select(pl.nth(positions)).slice(start, rows).collect()
            for cells in batch:
                _refuse_bytes(path, cells)
            yield batch

    table = typed_table("a Parquet file", headers, batches)

    def read(positions: Sequence[int], ids: Collection[int] = (), longest: int | None = None) -> Iterator[pl.DataFrame]:
        with _clear_errors(path):
            yield from table.read(positions, ids, longest)

    return replace(table, read=read)


def _slices(groups: list[RowGroup], names: list[str]) -> Iterator[tuple[int, int]]:
    """The start and the length of each batch. In a row group whose rows are large, fewer of them fill a batch."""
    start = rows = size = 0
    for group in groups:
        chunks = [chunk for name in names for chunk in group.chunks[name]]
        row_bytes = 1 + sum(chunk.unpacked + CELL_BYTES * chunk.values for chunk in chunks) // max(group.rows, 1)
        left = group.rows
        while left > 0:
            taken = min(left, BATCH_ROWS - rows, 1 + (BATCH_BYTES - size) // row_bytes)
            left, rows, size = left - taken, rows + taken, size + taken * row_bytes
            if rows == BATCH_ROWS or size >= BATCH_BYTES:
                yield start, rows
                start, rows, size = start + rows, 0, 0
    if rows:
        yield start, rows


def _refuse_large_pages(path: Path, name: str, chunks: list[Chunk]) -> None:
    for chunk in (chunk for chunk in chunks if chunk.unpacked > MAX_PAGE_BYTES):
        with open_bytes(path) as file, _clear_errors(path, *_FOOTER_ERRORS):
            largest = max(page_sizes(file, chunk))
        if largest > MAX_PAGE_BYTES:
            raise InputError(
                f"The column {name!r} of {path} has a page of {largest // MEGABYTE:,} MB, and the limit is "
                f"{MAX_PAGE_BYTES // MEGABYTE:,} MB. Remove its very long cells, or export it in smaller row groups.",
                code="large-page",
                path=path,
                limit=MAX_PAGE_BYTES,
            )


def _refuse_bytes(path: Path, cells: pl.Series) -> None:
    """Some writers store text as bytes, but others store images so."""
    try:
        if cells.dtype == pl.Binary:
            cells.unique().cast(pl.String)
    except pl.exceptions.PolarsError:
        raise InputError(
            f"The column {cells.name!r} of {path} holds bytes that are not UTF-8 text. Export it as text.",
            code="damaged-parquet",
            path=path,
        ) from None


@contextmanager
def _clear_errors(path: Path, *others: type[Exception]) -> Iterator[None]:
    """The library's own messages may quote a cell."""
    errors: tuple[type[BaseException], ...] = (*_LIBRARY_ERRORS, *others)
    try:
        yield
    except errors:
        raise InputError(
            f"{path} cannot be read as Parquet: it is damaged, or a column holds bytes that are not text. "
            "Export it again.",
            code="damaged-parquet",
            path=path,
        ) from None
