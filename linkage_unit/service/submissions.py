"""A party's submission: numbered chunks, lists, notes and claims, in any order and safe to repeat, up to its seal.

`serial` is the submission's own number. Only a standing study has any but the first.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy.orm import Session, object_mapper

from linkage_unit.service import Unit, limits
from linkage_unit.service.access import Caller, changing, reading
from linkage_unit.service.projects import require_not_failed
from linkage_unit.service.repeated_refs import compare_on_arrival, prefix_range
from linkage_unit.store.archives import DamagedError
from linkage_unit.store.changes import Changes
from linkage_unit.store.database import audit, delete_parts
from linkage_unit.store.folder import Content, chunk_content, digest_of, has_digest
from linkage_unit.store.models import Attachment, Part, PartKind, Party, Project, StoredChunk, StoredList, Submission
from linkage_unit.store.run_ids import time_of_run
from linkage_unit.store.states import ProjectState
from protocol.errors import Cause, RefusedError
from protocol.studies import Claims, Corrections, Withdrawals
from protocol.terms import Delivery
from protocol.wire import Chunk, is_first_variant

# Enough to tell a repeated call from a mistaken one after a run has erased the part, and too few to prove its content.
_CHECKSUM_BYTES = 4

# The kinds of part that a seal counts, and what a message calls each. All but the notes go after their run.
CALLED = {
    PartKind.CHUNK: "Chunk",
    PartKind.LIST: "List",
    PartKind.CLAIMS: "List of claims",
    PartKind.CORRECTIONS: "List of corrections",
    PartKind.NOTE: "Note",
}
SPENT = tuple(kind for kind in CALLED if kind is not PartKind.NOTE)

_NOT_YET = {
    Delivery.PAIRS: {
        ProjectState.INVITING: "The other owner has not joined yet. Upload once the project's state is uploading.",
        ProjectState.AGREEING: (
            "The key agreement is not finished. Upload once both owners have posted their confirmations."
        ),
    },
    Delivery.KEYS: {
        ProjectState.INVITING: "Not every party has joined yet. Upload once the study's state is uploading.",
        ProjectState.AGREEING: "The key agreement is not finished. Upload once every partner has its wrapped key.",
    },
}


def put_chunk(unit: Unit, caller: Caller, number: int, chunk: Chunk, serial: int = 1) -> None:
    """Adds a chunk to the caller's open submission. The same chunk may come again, even after the seal."""
    content = chunk_content(chunk)
    refs = chunk.refs[is_first_variant(chunk.refs)]
    low, high = prefix_range(refs)
    digest = digest_of(content)
    with (
        unit.store.folder.draft(caller.project_id, caller.position, serial, content) as draft,
        changing(unit.store, caller.project_id) as (session, project),
    ):
        party = caller.seat(project)
        submission = addressed(caller, party, serial)
        key = {**submission.chunk_key, "number": number}
        new = StoredChunk(**key, records=len(chunk), digest=digest, low=low, high=high)
        if _has_arrived(session, caller, project, submission, new, content):
            _mend(unit, submission, new, content)
            return
        limits.require_submission_left(party, caller.terms)
        limits.require_room_for_chunk(
            session, submission, len(refs), len(chunk), caller.terms, unit.settings.max_records
        )
        with advising_on(unit, submission):
            new.compared = compare_on_arrival(session, unit.store.folder, submission, new, refs)
        unit.store.folder.write_chunk(new, content, draft if submission.records else None)
        session.add(new)
        if not submission.records:
            audit(session, party.name, "upload-started", project.id)
        submission.records += len(refs)


def put_withdrawals(unit: Unit, caller: Caller, number: int, message: Withdrawals, serial: int) -> None:
    """Adds a list of refs to withdraw or to drop to the caller's open submission, by the same rules as a chunk."""
    _require_standing(caller, "withdrawals")
    content = bytes.fromhex("".join(message.refs))
    with changing(unit.store, caller.project_id) as (session, project):
        submission = addressed(caller, caller.seat(project), serial)
        new = StoredList(**submission.chunk_key, number=number, digest=digest_of(content), dropped=message.dropped)
        if _has_arrived(session, caller, project, submission, new, content):
            _mend(unit, submission, new, content)
        else:
            limits.require_room_for_list(submission, len(message.refs), unit.settings.max_records)
            unit.store.folder.write_chunk(new, content)
            session.add(new)
            submission.withdrawals += len(message.refs)


