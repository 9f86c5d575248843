"""A party's submission: numbered chunks and withdrawal lists, in any order and safe to repeat, and then one seal.

`serial` is the submission's own number. Only a standing study has any but the first.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy.orm import Session

from linkage_unit.jobs.expiry import set_expiry
from linkage_unit.jobs.scheduling import queue_run_if_due
from linkage_unit.service import Unit, limits
from linkage_unit.service.access import Caller, changing, reading
from linkage_unit.service.projects import require_not_failed
from linkage_unit.service.repeated_refs import compare_all, compare_on_arrival, prefix_range
from linkage_unit.store.archives import DamagedError
from linkage_unit.store.database import audit, delete_parts
from linkage_unit.store.folder import chunk_content, digest_of, has_digest
from linkage_unit.store.generations import Changes
from linkage_unit.store.models import Party, Project, StoredChunk, StoredList, Submission
from linkage_unit.store.states import ProjectState, SubmissionState
from protocol.errors import Cause, RefusedError
from protocol.messages import Seal
from protocol.studies import SubmissionSeal, Withdrawals
from protocol.terms import Delivery, Terms
from protocol.wire import Chunk, is_first_variant

# Enough to tell a repeated call from a mistaken one after a run has erased the part, and too few to prove its content.
_CHECKSUM_BYTES = 4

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
    with changing(unit.store, caller.project_id) as (session, project):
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
        unit.store.folder.write_chunk(new, content)
        session.add(new)
        if not submission.records:
            audit(session, party.name, "upload-started", project.id)
        submission.records += len(refs)


def put_withdrawals(unit: Unit, caller: Caller, number: int, message: Withdrawals, serial: int) -> None:
    """Adds a list of refs to withdraw to the caller's open submission, by the same rules as a chunk."""
    if not caller.terms.standing:
        raise RefusedError(
            Cause.OUT_OF_ORDER, "Only a standing study takes withdrawals. This one erases all encodings after its run."
        )
    content = bytes.fromhex("".join(message.refs))
    with changing(unit.store, caller.project_id) as (session, project):
        submission = _addressed(caller, caller.seat(project), serial)
        new = StoredList(**submission.chunk_key, number=number, digest=digest_of(content))
        if _has_arrived(session, caller, project, submission, new, content):
            _mend(unit, submission, new, content)
        else:
            limits.require_room_for_list(submission, len(message.refs), unit.settings.max_records)
            unit.store.folder.write_chunk(new, content)
            session.add(new)
            submission.withdrawals += len(message.refs)


def discard(unit: Unit, caller: Caller, serial: int = 1) -> None:
    """Empties the caller's open submission, so that it can start again."""
    with changing(unit.store, caller.project_id) as (session, project):
        party = caller.seat(project)
        submission = _addressed(caller, party, serial)
        _require_open(caller, project, submission)
        if submission.records or submission.withdrawals:
            delete_parts(session, submission)
            submission.records = submission.withdrawals = 0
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
    _require_complete(changes, submission, message)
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
        if Changes.of(session, submission).digests != changes.digests or _counts(submission, changes) != message:
            raise changed
        _close(session, caller, party, changes)
        if strangers := counts.decoys or counts.histogram:
            party.histogram = strangers.model_dump_json()
        set_expiry(project, unit.settings)
        queue_run_if_due(project)
    unit.worker.wake()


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


def _mend(unit: Unit, submission: Submission, part: StoredChunk | StoredList, content: bytes) -> None:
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
            kind = "chunk" if path.suffix == ".chunk" else "list"
            error.advice = f"Send {kind} {path.stem} again, or discard the upload and send it all again."
        raise


def _close(session: Session, caller: Caller, party: Party, changes: Changes) -> None:
    submission = party.latest_submission
    submission.state = SubmissionState.SEALED
    submission.sealed_chunks, submission.sealed_lists = len(changes.chunks), len(changes.lists)
    if changes.chunks:
        audit(session, party.name, "upload-sealed", party.project_id)
    if changes.lists:
        audit(session, party.name, "withdrawal-sealed", party.project_id)
    if caller.terms.result is Delivery.KEYS:
        for earlier in party.submissions:
            earlier.checksums = None
        submission.checksums = b"".join(digest[:_CHECKSUM_BYTES] for digest in changes.digests)
    if caller.terms.standing:
        party.submissions.append(Submission(number=submission.number + 1, state=SubmissionState.OPEN))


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
    new: StoredChunk | StoredList,
    content: bytes,
) -> bool:
    """Whether this very part came before. If not, it must be one that the submission can take."""
    old = session.get(type(new), {**submission.chunk_key, "number": new.number})
    if isinstance(old, StoredChunk | StoredList) and has_digest(content, old.digest):
        return True
    if submission.checksums:
        end_of_chunks = (submission.sealed_chunks or 0) * _CHECKSUM_BYTES
        sums = submission.checksums
        sums = sums[:end_of_chunks] if isinstance(new, StoredChunk) else sums[end_of_chunks:]
        if sums.startswith(new.digest[:_CHECKSUM_BYTES], new.number * _CHECKSUM_BYTES):
            return True
    _require_open(caller, project, submission)
    if old:
        kind = "Chunk" if isinstance(new, StoredChunk) else "List"
        raise RefusedError(
            Cause.CONFLICT,
            f"{kind} {new.number} was sent before with other content. Discard the upload, and send it all again.",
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
    elif _counts(submission) != message:
        raise RefusedError(
            Cause.CONFLICT, f"The upload was sealed with other counts. {_how_to_go_on(caller, submission)}"
        )
    return submission.sealed


def _how_to_go_on(caller: Caller, sealed: Submission) -> str:
    if caller.terms.standing:
        return f"Send further changes in submission {sealed.number + 1}."
    return "To link other records, start a new project."


def _counts(submission: Submission, arrived: Changes | None = None) -> SubmissionSeal:
    """The seal that fits what has `arrived` of an open submission, or that closed a sealed one."""
    return SubmissionSeal(
        chunks=len(arrived.chunks) if arrived else submission.sealed_chunks or 0,
        records=submission.records,
        lists=len(arrived.lists) if arrived else submission.sealed_lists,
        withdrawals=submission.withdrawals,
    )


def _require_complete(changes: Changes, submission: Submission, message: SubmissionSeal) -> None:
    if not changes.parts:
        raise RefusedError(Cause.EMPTY_UPLOAD, "The upload is empty. Send at least one record before the seal.")
    for kind, count, parts in (("Chunk", message.chunks, changes.chunks), ("List", message.lists, changes.lists)):
        if missing := set(range(count)) - {part.number for part in parts}:
            raise RefusedError(
                Cause.INCOMPLETE_UPLOAD, f"{kind} {min(missing)} has not arrived. Send it, and seal again."
            )
    if (arrived := _counts(submission, changes)) != message:
        lists = f", and {arrived.lists} lists with {arrived.withdrawals} withdrawals"
        raise RefusedError(
            Cause.INCOMPLETE_UPLOAD,
            f"The seal's counts differ from what has arrived: {arrived.chunks} chunks with {arrived.records} records, "
            f"counting each ref once{lists if arrived.lists or message.withdrawals else ''}. "
            "Correct the seal, or discard the upload and send it again.",
        )
