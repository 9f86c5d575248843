"""Parquet files, whose typed cells are written out as the text that a CSV file would hold."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from data_owner.records.reading.table import BATCH_ROWS, Table, tidy
from protocol.errors import InputError

_FIRST_ROW = 2  # as in a spreadsheet, under the header


def open_parquet(path: Path) -> Table:
    """Only the columns that are asked for are read."""
    source = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
    with _clear_errors(path):
        types = list(source.collect_schema().items())

    def read(positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        texts = source.select(_as_text(pl.nth(at), types[at][1]).alias(str(at)) for at in positions)
        with _clear_errors(path):
            for start in range(0, source.select(pl.len()).collect().item(), BATCH_ROWS):
                batch = pl.DataFrame(map(tidy, texts.slice(start, BATCH_ROWS).collect()))
                yield batch.with_row_index("row", start + _FIRST_ROW).with_columns(spare=0, sticks_out=False)

    return Table("a Parquet file", [name for name, _ in types], read)


def _as_text(cell: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_float() or dtype.is_decimal():
        return cell.cast(pl.String).str.replace(r"\.0+$|^NaN$", "")
    if isinstance(dtype, pl.List) and not dtype.inner.is_nested():
        return cell.cast(pl.List(pl.String)).list.join(" ")
    if dtype.is_nested() or dtype == pl.Duration:
        return pl.repeat(None, pl.len(), dtype=pl.String)
    return cell.cast(pl.String)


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
