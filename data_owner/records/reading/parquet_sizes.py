"""How large a Parquet file's columns are once they are unpacked, which polars does not tell.

The sizes are in the file's footer and its page headers. Both are structures in Thrift's compact protocol, whose fields
have the numbers that Apache's parquet.thrift gives them.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_TRAILER_BYTES = 8  # the footer's length, and PAR1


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


def row_groups(file: BinaryIO) -> list[RowGroup]:
    """A damaged footer raises ValueError, LookupError, TypeError or AttributeError."""
    file.seek(-_TRAILER_BYTES, os.SEEK_END)
    file.seek(-_TRAILER_BYTES - int.from_bytes(file.read(4), "little"), os.SEEK_END)
    footer, groups = _struct(file), []
    for group in footer[4]:
        chunks = defaultdict(list)
        for about in (column[3] for column in group[1]):
            start = about.get(11) or about[9]  # a dictionary comes first
            chunks[about[3][0].decode()].append(Chunk(*map(_count, (about[5], about[6], start, about[7]))))
        groups.append(RowGroup(_count(group[3]), chunks))
    # polars would pass over the rows that a damaged count leaves out. A total of 0 is taken as none given.
    if footer[3] not in (0, sum(group.rows for group in groups)):
        raise ValueError("The row groups do not add up.")
    return groups


def page_sizes(file: BinaryIO, chunk: Chunk) -> Iterator[int]:
    """The bytes of each of its pages when unpacked. A page is the least that can be read."""
    file.seek(chunk.start)
    while file.tell() < chunk.start + chunk.stored:
        header = _struct(file)
        yield _count(header[2])
        file.seek(_count(header[3]), os.SEEK_CUR)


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
