"""An owner's upload: numbered chunks, in any order and safe to repeat, and then one seal."""

import hashlib
import time

import numpy as np
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from linkage_unit.service import Unit
from linkage_unit.service.access import Caller, changing, reading
from linkage_unit.service.projects import advance
from linkage_unit.service.repeats import has_repeat, has_repeat_on_disk, span
from linkage_unit.store.database import audit, chunks_of
from linkage_unit.store.disk import require_room
from linkage_unit.store.folder import DataFolder, chunk_content
from linkage_unit.store.models import Project, StoredChunk
from protocol.errors import Cause, RefusedError
from protocol.messages import Role, Seal, State
from protocol.wire import REF_BYTES, Chunk

# A chunk is compared on arrival with this much of the upload at most. Past that, the seal compares everything.
_COMPARED_CHUNKS = 128
_REFS_IN_MEMORY = 2**18

_NOT_YET = {
    State.INVITED: "The other owner has not joined yet. Upload once the project's state is uploading.",
    State.AGREEING: "The key agreement is not finished. Upload once both owners have posted their confirmations.",
}


def put_chunk(unit: Unit, caller: Caller, number: int, chunk: Chunk) -> None:
    content = chunk_content(chunk)
    low, high = span(chunk.refs)
    new = StoredChunk(
        project_id=caller.project_id,
        role=caller.role,
        number=number,
        records=len(chunk),
        digest=hashlib.sha256(content).digest(),
        low=low,
        high=high,
    )
    with changing(unit.store, caller.project_id) as (session, project):
        old = session.get(StoredChunk, (project.id, caller.role, number))
        if old and old.digest == new.digest:
            return
        _require_open(project, caller.role)
        if old:
            raise RefusedError(
                Cause.CONFLICT,
                f"Chunk {number} was sent before with other content. Discard the upload, and send it all again.",
            )
        party = project.parties[caller.role]
        if party.records + new.records > (most := min(caller.terms.max_records, unit.settings.max_records)):
            whose = "the terms allow" if most == caller.terms.max_records else "this linkage unit takes"
            raise RefusedError(Cause.TOO_MANY_RECORDS, f"The upload would pass the {most:,} records that {whose}.")
        new.compared = _compare_on_arrival(session, unit.store.folder, new, chunk)
        unit.store.folder.write_chunk(new, content)
        session.add(new)
        if not party.records:
            audit(session, caller.role, "upload-started", project.id)
        party.records += new.records


def discard(unit: Unit, caller: Caller) -> None:
    with changing(unit.store, caller.project_id) as (session, project):
        _require_open(project, caller.role)
        if project.parties[caller.role].records:
            session.execute(delete(StoredChunk).filter_by(project_id=project.id, role=caller.role))
            project.parties[caller.role].records = 0
            audit(session, caller.role, "upload-discarded", project.id)
    # Files go after their rows, so that no crash leaves a row without its file. New chunks may have come meanwhile.
    with changing(unit.store, caller.project_id) as (session, project):
        unit.store.folder.prune_chunks(project.id, caller.role, keep=chunks_of(session, project.id, caller.role))


def seal(unit: Unit, caller: Caller, message: Seal) -> None:
    with reading(unit.store, caller.project_id) as (session, project):
        chunks = chunks_of(session, project.id, caller.role)
        if _is_sealed(project, caller.role, message):
            return
    _require_complete(chunks, message)
    changed = RefusedError(Cause.CONFLICT, "The upload changed while it was being sealed. Seal it again.")
    try:
        _compare_all(unit.store.folder, chunks)  # this can take seconds, so it holds no lock
    except FileNotFoundError:
        raise changed from None

    with changing(unit.store, caller.project_id) as (session, project):
        if _is_sealed(project, caller.role, message):
            return
        if [c.digest for c in chunks_of(session, project.id, caller.role)] != [c.digest for c in chunks]:
            raise changed
        project.parties[caller.role].sealed_chunks = len(chunks)
        audit(session, caller.role, "upload-sealed", project.id)
        if project.parties[caller.role.partner].sealed:
            advance(unit, project, State.QUEUED)
            project.claimable_at = time.time()
        else:
            advance(unit, project, State.UPLOADING)
    unit.worker.wake()


def _require_open(project: Project, role: Role) -> None:
    if project.state in _NOT_YET:
        raise RefusedError(Cause.OUT_OF_ORDER, _NOT_YET[project.state])
    if project.parties[role].sealed:
        raise RefusedError(Cause.OUT_OF_ORDER, "The upload is sealed. To link other records, start a new project.")


def _is_sealed(project: Project, role: Role, message: Seal) -> bool:
    party = project.parties[role]
    if not party.sealed:
        _require_open(project, role)
    elif (party.sealed_chunks, party.records) != (message.chunks, message.records):
        raise RefusedError(
            Cause.CONFLICT, "The upload was sealed with other counts. To link other records, start a new project."
        )
    return party.sealed


def _require_complete(chunks: list[StoredChunk], message: Seal) -> None:
    if not chunks:
        raise RefusedError(Cause.EMPTY_UPLOAD, "The upload is empty. Send at least one record before the seal.")
    if missing := set(range(message.chunks)) - {chunk.number for chunk in chunks}:
        raise RefusedError(Cause.INCOMPLETE_UPLOAD, f"Chunk {min(missing)} has not arrived. Send it, and seal again.")
    records = sum(chunk.records for chunk in chunks)
    if (len(chunks), records) != (message.chunks, message.records):
        raise RefusedError(
            Cause.INCOMPLETE_UPLOAD,
            f"The seal's counts differ from what has arrived: {len(chunks)} chunks with {records} records. "
            "Correct the seal, or discard the upload and send it again.",
        )


def _compare_on_arrival(session: Session, folder: DataFolder, new: StoredChunk, chunk: Chunk) -> bool:
    """Returns whether the chunk could be compared with all that might share a ref. In ref order, none might."""
    overlapping = session.scalars(
        select(StoredChunk)
        .filter_by(project_id=new.project_id, role=new.role)
        .where(StoredChunk.low <= new.high, StoredChunk.high >= new.low)
        .limit(_COMPARED_CHUNKS + 1)
    ).all()
    if len(overlapping) > _COMPARED_CHUNKS or sum(other.records for other in overlapping) > _REFS_IN_MEMORY:
        return False
    if overlapping and has_repeat(np.concatenate([chunk.refs, *map(folder.read_refs, overlapping)])):
        raise RefusedError(
            Cause.REPEATED_REF, "A ref in this chunk is repeated in another. Every record needs its own."
        )
    return True


def _compare_all(folder: DataFolder, chunks: list[StoredChunk]) -> None:
    if all(chunk.compared for chunk in chunks):
        return
    records = sum(chunk.records for chunk in chunks)
    require_room(folder.root, records * REF_BYTES)
    buckets = min(-(-records // _REFS_IN_MEMORY), 256)  # each is an open file
    if has_repeat_on_disk(map(folder.read_refs, chunks), buckets, folder.scratch):
        raise RefusedError(
            Cause.REPEATED_REF, "A ref is repeated in two chunks. Discard the upload, and give every record its own."
        )
