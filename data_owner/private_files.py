"""Files that only their owner can read, and that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from protocol.errors import PivotlinkError


def draft_of(path: Path) -> Path:
    # The name is fixed, so the next write replaces whatever a killed process left behind.
    return path.with_name(f".{path.name}.partial")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    draft = draft_of(path)
    try:
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
                file.close()
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
        _sync_folder(path.parent)
    except OSError as error:
        raise PivotlinkError(
            f"Cannot write {path}: {error.strerror or error}. Put that right, then run the same command again."
        ) from None


def _sync_folder(folder: Path) -> None:
    """A key must be on the disk, under its name, before anything that depends on it is sent."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
