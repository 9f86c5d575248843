"""Files that only their owner can read, and that are whole or absent after a crash."""

import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform == "win32":
    from plumbing.windows import create_private, keeps_access_lists

    _TRIES = 20  # a virus scanner, or any reader, keeps a file from being replaced for a moment

    def is_private(path: Path) -> bool:
        """Whether the drive has kept others out of a file that `atomic_file` wrote."""
        return keeps_access_lists(path)

else:
    _TRIES = 1

    def create_private(name: str, flags: int) -> int:
        """An opener for `open`."""
        return os.open(name, flags, 0o600)

    def is_private(path: Path) -> bool:
        """Whether the drive has kept others out of a file that `atomic_file` wrote. FAT and some shares do not."""
        return not path.stat().st_mode & 0o044


def draft_of(path: Path) -> Path:
    """Where a lone writer prepares `path`, and so where a killed one leaves what it had written."""
    return path.with_name(f".{path.name}.partial")


@contextmanager
def atomic_file(path: Path, *, concurrent: bool = False) -> Iterator[BinaryIO]:
    """A file that replaces `path` when the block ends, and is on the disk under that name by then.

    A lone writer's draft has a fixed name, so that the next write erases what a killed process left behind. Where
    several processes may write the same path at once, pass `concurrent`, and each gets a draft of its own.
    """
    draft = new_draft(path.parent) if concurrent else draft_of(path)
    try:
        draft.unlink(missing_ok=True)
        with durable_file(draft) as file:
            yield file
        publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def new_draft(folder: Path) -> Path:
    """A name that no other writer has."""
    return folder / f"{secrets.token_hex(8)}.draft"


@contextmanager
def durable_file(draft: Path) -> Iterator[BinaryIO]:
    """A new file, whose content is on the disk when the block ends."""
    with open(draft, "xb", opener=create_private) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def publish(draft: Path, path: Path) -> None:
    """Give a durable file its name."""
    _rename(draft, path)
    sync_folder(path.parent)


def _rename(draft: Path, path: Path) -> None:
    for _ in range(_TRIES - 1):
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(0.05)
    draft.replace(path)


def sync_folder(folder: Path) -> None:
    """Put a folder's list of names on the disk, so that a rename or a removal in it outlasts a power cut."""
    if os.name == "posix":  # elsewhere a folder cannot be opened
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