def put_note(unit: Unit, caller: Caller, number: int, content: bytes, serial: int) -> None:
    """Adds a note, by the same rules. The linkage unit keeps it for as long as the caller stays, and never reads it."""
    _require_standing(caller, "notes")
    if not content:
        raise RefusedError(Cause.EMPTY_UPLOAD, "The note is empty.")
    with changing(unit.store, caller.project_id) as (session, project):
        submission = addressed(caller, caller.seat(project), serial)
        _attach(
            unit,
            session,
            caller,
            project,
            submission,
            attachment_of(submission, PartKind.NOTE, number, content),
            content,
        )


def get_note(unit: Unit, caller: Caller, number: int, serial: int) -> bytes:
    """A note of one of the caller's sealed submissions."""
    with reading(unit.store, caller.project_id) as (session, project):
        party = caller.seat(project)
        if serial > party.seals or number >= (party.submissions[serial - 1].sealed_notes or 0):
            raise RefusedError(Cause.OUT_OF_ORDER, "You have sealed no such note. The status counts them in `notes`.")
        note = session.get_one(Attachment, (project.id, party.position, serial, PartKind.NOTE, number))
    return unit.store.folder.read_part(note).tobytes()


def put_claims(unit: Unit, caller: Caller, number: int, message: Claims, serial: int) -> None:
    """Adds a list of claims, by the same rules, if its run is one that this linkage unit has served and lost."""
    _require_standing(caller, "claims")
    content = bytes.fromhex("".join(claim.ref + claim.person for claim in message.keys))
    with changing(unit.store, caller.project_id) as (session, project):
        submission = addressed(caller, caller.seat(project), serial)
        served_at = time_of_run(session, project.id, message.run, message.run_id)
        if served_at is None or any(run.public_id == message.run_id for run in project.runs):
            raise RefusedError(Cause.INVALID, "`run` and `run_id` are not those of a run that this study has lost.")
        new = attachment_of(submission, PartKind.CLAIMS, number, content)
        if _attach(unit, session, caller, project, submission, new, content):
            submission.lost_run = max(submission.lost_run or 0, message.run)
            submission.lost_run_at = max(submission.lost_run_at or 0, served_at)


def put_corrections(unit: Unit, caller: Caller, message: Corrections, serial: int) -> None:
    """Adds the submission's one list of corrections, by the same rules. Like records, they need a submission left."""
    _require_standing(caller, "corrections")
    content = message.model_dump_json().encode()
    with changing(unit.store, caller.project_id) as (session, project):
        party = caller.seat(project)
        submission = addressed(caller, party, serial)
        if not submission.sealed:
            limits.require_submission_left(party, caller.terms)
        new = attachment_of(submission, PartKind.CORRECTIONS, 0, content)
        _attach(unit, session, caller, project, submission, new, content)


def discard(unit: Unit, caller: Caller, serial: int = 1) -> None:
    """Empties the caller's open submission, so that it can start again."""
    with changing(unit.store, caller.project_id) as (session, project):
        party = caller.seat(project)
        submission = addressed(caller, party, serial)
        require_open(caller, project, submission)
        if Changes.of(session, submission).parts:
            delete_parts(session, submission, notes=True)
            submission.records = submission.withdrawals = 0
            submission.lost_run = submission.lost_run_at = None
            audit(session, party.name, "upload-discarded", project.id)
    # Files go after their rows, so that no crash leaves a row without its file. New chunks may have come meanwhile.
    with changing(unit.store, caller.project_id) as (session, _):
        unit.store.folder.prune_chunks(submission, keep=Changes.of(session, submission).parts)


def _require_standing(caller: Caller, what: str) -> None:
    if not caller.terms.standing:
        raise RefusedError(
            Cause.OUT_OF_ORDER, f"Only a standing study takes {what}. This one erases all encodings after its run."
        )


def attachment_of(submission: Submission, kind: PartKind, number: int, content: bytes) -> Attachment:
    """The row of a part with this content."""
    return Attachment(
        **submission.chunk_key, kind=kind.value, number=number, size=len(content), digest=digest_of(content)
    )


