"""A party's submission: numbered chunks, lists, notes and claims, in any order and safe to repeat, and then one seal.

`serial` is the submission's own number. Only a standing study has any but the first.
"""

import hashlib
import hmac
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sqlalchemy.orm import Session, object_mapper

from linkage_unit.jobs.expiry import set_expiry
from linkage_unit.jobs.scheduling import queue_run_if_due
from linkage_unit.service import Unit, limits
from linkage_unit.service.access import Caller, changing, reading
from linkage_unit.service.projects import require_not_failed
from linkage_unit.service.repeated_refs import compare_all, compare_on_arrival, prefix_range
from linkage_unit.store.archives import DamagedError
from linkage_unit.store.changes import Changes
from linkage_unit.store.database import audit, delete_parts, erase
from linkage_unit.store.folder import Content, chunk_content, digest_of, has_digest
from linkage_unit.store.models import Attachment, Part, PartKind, Party, Project, StoredChunk, StoredList, Submission
from linkage_unit.store.run_ids import time_of_run
from linkage_unit.store.states import ProjectState, SubmissionState
from protocol.errors import Cause, RefusedError
from protocol.messages import Seal
from protocol.studies import Claims, Corrections, SubmissionSeal, Withdrawals
from protocol.terms import Delivery, Terms
from protocol.wire import Chunk, is_first_variant

# Enough to tell a repeated call from a mistaken one after a run has erased the part, and too few to prove its content.
_CHECKSUM_BYTES = 4

# The kinds of part that a seal counts, and what a message calls each. All but the notes go after their run.
_CALLED = {
    PartKind.CHUNK: "Chunk",
    PartKind.LIST: "List",
    PartKind.CLAIMS: "List of claims",
    PartKind.CORRECTIONS: "List of corrections",
    PartKind.NOTE: "Note",
}
_SPENT = tuple(kind for kind in _CALLED if kind is not PartKind.NOTE)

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


