"""A reinvited home, up to its first file: it takes over a lost home's past, withdrawn people and corrections."""

from dataclasses import replace

from data_owner.messages.errors import Caution, Note
from data_owner.project import handshake, history, sending, stops, withdrawals
from data_owner.project.corrections import dormant
from data_owner.project.keep_out import KeepOut
from data_owner.project.revision import Revision
from data_owner.project.session import Session
from data_owner.project.study_tables import read_tables


def take_over(session: Session) -> None:
    """Wait until the seat is this home's, and fetch its keep-out list. Any other home has nothing to do."""
    if not session.saved.is_reinvited or session.saved.ledger.slot is not None:
        return
    handshake.introduce(session)
    handshake.wait_until_open(session)
    status = session.status()
    tables = KeepOut(session.saved).unpacked(session.client.keep_out_list(), read_tables(session.home, None))
    sending.keep(session, tables, stamps=history.stamps_of(status)[: status.inherited])


def as_first_file(session: Session, revision: Revision) -> Revision:
    """With what the owner must know if the file replaces the people of a lost home, whom no table here has."""
    if not (session.saved.is_reinvited and (status := session.status()).succeeds):
        return revision
    notes = [*revision.notes, Note("This file replaces all that your lost home sent.", code="succeeds")]
    if count := dormant(revision.corrections, revision.records):
        cause = (
            f"Corrections of your lost home that name somebody who is not recognised in this file: {count:,}. If they "
            "are here under another ID, correct them again."
        )
        notes.append(Caution(cause, code="corrections-dormant"))
    if not all(status.stamps[: status.inherited] or [None]):  # release 2 stamped nothing
        cause = "Only your lost home knew whom you withdrew under release 2, so this file may bring them back."
        notes.append(Caution(cause, code="withdraw-again"))
    plan = revision.plan
    dropped = max(status.people - plan.new, 0)
    if stops.are_many_drops(dropped - plan.left_out, status.people):
        cause = (
            f"A new home's first file replaces all that the lost one sent, so this one would drop {dropped:,} of your "
            f"{status.people:,} people."
        )
        plan = replace(plan, stops=(*plan.stops, Caution(cause, code="not-all-rows", count=dropped)))
    return replace(revision, notes=notes, plan=replace(plan, dropped=dropped))


def keep_out(session: Session, ids: withdrawals.IdList) -> int:
    """Bar the lines of a list from the first file, before which the home knows nobody. Returns how many they are."""
    tables, rows = read_tables(session.home, session.saved.ledger.slot), withdrawals.as_rows(ids)
    tables = KeepOut(session.saved).barring(tables, rows)
    sending.keep(session, tables)
    sending.leave_keep_out_list(session, tables)
    cause = (
        "This home has sent no file yet, so it cannot check the list. Whoever has one of its lines as an ID or a "
        "person value is left out of your files. If the linkage unit still holds them, your first file erases them."
    )
    session.reporter.note(Caution(cause, code="withdrawn-ahead"))
    return rows["line"].n_unique()
