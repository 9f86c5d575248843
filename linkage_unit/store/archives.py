"""Arrays on disk, as NumPy archives. Each array has its length and a CRC-32, and is streamed in small pieces.

The array `format` is the version, and `names` lists the others, because the archive's own list has no checksum.
`what` names the file in the `DamagedError` that a read raises if it is not as it was written.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from linkage_unit.store.damage import DamagedError, damaged, expecting
from linkage_unit.store.disk import require_room
from plumbing.files import atomic_file

Arrays = dict[str, NDArray[Any]]

_VERSION = 1
_PIECE_BYTES = 2**20


def write(path: Path, arrays: Mapping[str, NDArray[Any]], *, concurrent: bool = False) -> None:
    """Stores the arrays, whole or not at all. `concurrent` is that of `atomic_file`."""
    require_room(path.parent, sum(array.nbytes for array in arrays.values()))
    with atomic_file(path, concurrent=concurrent) as file:
        np.savez(file, allow_pickle=False, format=_VERSION, names=list(arrays), **arrays)


def read(what: str, path: Path, names: Iterable[str] | None = None) -> Arrays:
    """The named arrays of a file, or all of them."""
    with _opened(what, path) as archive:
        return {name: _array(archive, name) for name in (_names(archive) if names is None else names)}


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
