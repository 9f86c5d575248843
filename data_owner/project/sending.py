"""A submission, from the home to the linkage unit, so that a crash at any point loses nothing and sends nothing twice.

1. The home gets the tables as they will be, and then the ledger notes the submission as pending.
2. `finish` sends whatever the linkage unit lacks of it, and seals it. That can be repeated: in a study from the home's
   outbox, and for pairs from the file.
3. The ledger turns to the new tables. Then the outbox is erased, and the old tables unless an undo may need them.

A file that the owner holds back gets no further in step 2, and `drop_held_back` gives it up.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from data_owner.messages.errors import Caution
from data_owner.project import history, holding_back, register, served
from data_owner.project.history import Fate
from data_owner.project.keep_out import KeepOut
from data_owner.project.parts import CORRECTIONS, NOTE, OUTBOX, Parts
from data_owner.project.session import Session
from data_owner.project.state import Pending, Stage
from data_owner.project.study_tables import StudyTables, erase_tables, read_absent, read_tables, write_tables
from protocol.errors import Cause, InputError, RefusedError
from protocol.studies import OpenSubmission

REFS, SET_ASIDE = "refs", "set-aside"  # the tables of pairs


def keep(session: Session, tables: StudyTables, **learnt: Any) -> None:
    """Change a study's tables in a way that the linkage unit need not hear of."""
    write_tables(session.home, session.saved.ledger.spare_slot, tables)
    session.update_ledger(slot=session.saved.ledger.spare_slot, **learnt)
    tidy(session)


def clear_the_way(session: Session, pending: Pending) -> None:
    """Have the linkage unit drop what it has of any other submission under this number, before the home forgets it."""
    status, earlier = session.status(), session.saved.ledger.pending
    arrived = status.submission
    is_same = earlier and pending.content_digest and earlier.content_digest == pending.content_digest
    if status.sealed and not (session.terms.standing or is_same):
        raise sealed_elsewhere(session)
    if _has_parts(arrived) and not is_same:
        if earlier and earlier.file:
            session.reporter.note("The file has changed since part of it was sent, so the upload starts afresh.")
        session.client.discard(pending.record.number)


def _has_parts(arrived: OpenSubmission) -> bool:
    return bool(arrived.chunks or arrived.lists or arrived.notes or arrived.claims or arrived.corrections)


def can_finish(session: Session) -> bool:
    """Whether the home has a pending submission that needs no file: it is in the outbox, or is sealed already."""
    if not (pending := session.saved.ledger.pending):
        return False
    return pending.is_in_outbox or session.status().sealed >= pending.record.number


def finish(session: Session, parts: Parts | None = None, before_seal: Callable[[], None] = lambda: None) -> bool:
    """Bring the pending submission to its seal, and say whether that could be done. If it was overtaken, it cannot.

    A study's submission that the linkage unit refuses is given up, unless it is a withdrawal.
    """
    pending, status = session.saved.ledger.pending, session.status()
    assert pending
    record, fate = pending.record, history.fate_of(pending, status)
    if pending.is_in_outbox and (fate is Fate.OPEN or not record.stamp):
        parts = Parts.from_outbox(session, pending)
    if fate is Fate.OPEN or not record.sealed_at:
        record = record.model_copy(update={"sealed_at": datetime.now(UTC)})
    if fate is Fate.OPEN:
        assert parts
        fate = _seal(session, pending, parts, status.submission, before_seal)
    elif fate is Fate.SEALED and not record.stamp and not _is_own_seal(session, pending, parts, status.submission):
        fate = Fate.OVERTAKEN
    if fate is Fate.OVERTAKEN:
        if not session.terms.standing:
            raise sealed_elsewhere(session)
        return False
    stamps = (*history.stamps_of(status)[: record.number - 1], record.stamp or str(record.number))
    ledger, slot = session.saved.ledger.once_sealed(stamps), session.saved.ledger.spare_slot
    # After a later submission the list is another copy's. A reinvited home's first file could not be undone after one.
    is_succession = session.saved.is_reinvited and not (session.saved.ledger.file and ledger.file)
    is_due = session.terms.standing and status.sealed <= record.number and not is_succession
    if is_due and (status.withdrawn or pending.has_corrections or read_absent(session.home, slot)["withdrawn"].any()):
        leave_keep_out_list(session, read_tables(session.home, slot))
    session.enter(Stage.SEALED, sealed=True, submissions=(*session.saved.submissions, record), ledger=ledger)
    tidy(session)
    return True


