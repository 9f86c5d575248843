"""A party's submission: numbered chunks, in any order and safe to repeat, and then one seal.

`/v1` and its messages call a submission an upload.
"""

import hashlib
import time

import numpy as np
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from linkage_unit.service import Unit
from linkage_unit.service.access import Caller, changing, reading
from linkage_unit.service.projects import put_off_expiry
from linkage_unit.service.repeats import Refs, has_repeat, has_repeat_on_disk, prefix_range
from linkage_unit.store.database import audit, chunks_of, delete_chunks
from linkage_unit.store.disk import require_room
from linkage_unit.store.folder import DataFolder, chunk_content
from linkage_unit.store.models import Project, Run, StoredChunk, Submission
from linkage_unit.store.states import ProjectState, RunState, SubmissionState, Verdict
from protocol.errors import Cause, RefusedError
from protocol.messages import Seal
from protocol.terms import Terms
from protocol.wire import REF_BYTES, Chunk, is_first_variant

# A chunk is compared on arrival with this much of its submission at most, because the project is locked meanwhile:
# that many files to open, and 4 MiB of refs to sort. Past that, the seal compares everything.
_COMPARED_CHUNKS = 128
_REFS_IN_MEMORY = 2**18
_MOST_PARTITIONS = 256  # each is an open file, and a process is commonly allowed 1,024

_NOT_YET = {
    ProjectState.INVITING: "The other owner has not joined yet. Upload once the project's state is uploading.",
    ProjectState.AGREEING: (
        "The key agreement is not finished. Upload once both owners have posted their confirmations."
    ),
}


def put_chunk(unit: Unit, caller: Caller, number: int, chunk: Chunk) -> None:
    """Adds a chunk to the caller's open submission. The same chunk may come again, even after the seal."""
    content = chunk_content(chunk)
    refs = chunk.refs[is_first_variant(chunk.refs)]
    low, high = prefix_range(refs)
    digest = hashlib.sha256(content).digest()
    with changing(unit.store, caller.project_id) as (session, project):
        party = project.parties[caller.position]
        submission = party.latest_submission
        key = {**submission.chunk_key, "number": number}
        old = session.get(StoredChunk, key)
        if old and old.digest == digest:
            return
        _require_open(project, submission)
        if old:
            raise RefusedError(
                Cause.CONFLICT,
                f"Chunk {number} was sent before with other content. Discard the upload, and send it all again.",
            )
        _require_within_limits(session, submission, len(refs), len(chunk), caller.terms, unit.settings.max_records)
        new = StoredChunk(**key, records=len(chunk), digest=digest, low=low, high=high)
        new.compared = _compare_on_arrival(session, unit.store.folder, submission, new, refs)
        unit.store.folder.write_chunk(new, content)
        session.add(new)
        if not submission.records:
            audit(session, party.name, "upload-started", project.id)
        submission.records += len(refs)


def discard(unit: Unit, caller: Caller) -> None:
    """Empties the caller's open submission, so that it can start again."""
    with changing(unit.store, caller.project_id) as (session, project):
        party = project.parties[caller.position]
        submission = party.latest_submission
        _require_open(project, submission)
        if submission.records:
            delete_chunks(session, submission)
            submission.records = 0
            audit(session, party.name, "upload-discarded", project.id)
    # Files go after their rows, so that no crash leaves a row without its file. New chunks may have come meanwhile.
    with changing(unit.store, caller.project_id) as (session, _):
        unit.store.folder.prune_chunks(submission, keep=chunks_of(session, submission))


