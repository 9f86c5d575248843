"""The disk under the data folder: lasting folders, and the room that is left."""

import errno
import os
import shutil
import sqlite3
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from plumbing.files import sync_folder

# Kept free for the database's journal. A small disk keeps a share of its size instead, or it could take nothing.
_RESERVE_BYTES = 64 * 2**20
_RESERVE_SHARE = 1 / 20
_POSTGRES_DISK_FULL = "53100"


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
