"""Finds a repeated ref in memory that does not grow with the upload."""

import secrets
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import IO

import numpy as np
from numpy.typing import NDArray

from protocol.wire import REF_BYTES

Refs = NDArray[np.uint8]


def prefix_range(refs: Refs) -> tuple[int, int]:
    """The least and greatest of the refs' first 56 bits, which fit a database's signed 64-bit integer."""
    prefixes = np.ascontiguousarray(refs[:, :8]).view(">u8") >> 8
    return int(prefixes.min()), int(prefixes.max())


def has_repeat(refs: Refs) -> bool:
    """Whether any two of the refs, one a row, are equal."""
    # Sorting whole refs is slow, so only those whose hashes collide are sorted.
    hashes = _hash(refs, _new_salt())
    ordered = np.sort(hashes)
    suspects = refs[np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]])]
    return len(np.unique(suspects.view(f"V{REF_BYTES}"))) < len(suspects)


def has_repeat_on_disk(batches: Iterable[Refs], partitions: int, scratch: Callable[[], IO[bytes]]) -> bool:
    """The same for refs too many to hold: they are partitioned into files by hash, so that equal ones meet in one."""
    salt = _new_salt()
    with ExitStack() as stack:
        files = [stack.enter_context(scratch()) for _ in range(partitions)]
        for refs in batches:
            partition_of = ((_hash(refs, salt) >> 32) * partitions >> 32).astype(np.intp)
            ends = np.cumsum(np.bincount(partition_of, minlength=partitions))
            for file, part in zip(files, np.split(refs[np.argsort(partition_of)], ends[:-1]), strict=True):
                file.write(part.tobytes())
        for file in files:
            file.seek(0)
            if has_repeat(np.frombuffer(file.read(), np.uint8).reshape(-1, REF_BYTES)):
                return True
    return False


def _new_salt() -> NDArray[np.uint64]:
    return np.frombuffer(secrets.token_bytes(2 * REF_BYTES), np.uint64)


def _hash(refs: Refs, salt: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Multiply-shift with random factors: no choice of refs can crowd one partition."""
    words = np.ascontiguousarray(refs).view(np.uint32)
    hashes = np.zeros(len(refs), np.uint64)
    for column, factor in zip(words.T, salt, strict=True):
        hashes += column * factor
    return hashes
