"""Parquet files, read a batch at a time.

polars reads the cells, but does not tell how large they are once unpacked, and unpacks a page of any size: a file of
10 kB can take a gigabyte. So the sizes are first read from the footer and the page headers. Both are structures in
Thrift's compact protocol, whose fields have the numbers that Apache's parquet.thrift gives them.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import polars as pl

from data_owner.reading.limits import BATCH_BYTES, BATCH_ROWS, CELL_BYTES, MAX_PAGE_BYTES, MEGABYTE
from data_owner.reading.table import Table
from data_owner.reading.text import open_bytes
from data_owner.reading.typed import typed_table
from protocol.errors import InputError

_LIBRARY_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_FOOTER_ERRORS = (AttributeError, LookupError, TypeError, ValueError)


class Chunk(NamedTuple):
    """A column within a row group: its count of values, its bytes when unpacked, and where its pages lie."""

    values: int
    unpacked: int
    start: int
    stored: int


class RowGroup(NamedTuple):
    """`chunks` has those under each header, which are several if the column is nested."""

    rows: int
    chunks: dict[str, list[Chunk]]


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


# Thrift's types, by their codes.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_TRAILER_BYTES = 8  # the footer's length, and PAR1


def row_groups(file: BinaryIO) -> list[RowGroup]:
    """A damaged footer raises ValueError, LookupError, TypeError or AttributeError."""
    file.seek(-_TRAILER_BYTES, os.SEEK_END)
    file.seek(-_TRAILER_BYTES - int.from_bytes(file.read(4), "little"), os.SEEK_END)
    footer, groups = _struct(file), []
    total_rows, listed_groups = footer[3], footer[4]  # of FileMetaData
    for group in listed_groups:
        columns, rows, chunks = group[1], group[3], defaultdict(list)  # of RowGroup
        for about in (column[3] for column in columns):  # ColumnMetaData
            header, values, unpacked, stored = about[3][0].decode(), about[5], about[6], about[7]
            start = about.get(11) or about[9]  # the page of its dictionary, or else its first page of data
            chunks[header].append(Chunk(*map(_count, (values, unpacked, start, stored))))
        groups.append(RowGroup(_count(rows), chunks))
    # polars would pass over the rows that a damaged count leaves out. A total of 0 is taken as none given.
    if total_rows not in (0, sum(group.rows for group in groups)):
        raise ValueError("The row groups do not add up.")
    return groups


def page_sizes(file: BinaryIO, chunk: Chunk) -> Iterator[int]:
    """The bytes of each of its pages when unpacked. A page is the least that can be read."""
    file.seek(chunk.start)
    while file.tell() < chunk.start + chunk.stored:
        header = _struct(file)
        unpacked, stored = header[2], header[3]  # of PageHeader
        yield _count(unpacked)
        file.seek(_count(stored), os.SEEK_CUR)


def _count(value: object) -> int:
    if not isinstance(value, int) or value < 0:
        raise ValueError("This is no count.")
    return value


def _struct(file: BinaryIO) -> dict[int, Any]:
    fields, number = dict[int, Any](), 0
    while mark := file.read(1)[0]:
        step, kind = divmod(mark, 16)
        number = number + step if step else _value(file, _I16)
        fields[number] = kind == _TRUE if kind in (_TRUE, _FALSE) else _value(file, kind)
    return fields


def _value(file: BinaryIO, kind: int) -> Any:
    if _I16 <= kind <= _I64:
        zigzag = _varint(file)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind == _STRUCT:
        return _struct(file)
    if kind == _BINARY:
        return file.read(_varint(file))
    if kind in (_LIST, _SET):
        length, inner = divmod(file.read(1)[0], 16)
        return [_value(file, inner) for _ in range(_varint(file) if length == 15 else length)]
    return file.read({_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind])


def _varint(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError("A number has over 64 bits.")
