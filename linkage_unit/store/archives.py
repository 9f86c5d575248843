"""Writing files only where there is room, and so that they show their own damage.

An archive is a NumPy `.npz` file, in which each array has its length and a CRC-32. The array `format` is the version,
and `names` lists the others, because the archive's own list has no checksum. A result is a plain file, with its `Sums`
in the database. Throughout, `what` names the file in the `DamagedError` that a read raises.
"""

import errno
import os
import shutil
import sqlite3
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from sqlalchemy.exc import DBAPIError

from linkage_unit.rows import StoredRows
from plumbing.files import atomic_file, sync_folder
from protocol.errors import PivotlinkError
from protocol.messages import ResultSum

Arrays = dict[str, NDArray[Any]]

_VERSION = 1
_PIECE_BYTES = 2**20
_MEMBER_HEADER = struct.Struct("<26xHH")  # in a ZIP file. It ends in the lengths of the two fields that follow it
BLOCK_BYTES = 2**20  # a page is checked in whole blocks

# The file is gone, its sector is bad, or a damaged offset led outside it.
_LOST = (errno.ENOENT, errno.EIO, errno.EINVAL)

# Kept free for the database's journal. A small disk keeps a share of its size instead, or it could take nothing.
_RESERVE_BYTES = 64 * 2**20
_RESERVE_SHARE = 1 / 20
_POSTGRES_DISK_FULL = "53100"


class DamagedError(PivotlinkError):
    """A file or a row is not what was written. Owners read the message, so the file's path is only among the facts."""


def make_folder(path: Path) -> Path:
    """Makes a private folder, durably. It makes no parents, so a job cannot bring back a deleted project's folder."""
    path.mkdir(mode=0o700, exist_ok=True)
    sync_folder(path.parent)
    return path


def require_room(folder: Path, size: int) -> None:
    """Raises a full disk's error unless `size` bytes fit: the database needs room even to delete a project."""
    usage = shutil.disk_usage(folder)
    if usage.free - size < min(_RESERVE_BYTES, usage.total * _RESERVE_SHARE):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def is_disk_full(error: BaseException) -> bool:
    """Whether the error, from a file or from either database, means that there is no room."""
    if isinstance(error, DBAPIError):
        return (
            getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
            or getattr(error.orig, "sqlstate", None) == _POSTGRES_DISK_FULL
        )
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def damaged(what: str, path: Path) -> DamagedError:
    """The error for a file. `what` begins the sentence, and tells no owner anything about another."""
    return DamagedError(f"{what} is damaged or missing on the linkage unit's disk.", code="damaged-file", path=path)


@contextmanager
def expecting(what: str, path: Path) -> Iterator[None]:
    """Around the reading of a file that the database calls for, so that its absence counts as damage.

    A caller that holds no lock must then ask the database again, since the file may just have been erased.
    """
    try:
        yield
    except OSError as error:
        if error.errno not in _LOST:
            raise
        raise damaged(what, path) from None


