"""Finds a ref that two chunks of a submission share, in memory that does not grow with the upload."""

import secrets
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import IO

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select
from sqlalchemy.orm import Session

from linkage_unit.store.archives import require_room
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.models import StoredChunk, Submission
from protocol.errors import Cause, RefusedError
from protocol.wire import REF_BYTES

Refs = NDArray[np.uint8]

# A chunk is compared on arrival with this much of its submission at most, because the project is locked meanwhile:
# that many files to open, and 4 MiB of refs to sort. Past that, the seal compares everything.
_COMPARED_CHUNKS = 128
_REFS_IN_MEMORY = 2**18
_MOST_PARTITIONS = 256  # each is an open file, and a process is commonly allowed 1,024


def compare_on_arrival(
    session: Session, folder: DataFolder, submission: Submission, new: StoredChunk, refs: Refs
) -> bool:
    """Returns whether the chunk could be compared with all that might share a ref. In ref order, none might."""
    overlapping = session.scalars(
        select(StoredChunk)
        .filter_by(**submission.chunk_key)
        .where(StoredChunk.low <= new.high, StoredChunk.high >= new.low)
        .limit(_COMPARED_CHUNKS + 1)
    ).all()
    if len(overlapping) > _COMPARED_CHUNKS or sum(other.records for other in overlapping) > _REFS_IN_MEMORY:
        return False
    if overlapping and has_repeated_ref(np.concatenate([refs, *map(folder.read_refs, overlapping)])):
        raise RefusedError(
            Cause.REPEATED_REF, "A ref in this chunk is repeated in another. Send each ref in one chunk only."
        )
    return True


def compare_all(folder: DataFolder, chunks: list[StoredChunk]) -> None:
    """Refuses a ref that two chunks share, unless every chunk was compared on arrival."""
    if all(chunk.compared for chunk in chunks):
        return
    records = sum(chunk.records for chunk in chunks)
    require_room(folder.root, records * REF_BYTES)
    partitions = min(-(-records // _REFS_IN_MEMORY), _MOST_PARTITIONS)
    if has_repeated_ref_on_disk(map(folder.read_refs, chunks), partitions, folder.scratch):
        raise RefusedError(
            Cause.REPEATED_REF, "A ref is repeated in two chunks. Discard the upload, and send each ref in one only."
        )


def prefix_range(refs: Refs) -> tuple[int, int]:
    """The least and greatest of the refs' first 56 bits, which fit a database's signed 64-bit integer."""
    prefixes = np.ascontiguousarray(refs[:, :8]).view(">u8") >> 8
    return int(prefixes.min()), int(prefixes.max())


def has_repeated_ref(refs: Refs) -> bool:
    """Whether any two of the refs, one a row, are equal."""
    # Sorting whole refs is slow, so only those whose hashes collide are sorted.
    hashes = _hash(refs, _new_salt())
    ordered = np.sort(hashes)
    suspects = refs[np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]])]
    return len(np.unique(suspects.view(f"V{REF_BYTES}"))) < len(suspects)


def has_repeated_ref_on_disk(batches: Iterable[Refs], partitions: int, scratch: Callable[[], IO[bytes]]) -> bool:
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
            if has_repeated_ref(np.frombuffer(file.read(), np.uint8).reshape(-1, REF_BYTES)):
                return True
    return False


def _new_salt() -> NDArray[np.uint64]:
    return np.frombuffer(secrets.token_bytes(2 * REF_BYTES), np.uint64)


def _hash(refs: Refs, salt: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Multiply-shift with random factors: no choice of refs can overfill one partition."""
    words = np.ascontiguousarray(refs).view(np.uint32)
    hashes = np.zeros(len(refs), np.uint64)
    for column, factor in zip(words.T, salt, strict=True):
        hashes += column * factor
    return hashes
