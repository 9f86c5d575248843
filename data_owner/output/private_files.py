"""Files that only their owner can read, and that appear whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from plumbing.files import atomic_file
from protocol.errors import PivotlinkError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """`atomic_file`, with the operating system's refusals put in words."""
    try:
        with atomic_file(path) as file:
            yield file
    except OSError as error:
        raise PivotlinkError(
            f"Cannot write {path}: {error.strerror or error}. Put that right, then run the same command again.",
            code="cannot-write",
            path=path,
        ) from None
