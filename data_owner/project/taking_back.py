"""The steps of `withdraw`, which takes people back, and of `undo`, which takes back a file."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from data_owner.messages import outcomes
from data_owner.messages.errors import Caution, MismatchError, Note, NotYetError, UnreachableError
from data_owner.project import (
    handshake,
    history,
    kept_lists,
    person_keys,
    register,
    repairs,
    results,
    selection,
    sending,
    submitting,
    succession,
)
from data_owner.project.corrections import handed_on
from data_owner.project.history import Fate, Gap
from data_owner.project.keep_out import KeepOut
from data_owner.project.session import Session
from data_owner.project.state import Pending, SubmissionRecord, UndoPoint
from data_owner.project.study_tables import StudyTables, among, read_tables
from data_owner.project.submitting import Contents
from data_owner.project.withdrawals import IdList, Named, find_people, removing
from protocol.errors import InputError

# A side that is behind fails a list only if it knows nobody on it.
_FAULTS_OF_A_LIST = ("nobody-sent", "no-known-ids", "ids-or-people", "line-means-two", "out-of-step", "unit-behind")


class Withdrawn(NamedTuple):
    """How many `people` a list has withdrawn, how many were `already` out, and the lines that name nobody."""

    people: int
    already: int
    unknown: list[int]
    erased: bool = True


def withdraw(session: Session, ids: IdList) -> Withdrawn:
    """Erase the people on a list, here and at the linkage unit.

    A side that is behind does not hold that up. It is reported afterwards.
    """
    try:
        removal = _send_list(session, ids)
    except (UnreachableError, NotYetError):
        if session.saved.sealed or session.saved.ledger.pending or session.saved.is_reinvited:
            kept_lists.keep(session, ids)
        raise
    send_kept_lists(session)
    if (status := session.status()).sealed and not status.succeeds:  # a new home is shown no run before its first file
        results.wait_for_run(session, "the run that erases these people at the linkage unit")
    if side := history.noting_gap(session, session.status()).behind:
        people = removal.people + removal.already
        outcome = f"The people on the list are withdrawn, and erased at the linkage unit: {people:,}."
        raise history.behind(side, outcome, withdrawn=people)
    return removal._replace(erased=not status.succeeds)


def catch_up(session: Session) -> None:
    """Do what earlier commands have left: an interrupted submission, the key of an amendment, and kept lists."""
    sending.drop_held_back(session)
    submitting.settle(session)
    handshake.hand_on(session, session.status())
    send_kept_lists(session)


def send_kept_lists(session: Session) -> None:
    """Withdraw the people on the lists that were given while the linkage unit was away."""
    for lines in kept_lists.taken(session):
        try:
            if people := _send_list(session, lines).people:
                cause = f"People withdrawn by a list that was given while the linkage unit was away: {people:,}."
                session.reporter.note(Note(cause, code="kept-list-sent"))
        except (InputError, MismatchError) as error:
            if error.code not in _FAULTS_OF_A_LIST:
                raise
            cause = f"A list that was given while the linkage unit was away has withdrawn nobody. {error}"
            session.reporter.note(Caution(cause, code="kept-list-refused"))


def _send_list(session: Session, ids: IdList) -> Withdrawn:
    sending.drop_held_back(session)
    submitting.settle(session)
    succession.take_over(session)
    handshake.hand_on(session, status := session.status())
    if session.saved.is_reinvited and status.succeeds and not session.saved.ledger.file:
        return Withdrawn(succession.keep_out(session, ids), 0, [])
    if not (session.saved.sealed or session.status().sealed):
        raise InputError("You have sent nobody yet, so there is nobody to withdraw.", code="nobody-sent")
    gap = history.noting_gap(session, session.status())
    before = read_tables(session.home, session.saved.ledger.slot)
    if gap.missed:
        before = repairs.OldHome.from_notes(session, before, gap).tables
    named = _look_up(session, ids, before, gap)
    removal = removing(named, before.records, session.ref_key)
    records = removal.records
    absent = KeepOut(session.saved).noting(removal.absent, named.lines, before.records, records)
    corrections = handed_on(before.corrections, before.records, records, session.ref_key)
    after = replace(before, records=records, absent=absent, corrections=corrections)
    if (left := selection.without_carrier(after.records) - selection.without_carrier(before.records)) > 0:
        cause = (
            f"Duplicates whose links went through somebody on the list: {left:,}. They keep their person key, but gain "
            "no new links until you next link a file, which sends them again."
        )
        session.reporter.note(Note(cause, code="carrier-withdrawn"))
    person_keys.forget_absent(session, after)  # first, so that no export has them after a crash

    # Where the linkage unit may lack an earlier withdrawal, it is told of all of them.
    registers = not (session.saved.ledger.is_registered or gap.behind)
    withdrawn = submitting.withdrawn_since(None if registers or gap.behind else before, after)
    if len(withdrawn) and (kept := sending.kept_for_undo(session, after)):  # they may have had other refs there
        held = pl.concat([after.records["ref"], after.absent.filter("held")["ref"]])
        former = submitting.withdrawn_since(before, kept).to_frame().filter(~among("ref", held))
        withdrawn = submitting.union(withdrawn, former["ref"])
    changes = register.changes(None if registers else before, after, session.ref_key)
    contents = Contents(tables=after, withdrawn=withdrawn, register=changes)
    if contents.is_empty or not session.status().sealed:
        sending.keep(session, after, must_purge=True)
    else:
        record = submitting.new_record(session, contents, people_withdrawn=removal.people)
        submitting.submit(session, Pending(record=record, registers=registers), contents, None)
    return Withdrawn(removal.people, removal.already, named.unknown)


def _look_up(session: Session, ids: IdList, tables: StudyTables, gap: Gap) -> Named:
    try:
        named = find_people(ids, tables, session.ref_key, keep_out=KeepOut(session.saved))
    except InputError as error:
        if error.code == "no-known-ids" and gap.behind:
            raise history.stop(gap.behind, "This home knows nobody on the list.") from None
        raise
    for note in named.notes:
        session.reporter.note(note)
    with suppress(InputError):  # damaged keys never bar a withdrawal
        if others := len(person_keys.sharing_keys(session, pl.Series(named.ids, dtype=pl.String))):
            cause = (
                f"Other IDs of yours that have the same person key as somebody on the list: {others:,}. They may be "
                "the same people under another number, and they stay in the study. Find them by the person key in "
                "your last result, and withdraw them too if they are."
            )
            session.reporter.note(Caution(cause, code="same-key-stays"))
    return named


class TakenBack(NamedTuple):
    """The `record` of a file that is taken back, and the number of IDs whose keys have `changed` by that."""

    record: SubmissionRecord
    changed: int = 0


def undo(session: Session, number: int | None, *, dry_run: bool) -> TakenBack:
    """Take back the last file, unless its submission has another `number`. One that was never sealed is given up."""
    if not dry_run:
        sending.drop_held_back(session)
    status, pending = session.status(), session.saved.ledger.pending
    if pending and pending.is_file and history.fate_of(pending, status) is not Fate.SEALED:
        _refuse_another(pending.record, number)
        if dry_run:
            return TakenBack(pending.record)
        if sending.abandon(session, undo=None):  # or a rerun would take back the file before it
            catch_up(session)
            return TakenBack(pending.record)
    if not dry_run:
        catch_up(session)
    status, ledger = session.status(), session.saved.ledger
    if ledger.pending and ledger.pending.is_file:  # sealed, and left as it is by a dry run
        ledger = ledger.once_sealed(history.stamps_of(status))
    point = ledger.undo
    if not (point and point.is_undone):
        history.refuse_if_behind(session, status, "Nothing was taken back.")
    elif history.gap_of(session, status).lost:
        raise history.behind("unit", "Your undo may no longer count.")
    if not (point and (point.is_undone or ledger.pending or history.undoable(session, status))):
        raise InputError(
            "You have no file that can be taken back. Only the last one can be, and only once. A withdrawal cannot be, "
            "nor a file from before a restore of the linkage unit or from release 2, nor one that parted a withdrawn "
            "person's rows from somebody else's.",
            code="nothing-to-undo",
        )
    _refuse_another(point.record, number)
    if dry_run:
        return TakenBack(point.record)
    if not point.is_undone:
        _send_undo(session, point)
    changed = _follow_up(session)
    session.update_ledger(undo=None)
    return TakenBack(point.record, changed)


def _refuse_another(record: SubmissionRecord, number: int | None) -> None:
    if number not in (None, record.number):
        cause = f"Your last file is now submission {record.number}, and not {number}. Nothing was taken back."
        raise InputError(cause, code="other-submission")


def _send_undo(session: Session, point: UndoPoint) -> None:
    ledger = session.saved.ledger
    now = read_tables(session.home, ledger.slot)
    after = register.undone(read_tables(session.home, point.slot), now, session.ref_key)
    contents = Contents(
        tables=after,
        withdrawn=submitting.withdrawn_since(now, after),
        register=register.changes(now, after, session.ref_key),
    )
    record = submitting.new_record(session, contents, undoes=point.record.number)
    submitting.submit(session, Pending(record=record), contents, ledger.stamps)


def _follow_up(session: Session) -> int:
    """Wait for the run without the file, and have its keys in the home, so that no export has the wrong ones."""
    ledger = session.saved.ledger
    if not session.status().run and session.status().waiting_for:  # the others' first files may be weeks away
        return 0
    if ledger.file and ledger.in_step:
        return results.receive(session, lambda _: None, and_others=False).changed
    person_keys.forget_absent(session, read_tables(session.home, ledger.slot))
    status = results.wait_for_run(session, "the run")
    if side := history.noting_gap(session, status).behind:
        session.reporter.note(outcomes.behind(side))  # the file had been this home's repair
    return 0
