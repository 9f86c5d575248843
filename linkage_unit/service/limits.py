"""How much a party may send. Each limit is checked before the seal is taken, so that none can fail a run."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import IO

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from linkage_unit.service import Unit
from linkage_unit.store.archives import require_room
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.generations import Changes, count_people
from linkage_unit.store.models import Party, StoredChunk, Submission
from protocol.errors import Cause, RefusedError
from protocol.terms import Terms
from protocol.wire import REF_BYTES


def submissions_left(party: Party, terms: Terms) -> int:
    """How many more of the party's submissions may bring records."""
    return terms.max_submissions - sum(1 for submission in party.submissions if submission.sealed_chunks)


def require_submission_left(party: Party, terms: Terms) -> None:
    """Refuses records from a party that has used up its submissions."""
    if submissions_left(party, terms) <= 0:
        raise RefusedError(
            Cause.TOO_MANY_SUBMISSIONS,
            f"You have sent records as often as the terms allow (max_submissions is {terms.max_submissions}). "
            "Withdrawals are still taken. To link other records, start a new project.",
        )


def require_room_for_chunk(
    session: Session, submission: Submission, refs: int, filters: int, terms: Terms, most_filters: int
) -> None:
    """The terms bound an owner's people. The server bounds its filters, which are what takes room and time."""
    if submission.records + refs > terms.max_records:
        raise RefusedError(
            Cause.TOO_MANY_RECORDS, f"The upload would pass the {terms.max_records:,} records that the terms allow."
        )
    if submission.records * terms.records_per_ref + filters <= most_filters:
        return  # so the chunks are added up only near the limit
    held = session.scalar(select(func.sum(StoredChunk.records)).filter_by(**submission.chunk_key)) or 0
    if held + filters > most_filters:
        counting = " Each variant of a person counts as one." if terms.records_per_ref > 1 else ""
        raise RefusedError(
            Cause.TOO_MANY_RECORDS,
            f"The upload would pass the {most_filters:,} records that this linkage unit takes.{counting}",
        )


def require_room_for_list(submission: Submission, refs: int, most: int) -> None:
    """No party has more people than the server's limit, so any party can withdraw them all in one submission."""
    if submission.withdrawals + refs > most:
        raise RefusedError(
            Cause.TOO_MANY_RECORDS,
            f"The submission would pass the {most:,} withdrawals that this linkage unit takes at once. "
            "Seal it, and send the rest in the next.",
        )


def require_room_for_people(unit: Unit, terms: Terms, party: Party, changes: Sequence[Changes]) -> None:
    """Refuses the last of the `changes` if it brings records, and leaves a standing party with too many people."""
    most = min(terms.max_records, unit.settings.max_records)
    sent = sum(chunk.records for change in changes for chunk in change.chunks)
    if not terms.standing or not changes[-1].chunks or party.people + sent <= most:
        return  # so the refs are read only near the limit
    people = count_people(unit.store.folder, party, changes)
    if people > most:
        raise RefusedError(
            Cause.TOO_MANY_RECORDS,
            f"The submission would leave you with {people:,} people, which is more than the {most:,} that "
            f"{'the terms allow' if most == terms.max_records else 'this linkage unit takes'}. "
            "Add withdrawals to it, or discard it and send fewer.",
        )


# Finds a repeated ref in memory that does not grow with the upload.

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
    if overlapping and has_repeat(np.concatenate([refs, *map(folder.read_refs, overlapping)])):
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
    if has_repeat_on_disk(map(folder.read_refs, chunks), partitions, folder.scratch):
        raise RefusedError(
            Cause.REPEATED_REF, "A ref is repeated in two chunks. Discard the upload, and send each ref in one only."
        )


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
