"""What is raised when something stored is not what was written. The module that stores a thing checks it."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from protocol.errors import PivotlinkError

# The file is gone, its sector is bad, or a damaged offset led outside it.
_LOST = (errno.ENOENT, errno.EIO, errno.EINVAL)


class DamagedError(PivotlinkError):
    """A file or a row is not what was written. Owners read the message, so the file's path is only among the facts."""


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
