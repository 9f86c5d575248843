"""Files that only their owner can read, and that appear whole or not at all."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from data_owner.reporting import Caution
from plumbing.files import atomic_file, is_private
from protocol.errors import PivotlinkError

# What Windows says of a file that Excel has open, and what Linux says of such a file on a Windows share.
_HELD = (errno.EACCES, errno.EBUSY)


class FileInUseError(PivotlinkError):
    """A file is as it was, because another program has it open."""


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """`atomic_file`, with the operating system's refusals put in words."""
    try:
        with atomic_file(path) as file:
            yield file
    except OSError as error:
        raise refusal(path, error, is_of_the_file=error.filename2 is not None) from None  # only a rename has two names


def remove(path: Path) -> None:
    """Remove a file, if it is there."""
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise refusal(path, error, is_of_the_file=True) from None


def exposure(path: Path) -> list[Caution]:
    """A warning if a file that `replacing` has written is not private after all, and otherwise nothing."""
    if is_private(path):
        return []
    return [
        Caution(
            f"Others may be able to read the files in {path.absolute().parent}, because that drive does not keep "
            "permissions. Move them to a drive of your own, or make sure that nobody else can reach this one.",
            code="not-private",
            path=path,
        )
    ]


def refusal(path: Path, error: OSError, *, is_of_the_file: bool) -> PivotlinkError:
    """The operating system's refusal in words. `is_of_the_file` is false for one that is of a draft or the folder."""
    if is_of_the_file and error.errno in _HELD:
        return FileInUseError(
            f"{path} is open in another program, such as Excel, or is read-only, and so has its old content.",
            code="file-in-use",
            path=path,
        )
    return PivotlinkError(
        f"Cannot write {path}: {error.strerror or error}. Put that right, then run the same command again.",
        code="cannot-write",
        path=path,
    )