def write(path: Path, arrays: Mapping[str, NDArray[Any] | StoredRows], *, concurrent: bool = False) -> None:
    """Stores the arrays, whole or not at all. `concurrent` is that of `atomic_file`."""
    require_room(path.parent, sum(array.nbytes for array in arrays.values()))
    with atomic_file(path, concurrent=concurrent) as file, ZipFile(file, "w") as archive:
        for name, array in {"format": np.array(_VERSION), "names": np.array(list(arrays)), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if isinstance(array, StoredRows):
                    header = {"descr": "|u1", "fortran_order": False, "shape": array.shape}
                    np.lib.format.write_array_header_1_0(member, header)
                    member.writelines(block.ravel().data for block in array.blocks())
                else:
                    np.lib.format.write_array(member, np.asanyarray(array), allow_pickle=False)


def read(what: str, path: Path, names: Iterable[str] | None = None) -> Arrays:
    """The named arrays of a file, or all of them."""
    with _opened(what, path) as archive:
        return {name: _array(archive, name) for name in (_names(archive) if names is None else names)}


def stored_rows(what: str, path: Path, name: str) -> StoredRows:
    """An array of rows of bytes, which stays in its file. That must have passed `check`, or have just been written."""
    with _opened(what, path) as archive, archive.open(f"{name}.npy") as member, path.open("rb") as file:
        np.lib.format.read_magic(member)
        (rows, width), *_ = np.lib.format.read_array_header_1_0(member)
        file.seek(archive.getinfo(member.name).header_offset)
        before = sum(_MEMBER_HEADER.unpack(file.read(_MEMBER_HEADER.size))) + member.tell()
        part = partial(mapped, what, path, file.tell() + before, (rows, width))
    return StoredRows([part], np.array([0, rows]), range(width))


def mapped(what: str, path: Path, offset: int, shape: tuple[int, int]) -> NDArray[np.uint8]:
    """Rows of bytes in a file, which stays open for as long as they are referred to."""
    with expecting(what, path):
        try:
            return np.asarray(np.memmap(path, np.uint8, "r", offset, shape))
        except ValueError:  # it has been cut short since its check
            raise damaged(what, path) from None


def check(what: str, path: Path) -> None:
    """Reads every array, and keeps none."""
    with _opened(what, path) as archive:
        for name in _names(archive):
            with archive.open(f"{name}.npy") as member:
                while member.read(_PIECE_BYTES):
                    pass


@contextmanager
def _opened(what: str, path: Path) -> Iterator[ZipFile]:
    with expecting(what, path):
        try:
            with ZipFile(path) as archive:
                if _array(archive, "format") != _VERSION:
                    raise DamagedError(
                        f"{what} was written by a later release of Pivotlink.", code="later-file", path=path
                    )
                yield archive
        except (DamagedError, MemoryError):
            raise
        except Exception as error:  # headers are parsed before their checksum is reached, and can fail in any way
            if isinstance(error, OSError) and error.errno:
                raise
            raise damaged(what, path) from None


def _names(archive: ZipFile) -> list[str]:
    return list(_array(archive, "names").tolist())


def _array(archive: ZipFile, name: str) -> NDArray[Any]:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member)
        member.read()  # the checksum is tested at the end, which a damaged shape would keep `np.load` from reaching
    return array


class Sums(BaseModel):
    """The length and the checksums of a party's result, which the database keeps apart from the result's file.

    `crcs[i]` is the CRC-32 of everything up to the end of block i. So the last is that of the whole result.
    """

    length: int = 0
    crcs: list[int] = []

    def add(self, content: memoryview) -> None:
        """Takes in the next bytes of the result."""
        while content:
            if not self.length % BLOCK_BYTES:
                self.crcs.append(self._before(len(self.crcs)))
            piece = content[: BLOCK_BYTES - self.length % BLOCK_BYTES]
            self.crcs[-1] = zlib.crc32(piece, self.crcs[-1])
            self.length += len(piece)
            content = content[len(piece) :]

    def read(self, file: IO[bytes], start: int, stop: int) -> bytes | None:
        """That range of the result, or None unless the blocks that it lies in are as they were written."""
        if start >= stop:
            return b""
        first, last = start // BLOCK_BYTES, (stop - 1) // BLOCK_BYTES
        skipped = file.seek(first * BLOCK_BYTES)
        blocks = file.read((last + 1 - first) * BLOCK_BYTES)
        is_sound = zlib.crc32(blocks, self._before(first)) == self.crcs[last]
        return blocks[start - skipped : stop - skipped] if is_sound else None

    def shown(self, width: int) -> ResultSum:
        """What the party is told, if a pair or a person's key takes `width` bytes."""
        return ResultSum(count=self.length // width, crc32=self._before(len(self.crcs)))

    def _before(self, block: int) -> int:
        return self.crcs[block - 1] if block else 0