class _Counts(NamedTuple):
    parts: dict[PartKind, int]
    records: int
    withdrawals: int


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
        submission = _addressed(caller, party, serial)
        key = {**submission.chunk_key, "number": number}
        new = StoredChunk(**key, records=len(chunk), digest=digest, low=low, high=high)
        if _has_arrived(session, caller, project, submission, new, content):
            _mend(unit, submission, new, content)
            return
        limits.require_submission_left(party, caller.terms)
        limits.require_room_for_chunk(
            session, submission, len(refs), len(chunk), caller.terms, unit.settings.max_records
        )
        with _advising_on(unit, submission):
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
        submission = _addressed(caller, caller.seat(project), serial)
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
        submission = _addressed(caller, caller.seat(project), serial)
        _attach(
            unit, session, caller, project, submission, _attachment(submission, PartKind.NOTE, number, content), content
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
        submission = _addressed(caller, caller.seat(project), serial)
        served_at = time_of_run(session, project.id, message.run, message.run_id)
        if served_at is None or any(run.public_id == message.run_id for run in project.runs):
            raise RefusedError(Cause.INVALID, "`run` and `run_id` are not those of a run that this study has lost.")
        new = _attachment(submission, PartKind.CLAIMS, number, content)
        if _attach(unit, session, caller, project, submission, new, content):
            submission.lost_run = max(submission.lost_run or 0, message.run)
            submission.lost_run_at = max(submission.lost_run_at or 0, served_at)


def put_corrections(unit: Unit, caller: Caller, message: Corrections, serial: int) -> None:
    """Adds the submission's one list of corrections, by the same rules. Like records, they need a submission left."""
    _require_standing(caller, "corrections")
    content = message.model_dump_json().encode()
    with changing(unit.store, caller.project_id) as (session, project):
        party = caller.seat(project)
        submission = _addressed(caller, party, serial)
        if not submission.sealed:
            limits.require_submission_left(party, caller.terms)
        new = _attachment(submission, PartKind.CORRECTIONS, 0, content)
        _attach(unit, session, caller, project, submission, new, content)


def discard(unit: Unit, caller: Caller, serial: int = 1) -> None:
    """Empties the caller's open submission, so that it can start again."""
    with changing(unit.store, caller.project_id) as (session, project):
        party = caller.seat(project)
        submission = _addressed(caller, party, serial)
        _require_open(caller, project, submission)
        if Changes.of(session, submission).parts:
            delete_parts(session, submission, notes=True)
            submission.records = submission.withdrawals = 0
            submission.lost_run = submission.lost_run_at = None
            audit(session, party.name, "upload-discarded", project.id)
    # Files go after their rows, so that no crash leaves a row without its file. New chunks may have come meanwhile.
    with changing(unit.store, caller.project_id) as (session, _):
        unit.store.folder.prune_chunks(submission, keep=Changes.of(session, submission).parts)


def seal(unit: Unit, caller: Caller, counts: Seal | SubmissionSeal, serial: int = 1) -> None:
    """Closes the caller's submission, if it is complete and repeats no ref, and queues a run if one is then due."""
    message = SubmissionSeal(**counts.model_dump(exclude={"decoys", "histogram"}))
    with reading(unit.store, caller.project_id) as (session, project):
        party = caller.seat(project)
        submission = _addressed(caller, party, serial)
        if _is_sealed(caller, project, submission, message):
            return
        changes = Changes.of(session, submission)
        earlier = [Changes.of(session, pending) for pending in party.pending]
    _require_complete(changes, message)
    _require_undoable(changes, party, message)
    _require_strangers(counts, caller.terms, party, has_records=bool(changes.chunks))
    changed = RefusedError(Cause.CONFLICT, "The upload changed while it was being sealed. Seal it again.")
    try:  # these can take seconds, so they hold no lock
        with _advising_on(unit, submission):
            compare_all(unit.store.folder, changes.chunks)
            limits.require_room_for_people(unit, caller.terms, party, [*earlier, changes])
    except DamagedError:  # unless the file has rightly been erased meanwhile
        with reading(unit.store, caller.project_id) as (session, project):
            if Changes.of(session, submission).digests != changes.digests:
                raise changed from None
            now = caller.seat(project)
            if (now.generation, len(now.pending)) != (party.generation, len(party.pending)):
                raise RefusedError(
                    Cause.UNAVAILABLE, "A run was ending just then. Seal the submission again."
                ) from None
        raise

    with changing(unit.store, caller.project_id) as (session, project):
        party = caller.seat(project)
        submission = _addressed(caller, party, serial)
        if _is_sealed(caller, project, submission, message):
            return
        arrived = Changes.of(session, submission)
        if (
            arrived.digests != changes.digests
            or _counts(arrived) != _counted(message)
            or arrived.is_file != changes.is_file
        ):
            raise changed
        _close(session, caller, party, arrived, message)
        if caller.terms.standing:
            _note_for_undo(unit, session, caller, party, arrived, message)
        if any(not part.dropped for part in arrived.lists):
            party.note_withdrawal()
        if strangers := counts.decoys or counts.histogram:
            party.histogram = strangers.model_dump_json()
        set_expiry(project, unit.settings)
        queue_run_if_due(project)
    unit.worker.wake()


def _require_standing(caller: Caller, what: str) -> None:
    if not caller.terms.standing:
        raise RefusedError(
            Cause.OUT_OF_ORDER, f"Only a standing study takes {what}. This one erases all encodings after its run."
        )


def _attachment(submission: Submission, kind: PartKind, number: int, content: bytes) -> Attachment:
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


def _require_undoable(changes: Changes, party: Party, message: SubmissionSeal) -> None:
    if not message.undoes:
        return
    if message.undoes != party.undoable or party.undo_digest is None:
        which = f"Only submission {party.undoable}" if party.undoable else "None of your submissions"
        raise RefusedError(Cause.OUT_OF_ORDER, f"{which} can be undone.")
    if changes.is_file:
        raise RefusedError(
            Cause.INVALID, "An undo has no records, dropped refs or corrections. Send them in the next submission."
        )
    if not hmac.compare_digest(hashlib.sha256(bytes.fromhex(message.undo_key or "")).digest(), party.undo_digest):
        raise RefusedError(Cause.INVALID, f"An undo needs the `undo_key` that submission {message.undoes} came with.")


def _note_for_undo(
    unit: Unit, session: Session, caller: Caller, party: Party, changes: Changes, message: SubmissionSeal
) -> None:
    """A file takes the place of the party's last as the one to undo. The key waits in a part until its run."""
    if not (changes.is_file or message.undoes):
        return
    if message.undoes:
        party.histogram = party.earlier_histogram or party.histogram
    party.bar_undo()
    key = bytes.fromhex(message.undo_key or "")
    if changes.submission.succeeds and party.has_withdrawn:  # for the reason in `Party.note_withdrawal`
        return
    if not key or not (message.undoes or changes.submission.is_spent or limits.may_undo_drops(party, caller.terms)):
        return
    part = _attachment(changes.submission, PartKind.UNDO_KEY, 0, key)
    unit.store.folder.write_chunk(part, key)
    session.add(part)
    if changes.is_file:
        party.undoable, party.undo_digest = changes.submission.number, hashlib.sha256(key).digest()
        party.earlier_histogram = party.histogram


def _require_strangers(counts: Seal | SubmissionSeal, terms: Terms, party: Party, *, has_records: bool) -> None:
    """Match keys cannot be scored without knowing what different people look like."""
    if (counts.histogram is not None) != (terms.encoding == "match-keys-1" and has_records):
        raise RefusedError(Cause.INVALID, "A seal has a histogram if it closes records of match keys 1, and only then.")
    if not (layout := terms.match_keys) or layout.version == 1 or not has_records:
        if counts.decoys:
            raise RefusedError(Cause.INVALID, "A seal has decoys only if it closes records of match keys.")
    elif not (counts.decoys or party.histogram):
        raise RefusedError(Cause.INVALID, "The seal of your first records of match keys must have their decoys.")
    elif counts.decoys and any(len(pattern) != len(layout.fields) + 1 for pattern in counts.decoys.patterns):
        raise RefusedError(Cause.INVALID, "A decoy's pattern has a digit for each field, and one more.")


def _mend(unit: Unit, submission: Submission, part: Part, content: Content) -> None:
    """A part that comes again before the seal replaces a damaged file."""
    if not submission.sealed:
        try:
            unit.store.folder.read_part(part)
        except DamagedError:
            unit.store.folder.write_chunk(part, content)


@contextmanager
def _advising_on(unit: Unit, submission: Submission) -> Iterator[None]:
    """The owner can mend damage to its open submission by itself."""
    try:
        yield
    except DamagedError as error:
        path = error.facts.get("path")
        if isinstance(path, Path) and path.parent == unit.store.folder.folder_of(submission):
            kind = _CALLED[PartKind(path.suffix[1:])].lower()
            error.advice = f"Send {kind} {path.stem} again, or discard the upload and send it all again."
        raise


def _close(session: Session, caller: Caller, party: Party, changes: Changes, message: SubmissionSeal) -> None:
    submission = changes.submission
    submission.succeeds = True if message.chunks and party.succeeds else None
    submission.state = SubmissionState.SEALED
    submission.sealed_chunks, submission.sealed_lists = message.chunks, message.lists
    submission.sealed_notes, submission.sealed_claims = message.notes, message.claims
    submission.sealed_corrections = int(message.corrections)
    submission.stamp, submission.undoes = message.stamp, message.undoes or None
    acts = {"upload": message.chunks, "withdrawal": message.lists, "undo": message.undoes, "claims": message.claims}
    acts["corrections"] = message.corrections
    for act in filter(acts.get, acts):
        audit(session, party.name, f"{act}-sealed", party.project_id)
    if not any(acts.values()):  # notes alone need no run
        erase(session, submission)
    if message.claims:
        party.repaired_at = time.time()
    if caller.terms.result is Delivery.KEYS:
        for earlier in party.submissions:
            earlier.checksums = None
        submission.checksums = b"".join(_checksum(part) for kind in _SPENT for part in changes.of_kind(kind))
    if caller.terms.standing:
        party.submissions.append(Submission(number=submission.number + 1, state=SubmissionState.OPEN))


def _checksum(part: Part) -> bytes:
    """A list that drops its refs is another than one that withdraws them."""
    return (part.digest[::-1] if _is_drop(part) else part.digest)[:_CHECKSUM_BYTES]


def _is_drop(part: Part) -> bool:
    return isinstance(part, StoredList) and bool(part.dropped)


def _addressed(caller: Caller, party: Party, serial: int) -> Submission:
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
    elif submission.checksums and kind in _SPENT and new.number < (counts := _sealed_parts(submission))[kind]:
        place = sum(counts[earlier] for earlier in _SPENT[: _SPENT.index(kind)]) + new.number
        if submission.checksums.startswith(_checksum(new), place * _CHECKSUM_BYTES):
            return True
    _require_open(caller, project, submission)
    if old:
        raise RefusedError(
            Cause.CONFLICT,
            f"{_CALLED[kind]} {new.number} was sent before with other content. "
            "Discard the upload, and send it all again.",
        )
    return False


def _require_open(caller: Caller, project: Project, submission: Submission) -> None:
    require_not_failed(project)
    if not_yet := _NOT_YET[caller.terms.result].get(project.state):
        raise RefusedError(Cause.OUT_OF_ORDER, not_yet)
    if submission.sealed:
        raise RefusedError(Cause.OUT_OF_ORDER, f"The upload is sealed. {_how_to_go_on(caller, submission)}")


def _is_sealed(caller: Caller, project: Project, submission: Submission, message: SubmissionSeal) -> bool:
    require_not_failed(project)
    if not submission.sealed:
        _require_open(caller, project, submission)
    elif _counts(submission) != _counted(message):
        raise RefusedError(
            Cause.CONFLICT, f"The upload was sealed with other counts. {_how_to_go_on(caller, submission)}"
        )
    elif (submission.stamp, submission.undoes or 0) != (message.stamp, message.undoes):
        raise RefusedError(
            Cause.CONFLICT, f"Another submission was sealed under this number. {_how_to_go_on(caller, submission)}"
        )
    return submission.sealed


def _how_to_go_on(caller: Caller, sealed: Submission) -> str:
    if caller.terms.standing:
        return f"Send further changes in submission {sealed.number + 1}."
    return "To link other records, start a new project."


def _sealed_parts(submission: Submission) -> dict[PartKind, int]:
    attached = submission.sealed_claims, submission.sealed_corrections, submission.sealed_notes
    counts = submission.sealed_chunks, submission.sealed_lists, *attached
    return {kind: count or 0 for kind, count in zip(_CALLED, counts, strict=True)}


def _counts(of: Submission | Changes) -> _Counts:
    """What a sealed submission was closed with, or what has arrived of an open one."""
    if isinstance(of, Submission):
        return _Counts(_sealed_parts(of), of.records, of.withdrawals)
    return _Counts({kind: len(of.of_kind(kind)) for kind in _CALLED}, of.submission.records, of.submission.withdrawals)


def _counted(message: SubmissionSeal) -> _Counts:
    counts = message.chunks, message.lists, message.claims, int(message.corrections), message.notes
    return _Counts(dict(zip(_CALLED, counts, strict=True)), message.records, message.withdrawals)


def _require_complete(changes: Changes, message: SubmissionSeal) -> None:
    arrived, counted = _counts(changes), _counted(message)
    # A first seal lets the first run begin, so notes alone will not do for it.
    kinds = _SPENT if changes.submission.number == 1 else _CALLED
    if not message.undoes and not any(arrived.parts[kind] for kind in kinds):
        raise RefusedError(Cause.EMPTY_UPLOAD, "The upload is empty. Send at least one record before the seal.")
    for kind, count in counted.parts.items():
        if missing := set(range(count)) - {part.number for part in changes.of_kind(kind)}:
            raise RefusedError(
                Cause.INCOMPLETE_UPLOAD, f"{_CALLED[kind]} {min(missing)} has not arrived. Send it, and seal again."
            )
    if arrived != counted:
        chunks, lists, claims, corrections, notes = arrived.parts.values()
        others = f", and {lists} lists with {arrived.withdrawals} withdrawals" if lists or message.withdrawals else ""
        others += f", and {notes} notes and {claims} lists of claims" if notes or claims else ""
        others += ", and corrections" if corrections else ""
        raise RefusedError(
            Cause.INCOMPLETE_UPLOAD,
            f"The seal's counts differ from what has arrived: {chunks} chunks with {arrived.records} records, "
            f"counting each ref once{others}. Correct the seal, or discard the upload and send it again.",
        )
