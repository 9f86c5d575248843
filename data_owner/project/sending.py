"""A submission, from the home to the linkage unit, so that a crash at any point loses nothing and sends nothing twice.

1. `stage` writes the tables as they will be and the outbox, and then notes the submission in the ledger as pending.
2. `finish` sends whatever the linkage unit lacks of the outbox, and seals it. It needs no file, and can be repeated.
3. The ledger turns to the new tables. Then the old ones and the outbox are erased.

A file that the owner holds back gets no further in step 2, and `drop_held_back` gives it up.
"""

from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from data_owner.project import holding_back
from data_owner.project.chunks import Chunks
from data_owner.project.roster import Holdings, as_bytes, erase_holdings, write_holdings
from data_owner.project.session import StudySession
from data_owner.project.state import Pending, Stage
from protocol.errors import Cause, RefusedError
from protocol.studies import MAX_WITHDRAWALS_PER_LIST, SubmissionSeal, Withdrawals
from protocol.wire import REF_BYTES

_OUTBOX = "outbox"  # the variants to send, and the refs to withdraw, which have no filter


def note_in_ledger(session: StudySession, **learnt: Any) -> None:
    """Save these fields of the ledger."""
    session.update(ledger=session.saved.ledger.model_copy(update=learnt))


def keep(session: StudySession, holdings: Holdings, **learnt: Any) -> None:
    """Change the tables in a way that the linkage unit need not hear of."""
    write_holdings(session.home, session.saved.ledger.spare_slot, holdings)
    note_in_ledger(session, slot=session.saved.ledger.spare_slot, **learnt)
    tidy(session)


def stage(
    session: StudySession, holdings: Holdings, variants: pl.DataFrame, withdrawals: pl.Series, pending: Pending
) -> None:
    """Make the submission pending. `variants` has the columns ref and filter, in the order of the refs."""
    arrived = session.status().submission
    if arrived.chunks or arrived.lists:  # left by another copy of this home
        session.client.discard(pending.record.number)
    write_holdings(session.home, session.saved.ledger.spare_slot, holdings)
    session.home.write_table(_OUTBOX, pl.concat([variants, withdrawals.to_frame("ref")], how="diagonal"))
    note_in_ledger(session, pending=pending)


def finish(session: StudySession) -> None:
    """Bring the pending submission to its seal. A file that the linkage unit refuses is given up."""
    pending, status = session.saved.ledger.pending, session.status()
    assert pending
    record, outbox = pending.record, session.home.read_table(_OUTBOX)
    chunks = _chunks(session, outbox.drop_nulls())
    withdrawals = outbox.filter(pl.col("filter").is_null())
    lists = list(withdrawals.iter_slices(MAX_WITHDRAWALS_PER_LIST))
    seal = SubmissionSeal(
        chunks=len(chunks),
        records=record.people_sent,
        lists=len(lists),
        withdrawals=len(withdrawals),
        histogram=chunks.histogram,
    )

    def refuse_if_held_back() -> None:
        if pending.file:
            holding_back.refuse_if_held_back(session.home)

    is_in_step = status.sealed in (record.number - 1, record.number)
    if status.sealed == record.number - 1:
        try:
            for number in range(len(chunks)):
                if number not in status.submission.chunks:
                    refuse_if_held_back()
                    session.client.put_chunk(record.number, number, chunks.packed(number))
                session.reporter.progress("Uploading", (number + 1) / len(chunks))
            for number, listed in enumerate(lists):
                if number not in status.submission.lists:
                    refs = listed["ref"].bin.encode("hex").to_list()
                    session.client.put_withdrawals(record.number, number, Withdrawals(refs=refs))
            refuse_if_held_back()
            session.client.seal(record.number, seal)
        except RefusedError:
            if pending.file:
                abandon(session)
            raise
        record = record.model_copy(update={"sealed_at": datetime.now(UTC)})
    elif is_in_step:
        try:  # a repeat is refused if another copy of this home has sealed something else under this number
            session.client.seal(record.number, seal)
        except RefusedError as refusal:
            if refusal.code != Cause.CONFLICT:
                raise
            is_in_step = False

    ledger = session.saved.ledger
    learnt = {"slot": ledger.spare_slot, "pending": None, "file": pending.file or ledger.file, "in_step": is_in_step}
    submissions = (*session.saved.submissions, record)
    session.enter(Stage.SEALED, sealed=True, submissions=submissions, ledger=ledger.model_copy(update=learnt))
    tidy(session)


def abandon(session: StudySession) -> bool:
    """Give up the pending submission, and say whether that could be done. One that is sealed already cannot be."""
    pending = session.saved.ledger.pending
    assert pending
    try:  # asked first, since the seal of a command that was killed may still be on its way
        session.client.discard(pending.record.number)
    except RefusedError:
        if session.status().sealed >= pending.record.number:
            return False
    note_in_ledger(session, pending=None)
    tidy(session)
    return True


def drop_held_back(session: StudySession) -> None:
    """Give up a file that the owner has held back or, if it was sealed before that, record it. A withdrawal stays."""
    if not holding_back.is_held_back(session.home):
        return
    if (pending := session.saved.ledger.pending) and pending.file:
        if is_sealed := not abandon(session):
            finish(session)
        session.reporter.note(holding_back.outcome(pending.record.file_name, is_sealed=is_sealed))
    holding_back.lift(session.home)


def tidy(session: StudySession) -> None:
    """Erase the tables that no longer count, and which may hold people who have been withdrawn."""
    if not session.saved.ledger.pending:
        erase_holdings(session.home, session.saved.ledger.spare_slot)
        session.home.remove_table(_OUTBOX)


def _chunks(session: StudySession, variants: pl.DataFrame) -> Chunks:
    if variants.is_empty():
        return Chunks(session, np.empty((0, 0), np.uint8), np.empty(0, np.uint32), np.empty((0, REF_BYTES), np.uint8))
    refs = variants["ref"]
    return Chunks(
        session, as_bytes(variants["filter"]), refs.rle_id().to_numpy(), as_bytes(refs.unique(maintain_order=True))
    )
