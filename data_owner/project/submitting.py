"""A study's submission, from the change that it makes to the home's outbox. `sending.py` takes it from there."""

import secrets
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import Self

import polars as pl

from data_owner.messages.errors import Caution, Note
from data_owner.project import history, notes, register, sending
from data_owner.project.parts import CORRECTIONS, NOTE, OUTBOX
from data_owner.project.session import Session
from data_owner.project.state import Pending, SubmissionRecord
from data_owner.project.study_tables import StudyTables, among, read_tables, write_tables
from protocol.studies import Corrections

no_refs = partial(pl.Series, "ref", dtype=pl.Binary)


@dataclass(frozen=True, kw_only=True, repr=False)
class Contents:
    """The `tables` as they will be, and what brings the linkage unit there.

    `variants` has the columns ref and filter, ref by ref, and `gold` if the terms do. `register` has the register's
    changes, or all of it.
    """

    tables: StudyTables
    variants: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema={"ref": pl.Binary, "filter": pl.Binary}))
    withdrawn: pl.Series = field(default_factory=no_refs)
    dropped: pl.Series = field(default_factory=no_refs)
    register: bytes = b""
    corrections: Corrections | None = None

    @property
    def changes_records(self) -> bool:
        """Whether it sends, drops or parts anybody, which is what the linkage unit keeps the means to undo."""
        return not (self.variants.is_empty() and self.dropped.is_empty() and self.corrections is None)

    @property
    def is_empty(self) -> bool:
        """Whether the linkage unit need not hear of it."""
        return not (self.changes_records or len(self.withdrawn) or self.register)

    def in_full(self, session: Session) -> Self:
        """With the whole register and every withdrawal there has been, for a linkage unit that may lack some."""
        withdrawn = union(self.withdrawn, withdrawn_since(None, self.tables))
        return replace(self, withdrawn=withdrawn, register=register.changes(None, self.tables, session.ref_key))


def union(*refs: pl.Series) -> pl.Series:
    """Each of these refs once, in an order that says nothing of any file's."""
    return pl.concat(refs).unique().sort().alias("ref")


def new_record(session: Session, contents: Contents, **told: object) -> SubmissionRecord:
    """That of the next submission. `told` has what only the caller knows."""
    return SubmissionRecord(
        number=session.status().sealed + 1,
        stamp=secrets.token_hex(16) if session.terms.standing else None,
        sealed_at=datetime.now(UTC),
        people_sent=contents.variants["ref"].n_unique(),
    ).model_copy(update=told)


def withdrawn_since(before: StudyTables | None, after: StudyTables) -> pl.Series:
    """The refs that have been withdrawn between two sets of tables. With no `before`, that is all of them."""
    refs = register.withdrawn_refs(after).to_frame("ref").filter(~among("ref", after.records["ref"]))
    return (refs.filter(~among("ref", register.withdrawn_refs(before))) if before else refs)["ref"]


def submit(session: Session, pending: Pending, contents: Contents, stamps: tuple[str, ...] | None) -> None:
    """Save a submission in the home, and bring it to its seal.

    It was worked out when the linkage unit had these `stamps`, and is not sent after any others. A withdrawal fits
    after anything, and has None.
    """
    if not (_save(session, pending, contents, stamps) and _finish(session)):
        side = history.noting_gap(session, session.status()).behind
        raise history.behind(side or "unit", f"The {pending.kind} was not sent.")


def settle(session: Session) -> bool:
    """Finish what an interrupted command has left, and say whether that has sealed a submission."""
    sending.tidy(session)
    pending = session.saved.ledger.pending
    if not (pending and sending.can_finish(session)):
        return False
    session.reporter.note(f"Carrying on with the {pending.kind} that an earlier command began to send.")
    if _finish(session):
        return True
    session.reporter.note(Caution(f"That {pending.kind} no longer fits, and is given up.", code="submission-overtaken"))
    return False


def _save(session: Session, pending: Pending, contents: Contents, stamps: tuple[str, ...] | None) -> bool:
    found = history.stamps_of(session.status())
    if pending.record.stamp and stamps not in (None, found):
        return False
    sending.clear_the_way(session, pending)
    write_tables(session.home, session.saved.ledger.spare_slot, contents.tables)
    erased = [
        refs.to_frame("ref").with_columns(dropped=are_dropped)
        for refs, are_dropped in ((contents.withdrawn, False), (contents.dropped, True))
    ]
    session.home.write_table(OUTBOX, pl.concat([contents.variants, *erased], how="diagonal"))
    if contents.corrections:
        session.home.write_table(CORRECTIONS, pl.DataFrame({"json": [contents.corrections.model_dump_json()]}))
        pending = pending.model_copy(update={"has_corrections": True})
    if pending.record.stamp:
        heading = notes.Heading(claimed=pending.claims.run if pending.claims else 0, record=pending.record)
        note = notes.encrypt(session, pending.record.number, notes.SubmissionNote(heading, contents.register))
        session.home.write_table(NOTE, pl.DataFrame({"note": [note]}))
        pending = pending.model_copy(
            update={"follows": found[-1] if found else None, "amendments": len(session.saved.amendments)}
        )
    session.update_ledger(pending=pending, must_purge=session.saved.ledger.must_purge or bool(len(contents.withdrawn)))
    return True


def _finish(session: Session) -> bool:
    """Whether the pending submission has been sealed. A withdrawal that was overtaken is sent under the next number."""
    while not sending.finish(session):
        ledger = session.saved.ledger
        assert ledger.pending
        if ledger.pending.kind != "withdrawal":
            session.update_ledger(pending=None)
            sending.tidy(session)
            return False
        before, after = (read_tables(session.home, slot) for slot in (ledger.slot, ledger.spare_slot))
        if not session.status().sealed:  # the linkage unit has lost everybody
            sending.keep(session, after, pending=None, must_purge=True)
            return True
        session.reporter.note(Note("The linkage unit does not have that withdrawal, so it is sent again."))
        contents = Contents(
            tables=after,
            withdrawn=session.home.read_table(OUTBOX)["ref"],
            register=register.changes(before, after, session.ref_key),
        )
        record = new_record(session, contents, people_withdrawn=ledger.pending.record.people_withdrawn)
        _save(session, Pending(record=record), contents, None)
    return True
