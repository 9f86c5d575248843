"""The members of a SAS transport file. pyreadstat reads only the first, and takes the others for more of its rows.

The file is a run of 80-byte records: three for the library, and then each member's header records and rows.
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from data_owner.reading.text import open_bytes

RECORD_BYTES = 80

_LIBRARY_BYTES = 3 * RECORD_BYTES
_BLOCK_BYTES = 2**16 * RECORD_BYTES
_START = re.compile(rb"HEADER RECORD\*{7}(LIBRARY |LIBV8   |MEMBER  |MEMBV8  )HEADER RECORD!{7}")
_NAME_BYTES = {b"MEMBER  ": 8, b"MEMBV8  ": 32}
_NAME_AT = 2 * RECORD_BYTES + 8  # from the member's start


class Member(NamedTuple):
    """A data set, as the bytes from `start` to `end`, and where the header of its `library` starts."""

    name: str
    library: int
    start: int
    end: int


def members(path: Path) -> list[Member]:
    """Transport files that were joined end to end have a library each."""
    starts: list[tuple[int, bytes]] = []
    found, size, library = [], 0, 0
    with open_bytes(path) as file:
        while block := file.read(_BLOCK_BYTES):
            starts += [(size + one.start(), one[1]) for one in _START.finditer(block) if not one.start() % RECORD_BYTES]
            size += len(block)
        for (start, kind), (end, _) in pairwise([*starts, (size, b"")]):
            if kind in _NAME_BYTES:
                file.seek(start + _NAME_AT)
                found.append(Member(file.read(_NAME_BYTES[kind]).decode("latin-1").strip(" \0"), library, start, end))
            else:
                library = start
    return found


@contextmanager
def open_member(path: Path, member: Member) -> Iterator[BinaryIO]:
    """A transport file that has only this member."""
    with open_bytes(path) as file, io.BufferedReader(_Alone(file, member)) as alone:
        yield alone


class _Alone(io.RawIOBase):
    def __init__(self, file: BinaryIO, member: Member) -> None:
        self._file, self._member, self._at = file, member, 0
        self._size = _LIBRARY_BYTES + member.end - member.start

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        if self._at < _LIBRARY_BYTES:
            source, left = self._member.library + self._at, _LIBRARY_BYTES - self._at
        else:
            source, left = self._member.start + self._at - _LIBRARY_BYTES, max(self._size - self._at, 0)
        self._file.seek(source)
        data = self._file.read(min(len(buffer), left))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
