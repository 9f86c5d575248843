"""Files that only their owner can read, and that are whole or absent after a crash."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def draft_of(path: Path) -> Path:
    """Where a lone writer prepares `path`, and so where a killed one leaves what it had written."""
    return path.with_name(f".{path.name}.partial")


@contextmanager
def atomic_file(path: Path, *, concurrent: bool = False) -> Iterator[BinaryIO]:
    """A file that replaces `path` when the block ends, and is on the disk under that name by then.

    A lone writer's draft has a fixed name, so that the next write erases what a killed process left behind. Where
    several processes may write the same path at once, pass `concurrent`, and each gets a draft of its own.
    """
    draft = path.with_name(f"{secrets.token_hex(8)}.draft") if concurrent else draft_of(path)
    try:
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Put a folder's list of names on the disk, so that a rename or a removal in it outlasts a power cut."""
    if os.name == "posix":  # elsewhere a folder cannot be opened
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