def leave_keep_out_list(session: Session, tables: StudyTables) -> None:
    """Have the linkage unit keep who is withdrawn and what is corrected, in case this home is lost."""
    try:
        session.client.put_keep_out_list(KeepOut(session.saved).packed(tables))
    except RefusedError as refusal:
        if refusal.code != Cause.TOO_LARGE:
            raise
        cause = "The linkage unit cannot keep so many withdrawals and corrections for a new home. Keep your lists."
        session.reporter.note(Caution(cause, code="keep-out-too-large"))


def _seal(
    session: Session, pending: Pending, parts: Parts, arrived: OpenSubmission, before_seal: Callable[[], None]
) -> Fate:
    try:
        _upload(session, pending, parts, arrived)
        before_seal()
        _refuse_if_held_back(session, pending)
        session.client.seal(pending.record.number, parts.seal)
    except RefusedError as refusal:
        if pending.record.stamp and (fate := history.fate_of(pending, session.status())) is not Fate.OPEN:
            return fate
        if pending.kind == "withdrawal" and parts.notes and refusal.code == Cause.TOO_LARGE:  # it goes without them
            session.client.discard(pending.record.number)
            parts.notes, parts.seal = [], parts.seal.model_copy(update={"notes": 0})
            return _seal(session, pending, parts, session.status().submission, before_seal)
        if pending.kind != "withdrawal" and pending.is_in_outbox:  # or every later command would send it again
            abandon(session)
        raise
    return Fate.SEALED


def _is_own_seal(session: Session, pending: Pending, parts: Parts | None, arrived: OpenSubmission) -> bool:
    """Whether a submission without a stamp was sealed from this copy of the home, as far as its counts show."""
    if not parts:
        return arrived.records == pending.record.people_sent
    try:
        session.client.seal(pending.record.number, parts.seal)
    except RefusedError as refusal:
        if refusal.code != Cause.CONFLICT:
            raise
        return False
    return True


def sealed_elsewhere(session: Session) -> InputError:
    """Erase what this copy of the home no longer needs, since another has sealed the project's one submission."""
    session.update_ledger(pending=None)
    tidy(session)
    session.enter(Stage.SEALED, sealed=True)
    cause = f"This project's submission was sealed from another copy of {session.home.folder}."
    return InputError(cause, code="sealed-elsewhere")


def _upload(session: Session, pending: Pending, parts: Parts, arrived: OpenSubmission) -> None:
    submission, chunks = pending.record.number, parts.seal.chunks
    has_strays = max(arrived.chunks, default=-1) >= chunks  # of an upload that was given up, which came late
    if has_strays or (parts.notes and _has_parts(arrived) and not _is_own_upload(session, submission, parts, arrived)):
        session.client.discard(submission)
        arrived = OpenSubmission(chunks=[], records=0, lists=[], withdrawals=0)
    for number, note in enumerate(parts.notes):
        if number not in arrived.notes:
            session.client.put_note(submission, number, note)
    for number, claims in enumerate(parts.claims):  # before any chunk, since they lift the cap
        if number not in arrived.claims:
            session.client.put_claims(submission, number, claims)
    if parts.corrections and not arrived.corrections:
        session.client.put_corrections(submission, parts.corrections)
    due = sorted(set(range(chunks)).difference(arrived.chunks))

    def unless_held_back() -> Iterator[tuple[int, bytes]]:
        for chunk in made:
            _refuse_if_held_back(session, pending)
            yield chunk

    # Both are closed here, since the garbage collector could deadlock in joining the thread that makes the chunks.
    with (
        closing(parts.chunks(due)) as made,
        closing(session.client.put_chunks(submission, unless_held_back(), in_twos=parts.is_large)) as arrivals,
    ):
        for done, _ in enumerate(arrivals, chunks - len(due) + 1):
            session.reporter.progress("Uploading", done / chunks)
    if chunks and not due:
        session.reporter.progress("Uploading", 1)
    for number, withdrawals in enumerate(parts.lists):
        if number not in arrived.lists:
            session.client.put_withdrawals(submission, number, withdrawals)


