"""Parquet files, read a batch at a time."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import polars as pl

from data_owner.records.reading.table import BATCH_ROWS, Table
from data_owner.records.reading.typed import typed_table
from protocol.errors import InputError


def open_parquet(path: Path) -> Table:
    """Only the columns that are asked for are read."""
    source = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
    with _clear_errors(path):
        headers = source.collect_schema().names()

    def batches(positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        for start in range(0, source.select(pl.len()).collect().item(), BATCH_ROWS):
            yield source.select(pl.nth(positions)).slice(start, BATCH_ROWS).collect()

    table = typed_table("a Parquet file", headers, batches)

    def read(positions: Sequence[int], ids: Collection[int] = ()) -> Iterator[pl.DataFrame]:
        with _clear_errors(path):
            yield from table.read(positions, ids)

    return replace(table, read=read)


@contextmanager
def _clear_errors(path: Path) -> Iterator[None]:
    """The library's own messages may quote a cell."""
    try:
        yield
    except (pl.exceptions.PolarsError, OSError):
        raise InputError(
            f"{path} cannot be read as Parquet: it is damaged, or a column holds bytes that are not text. "
            "Export it again.",
            code="damaged-parquet",
            path=path,
        ) from None
