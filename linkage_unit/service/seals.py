"""The seal that closes a submission: it must be complete, and the run that is then due is queued."""

import hashlib
import hmac
import time
from typing import NamedTuple

from sqlalchemy.orm import Session

from linkage_unit.jobs.expiry import set_expiry
from linkage_unit.jobs.scheduling import queue_run_if_due
from linkage_unit.service import Unit, limits
from linkage_unit.service.access import Caller, changing, reading
from linkage_unit.service.projects import require_not_failed
from linkage_unit.service.repeated_refs import compare_all
from linkage_unit.service.submissions import (
    CALLED,
    SPENT,
    addressed,
    advising_on,
    attachment_of,
    how_to_go_on,
    require_open,
    sealed_parts,
    short_checksum,
)
from linkage_unit.store.archives import DamagedError
from linkage_unit.store.changes import Changes
from linkage_unit.store.database import audit, erase
from linkage_unit.store.models import PartKind, Party, Project, Submission
from linkage_unit.store.states import SubmissionState
from protocol.errors import Cause, RefusedError
from protocol.messages import Seal
from protocol.studies import SubmissionSeal
from protocol.terms import Delivery, Terms


class _Counts(NamedTuple):
    parts: dict[PartKind, int]
    records: int
    withdrawals: int


def seal(unit: Unit, caller: Caller, counts: Seal | SubmissionSeal, serial: int = 1) -> None:
    """Closes the caller's submission, if it is complete and repeats no ref, and queues a run if one is then due."""
    message = SubmissionSeal(**counts.model_dump(exclude={"decoys", "histogram"}))
    with reading(unit.store, caller.project_id) as (session, project):
        party = caller.seat(project)
        submission = addressed(caller, party, serial)
        if _is_sealed(caller, project, submission, message):
            return
        changes = Changes.of(session, submission)
        earlier = [Changes.of(session, pending) for pending in party.pending]
    _require_complete(changes, message)
    _require_undoable(changes, party, message)
    _require_strangers(counts, caller.terms, party, has_records=bool(changes.chunks))
    changed = RefusedError(Cause.CONFLICT, "The upload changed while it was being sealed. Seal it again.")
    try:  # these can take seconds, so they hold no lock
        with advising_on(unit, submission):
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
        submission = addressed(caller, party, serial)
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
    part = attachment_of(changes.submission, PartKind.UNDO_KEY, 0, key)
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
        submission.checksums = b"".join(short_checksum(part) for kind in SPENT for part in changes.of_kind(kind))
    if caller.terms.standing:
        party.submissions.append(Submission(number=submission.number + 1, state=SubmissionState.OPEN))


def _is_sealed(caller: Caller, project: Project, submission: Submission, message: SubmissionSeal) -> bool:
    require_not_failed(project)
    if not submission.sealed:
        require_open(caller, project, submission)
    elif _counts(submission) != _counted(message):
        raise RefusedError(
            Cause.CONFLICT, f"The upload was sealed with other counts. {how_to_go_on(caller, submission)}"
        )
    elif (submission.stamp, submission.undoes or 0) != (message.stamp, message.undoes):
        raise RefusedError(
            Cause.CONFLICT, f"Another submission was sealed under this number. {how_to_go_on(caller, submission)}"
        )
    return submission.sealed


def _counts(of: Submission | Changes) -> _Counts:
    """What a sealed submission was closed with, or what has arrived of an open one."""
    if isinstance(of, Submission):
        return _Counts(sealed_parts(of), of.records, of.withdrawals)
    return _Counts({kind: len(of.of_kind(kind)) for kind in CALLED}, of.submission.records, of.submission.withdrawals)


def _counted(message: SubmissionSeal) -> _Counts:
    counts = message.chunks, message.lists, message.claims, int(message.corrections), message.notes
    return _Counts(dict(zip(CALLED, counts, strict=True)), message.records, message.withdrawals)


def _require_complete(changes: Changes, message: SubmissionSeal) -> None:
    arrived, counted = _counts(changes), _counted(message)
    # A first seal lets the first run begin, so notes alone will not do for it.
    kinds = SPENT if changes.submission.number == 1 else CALLED
    if not message.undoes and not any(arrived.parts[kind] for kind in kinds):
        raise RefusedError(Cause.EMPTY_UPLOAD, "The upload is empty. Send at least one record before the seal.")
    for kind, count in counted.parts.items():
        if missing := set(range(count)) - {part.number for part in changes.of_kind(kind)}:
            raise RefusedError(
                Cause.INCOMPLETE_UPLOAD, f"{CALLED[kind]} {min(missing)} has not arrived. Send it, and seal again."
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