def _is_own_upload(session: Session, submission: int, parts: Parts, arrived: OpenSubmission) -> bool:
    """What has arrived may be from another copy of the home. The note goes first, and no two notes are the same."""
    if 0 not in arrived.notes:
        return False
    try:
        session.client.put_note(submission, 0, parts.notes[0])
    except RefusedError as refusal:
        if refusal.code != Cause.CONFLICT:
            raise
        return False
    return True


def _refuse_if_held_back(session: Session, pending: Pending) -> None:
    if pending.file:
        holding_back.refuse_if_held_back(session.home)


def abandon(session: Session, **learnt: Any) -> bool:
    """Give up the pending submission, and say whether that could be done. One that is sealed already cannot be."""
    pending = session.saved.ledger.pending
    assert pending
    try:  # asked first, since the seal of a command that was killed may still be on its way
        session.client.discard(pending.record.number)
    except RefusedError:
        status = session.status()
        if status.sealed >= pending.record.number and not (
            session.terms.standing and history.fate_of(pending, status) is Fate.OVERTAKEN
        ):
            return False
    session.update_ledger(pending=None, **learnt)
    tidy(session)
    return True


def drop_held_back(session: Session) -> None:
    """Give up a file that the owner has held back or, if it was sealed before that, record it. A withdrawal stays."""
    if not holding_back.is_held_back(session.home):
        return
    if (pending := session.saved.ledger.pending) and pending.file:
        is_sealed = not abandon(session) and finish(session)
        session.update_ledger(pending=None)
        session.reporter.note(holding_back.outcome(pending.record.file_name, is_sealed=is_sealed))
    holding_back.lift(session.home)


def tidy(session: Session) -> None:
    """Erase the tables that no longer count, and which may hold people who have been withdrawn."""
    if session.saved.ledger.pending:
        return
    if session.saved.ledger.must_purge:
        _purge(session)
    for slot in session.saved.ledger.spare_slots:
        erase_tables(session.home, slot)
    for table in (OUTBOX, NOTE, CORRECTIONS, *(() if session.saved.sealed else (REFS, SET_ASIDE))):
        session.home.remove_table(table)


def _purge(session: Session) -> None:
    """Take the withdrawn out of the keys that may be claimed, and out of the tables that an undo would go back to."""
    ledger = session.saved.ledger
    now, point = read_tables(session.home, ledger.slot), ledger.undo
    withdrawn = register.withdrawn_refs(now)
    if len(withdrawn):
        served.forget(session, withdrawn)
        if kept := kept_for_undo(session, now):
            write_tables(session.home, ledger.spare_slot, kept)
        if point and point.slot is not None:
            point = point.model_copy(update={"slot": ledger.spare_slot}) if kept else None
    session.update_ledger(undo=point, must_purge=False)


def kept_for_undo(session: Session, now: StudyTables) -> StudyTables | None:
    """What an undo would go back to, if the home keeps such tables. They never bar a withdrawal."""
    point = session.saved.ledger.undo
    if not point or point.slot is None:
        return None
    try:
        return register.undone(read_tables(session.home, point.slot), now, session.ref_key)
    except InputError as error:
        if error.code not in ("home-damaged", "undo-brings-back"):
            raise
        return None