def seal(unit: Unit, caller: Caller, message: Seal) -> None:
    """Closes the caller's submission, if it is complete and repeats no ref. The last party's seal queues the run."""
    with reading(unit.store, caller.project_id) as (session, project):
        submission = project.parties[caller.position].latest_submission
        if _is_sealed(project, submission, message):
            return
        chunks = chunks_of(session, submission)
    _require_complete(chunks, submission.records, message)
    changed = RefusedError(Cause.CONFLICT, "The upload changed while it was being sealed. Seal it again.")
    try:
        _compare_all(unit.store.folder, chunks)  # this can take seconds, so it holds no lock
    except FileNotFoundError:
        raise changed from None

    with changing(unit.store, caller.project_id) as (session, project):
        party = project.parties[caller.position]
        submission = party.latest_submission
        if _is_sealed(project, submission, message):
            return
        digests = [chunk.digest for chunk in chunks_of(session, submission)]
        if digests != [chunk.digest for chunk in chunks] or submission.records != message.records:
            raise changed
        submission.state = SubmissionState.SEALED
        submission.sealed_chunks = len(chunks)
        audit(session, party.name, "upload-sealed", project.id)
        put_off_expiry(unit, project)
        if all(seat.latest_submission.sealed for seat in project.parties):
            _queue_run(project)
    unit.worker.wake()


def _queue_run(project: Project) -> None:
    run = Run(
        number=len(project.runs) + 1,
        state=RunState.QUEUED,
        verdict=Verdict.PENDING,
        claimable_at=time.time(),
        submissions=[party.latest_submission for party in project.parties],
    )
    project.runs.append(run)


def _require_open(project: Project, submission: Submission) -> None:
    if project.state in _NOT_YET:
        raise RefusedError(Cause.OUT_OF_ORDER, _NOT_YET[project.state])
    if submission.sealed:
        raise RefusedError(Cause.OUT_OF_ORDER, "The upload is sealed. To link other records, start a new project.")


def _require_within_limits(
    session: Session, submission: Submission, refs: int, filters: int, terms: Terms, most_filters: int
) -> None:
    """The terms bound an owner's people. The server bounds its filters, which are what takes room and time."""
    if submission.records + refs > terms.max_records:
        raise RefusedError(
            Cause.TOO_MANY_RECORDS, f"The upload would pass the {terms.max_records:,} records that the terms allow."
        )
    if submission.records * terms.max_variants + filters <= most_filters:
        return  # so the chunks are added up only near the limit
    held = session.scalar(select(func.sum(StoredChunk.records)).filter_by(**submission.chunk_key)) or 0
    if held + filters > most_filters:
        counting = " Each variant of a person counts as one." if terms.max_variants > 1 else ""
        raise RefusedError(
            Cause.TOO_MANY_RECORDS,
            f"The upload would pass the {most_filters:,} records that this linkage unit takes.{counting}",
        )


def _is_sealed(project: Project, submission: Submission, message: Seal) -> bool:
    if not submission.sealed:
        _require_open(project, submission)
    elif (submission.sealed_chunks, submission.records) != (message.chunks, message.records):
        raise RefusedError(
            Cause.CONFLICT, "The upload was sealed with other counts. To link other records, start a new project."
        )
    return submission.sealed


def _require_complete(chunks: list[StoredChunk], records: int, message: Seal) -> None:
    if not chunks:
        raise RefusedError(Cause.EMPTY_UPLOAD, "The upload is empty. Send at least one record before the seal.")
    if missing := set(range(message.chunks)) - {chunk.number for chunk in chunks}:
        raise RefusedError(Cause.INCOMPLETE_UPLOAD, f"Chunk {min(missing)} has not arrived. Send it, and seal again.")
    if (len(chunks), records) != (message.chunks, message.records):
        raise RefusedError(
            Cause.INCOMPLETE_UPLOAD,
            f"The seal's counts differ from what has arrived: {len(chunks)} chunks with {records} records, "
            "counting each ref once. Correct the seal, or discard the upload and send it again.",
        )


def _compare_on_arrival(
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


def _compare_all(folder: DataFolder, chunks: list[StoredChunk]) -> None:
    if all(chunk.compared for chunk in chunks):
        return
    records = sum(chunk.records for chunk in chunks)
    require_room(folder.root, records * REF_BYTES)
    partitions = min(-(-records // _REFS_IN_MEMORY), _MOST_PARTITIONS)
    if has_repeat_on_disk(map(folder.read_refs, chunks), partitions, folder.scratch):
        raise RefusedError(
            Cause.REPEATED_REF, "A ref is repeated in two chunks. Discard the upload, and send each ref in one only."
        )
