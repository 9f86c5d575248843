"""The disk under the data folder: lasting folders, and the room that is left."""

import errno
import os
import shutil
import sqlite3
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from plumbing.files import sync_folder

_RESERVE_BYTES = 64 * 2**20
_POSTGRES_DISK_FULL = "53100"


def make_folder(path: Path) -> Path:
    """Makes no parents, so a job that outlives its project cannot bring the project's folder back."""
    path.mkdir(mode=0o700, exist_ok=True)
    sync_folder(path.parent)
    return path


def require_room(folder: Path, size: int) -> None:
    """Stops short of a full disk: the database needs room even to delete a project."""
    usage = shutil.disk_usage(folder)
    if usage.free - size < min(_RESERVE_BYTES, usage.total // 20):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, DBAPIError):
        return (
            getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
            or getattr(error.orig, "sqlstate", None) == _POSTGRES_DISK_FULL
        )
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