def _attach(
    unit: Unit,
    session: Session,
    caller: Caller,
    project: Project,
    submission: Submission,
    new: Attachment,
    content: bytes,
) -> bool:
    """Stores the attachment, and says whether it is a new one."""
    if _has_arrived(session, caller, project, submission, new, content):
        _mend(unit, submission, new, content)
        return False
    limits.require_room_for_attachment(session, new, caller.terms, unit.settings.max_records)
    unit.store.folder.write_chunk(new, content)
    session.add(new)
    return True


def _mend(unit: Unit, submission: Submission, part: Part, content: Content) -> None:
    """A part that comes again before the seal replaces a damaged file."""
    if not submission.sealed:
        try:
            unit.store.folder.read_part(part)
        except DamagedError:
            unit.store.folder.write_chunk(part, content)


@contextmanager
def advising_on(unit: Unit, submission: Submission) -> Iterator[None]:
    """The owner can mend damage to its open submission by itself."""
    try:
        yield
    except DamagedError as error:
        path = error.facts.get("path")
        if isinstance(path, Path) and path.parent == unit.store.folder.folder_of(submission):
            kind = CALLED[PartKind(path.suffix[1:])].lower()
            error.advice = f"Send {kind} {path.stem} again, or discard the upload and send it all again."
        raise


def short_checksum(part: Part) -> bytes:
    """A list that drops its refs is another than one that withdraws them."""
    return (part.digest[::-1] if _is_drop(part) else part.digest)[:_CHECKSUM_BYTES]


def _is_drop(part: Part) -> bool:
    return isinstance(part, StoredList) and bool(part.dropped)


def addressed(caller: Caller, party: Party, serial: int) -> Submission:
    """The submission with this number, which must be the party's open one or the last that it sealed."""
    if not caller.terms.standing and serial != 1:
        raise RefusedError(Cause.OUT_OF_ORDER, "The study is not a standing one, so each party has only submission 1.")
    if serial not in (party.seals, party.seals + 1):
        raise RefusedError(Cause.OUT_OF_ORDER, f"The number of your next submission is {party.seals + 1}.")
    return party.submissions[serial - 1]


def _has_arrived(
    session: Session,
    caller: Caller,
    project: Project,
    submission: Submission,
    new: Part,
    content: Content,
) -> bool:
    """Whether this very part came before. If not, it must be one that the submission can take."""
    old = session.get(type(new), object_mapper(new).primary_key_from_instance(new))
    kind = PartKind(new.kind)
    if isinstance(old, Part):
        if has_digest(content, old.digest) and _is_drop(old) == _is_drop(new):
            return True
    elif submission.checksums and kind in SPENT and new.number < (counts := sealed_parts(submission))[kind]:
        place = sum(counts[earlier] for earlier in SPENT[: SPENT.index(kind)]) + new.number
        if submission.checksums.startswith(short_checksum(new), place * _CHECKSUM_BYTES):
            return True
    require_open(caller, project, submission)
    if old:
        raise RefusedError(
            Cause.CONFLICT,
            f"{CALLED[kind]} {new.number} was sent before with other content. "
            "Discard the upload, and send it all again.",
        )
    return False


def require_open(caller: Caller, project: Project, submission: Submission) -> None:
    """Refuses a submission that takes no parts yet, or no longer."""
    require_not_failed(project)
    if not_yet := _NOT_YET[caller.terms.result].get(project.state):
        raise RefusedError(Cause.OUT_OF_ORDER, not_yet)
    if submission.sealed:
        raise RefusedError(Cause.OUT_OF_ORDER, f"The upload is sealed. {how_to_go_on(caller, submission)}")


def how_to_go_on(caller: Caller, sealed: Submission) -> str:
    """What a party is told whose submission is sealed."""
    if caller.terms.standing:
        return f"Send further changes in submission {sealed.number + 1}."
    return "To link other records, start a new project."


def sealed_parts(submission: Submission) -> dict[PartKind, int]:
    """How many of each kind its seal has counted."""
    attached = submission.sealed_claims, submission.sealed_corrections, submission.sealed_notes
    counts = submission.sealed_chunks, submission.sealed_lists, *attached
    return {kind: count or 0 for kind, count in zip(CALLED, counts, strict=True)}
