"""Bringing the two sides of a standing study back in step, when one of them was restored from an old copy.

An old home learns from the linkage unit's notes who has which ref and who has withdrawn, and then needs a whole file.
A restored linkage unit gets all that it lacks from the home's tables, and the keys that the home was last served.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from data_owner.messages.errors import Caution, Note, ProjectEndedError
from data_owner.project import handshake, notes, register, results, selection, sending, submitting
from data_owner.project.corrections import for_the_unit
from data_owner.project.history import Gap
from data_owner.project.revision import Revision
from data_owner.project.session import Session
from data_owner.project.state import Pending, SeenRun, SubmissionRecord
from data_owner.project.study_tables import StudyTables, among, recording, variants_of
from data_owner.project.submitting import Contents, no_refs
from protocol.errors import InputError
from protocol.messages import State


@dataclass(frozen=True, kw_only=True, repr=False)
class OldHome:
    """An old copy's `tables`, with what the notes of the linkage unit's submissions say.

    `is_complete` is false if some had no note. `held` then has whom the linkage unit holds, as it does whenever the
    tables are not `is_exact`. The keys of a lost run that `is_claimed` by another copy are not claimed again.
    """

    gap: Gap
    tables: StudyTables
    is_complete: bool
    is_claimed: bool
    records: tuple[SubmissionRecord, ...]  # of the missed submissions
    held: pl.Series = field(default_factory=no_refs)

    @classmethod
    def from_notes(cls, session: Session, tables: StudyTables, gap: Gap) -> Self:
        """Read those from the first missed submission on. That changes nothing on either side, and needs no run."""
        status = session.status()
        first = gap.missed[0] if gap.missed else status.sealed + 1
        fetched = {number: notes.fetch(session, status, number) for number in range(first, status.sealed + 1)}
        missed = [note.heading for number in gap.missed if (note := fetched.get(number))]
        if changes := [note.register for note in fetched.values() if note and note.register]:
            tables = register.caught_up(tables, changes, session.ref_key, is_ahead=bool(gap.lost))
        return cls(
            gap=gap,
            tables=tables,
            is_complete=len(missed) == len(gap.missed) and any(status.notes),
            is_claimed=bool(gap.lost_run and any(heading.claimed >= gap.lost_run.run for heading in missed)),
            records=tuple(heading.record for heading in missed if heading.record),
        )

    @classmethod
    def catching_up(cls, session: Session, tables: StudyTables, gap: Gap) -> Self:
        """Also ask whom the linkage unit holds. Whoever it lacks, with no note to say why, may have asked to leave."""
        old = cls.from_notes(session, tables, gap)
        session.reporter.note(Note("This home is an old copy, and catches up with this file.", code="catching-up"))
        if old.is_complete or gap.is_unit_behind:
            return old if old.is_exact else replace(old, held=held_refs(session, old.tables))
        results.wait_for_run(session, "the run")
        tables, held = old.tables, held_refs(session, old.tables)
        gone = tables.records.filter(pl.col("ref").is_not_null(), ~among("ref", held))
        cause = (
            f"People whom the linkage unit no longer has, now kept out as withdrawn: {gone['ref'].n_unique():,}. "
            "This home cannot know of people who were both sent and withdrawn after it was copied."
        )
        session.reporter.note(Caution(cause, code="caught-up"))
        barred = recording(tables.absent, gone, session.ref_key, withdrawn=True)
        tables = replace(tables, records=tables.records.filter(~among("id", gone["id"])), absent=barred)
        return replace(old, tables=tables, held=held)

    @property
    def is_exact(self) -> bool:
        """Whether the linkage unit has just the tables' records, and those of the people who are marked as held."""
        return self.is_complete and self.gap.in_step and not self.gap.is_unit_behind

    @property
    def claims(self) -> SeenRun | None:
        """The lost run whose keys are to be claimed."""
        return None if self.is_claimed else self.gap.lost_run

    @property
    def roles(self) -> pl.DataFrame:
        """The records, and beside them whom only another copy has sent, each with the role that it was sent in."""
        elsewhere = self.tables.absent.filter("held").select("ref", "carrier", "rank")
        return pl.concat([self.tables.records, elsewhere], how="diagonal")

    def to_send(self, session: Session, revision: Revision) -> pl.DataFrame:
        """The variants that the file changes, and those of which the linkage unit may have others."""
        elsewhere = self.tables.absent.filter("held")["ref"]
        records = revision.records
        if self.is_exact:
            records = records.filter(among("ref", revision.variants["ref"]) | among("ref", elsewhere))
        variants = variants_of(records, session.terms.max_variants)[0]
        if is_allowed(session, self.claims) or (self.is_exact and elsewhere.is_empty()):
            return variants
        cause = "The terms allow you no more records, so the linkage unit keeps those that it has, uncorrected."
        session.reporter.note(Caution(cause, code="not-sent-again"))
        return variants.filter(~among("ref", pl.concat([self.held, elsewhere, self.tables.records["ref"]])))

    def adopt(self, session: Session) -> None:
        """Make these the home's tables, which an undo would go back to. The home is still behind."""
        session.update(sent_elsewhere=tuple(dict.fromkeys([*session.saved.sent_elsewhere, *self.records])))
        ledger = session.saved.ledger
        undo = ledger.undo if ledger.undo and ledger.undo.is_at_unit else None  # or nothing shows that it is the last
        sending.keep(session, self.tables, must_purge=True, undo=undo, seen=None if self.is_claimed else ledger.seen)


def held_refs(session: Session, tables: StudyTables) -> pl.Series:
    """Whom the linkage unit holds for this owner. If no run can show that, it is whomever it may hold."""
    status = session.status()
    if status.sealed > status.covered and status.state in (State.QUEUED, State.MATCHING):
        with suppress(ProjectEndedError):  # the repair may be what a failed run needs
            results.wait_for_run(session, "the run")
        status = session.status()
    held = results.as_table(results.download(session, status)[0])["ref"] if status.covered and status.run else no_refs()
    return pl.concat([held, tables.absent["ref"]]).unique() if status.covered < status.sealed else held


def strangers(held: pl.Series, tables: StudyTables) -> pl.Series:
    """The refs to drop: those that are held, and are neither in the records nor withdrawn."""
    known = pl.concat([tables.records["ref"], register.withdrawn_refs(tables)])
    return held.to_frame("ref").filter(~among("ref", known))["ref"].sort()


def repair_unit(session: Session, tables: StudyTables, gap: Gap) -> None:
    """Send a restored linkage unit all that it has lost. Records go only if it has lost some."""
    recordless = {
        record.stamp or str(record.number)
        for record in session.saved.submissions
        if not (record.people_sent or record.undoes or record.is_correction)
    }
    contents = Contents(tables=tables).in_full(session)
    if gap.lost:
        contents = replace(contents, dropped=strangers(held_refs(session, tables), tables))
    if not recordless.issuperset(gap.lost):
        handshake.wait_until_open(session)
        most, master = session.terms.max_variants, bytes.fromhex(session.saved.master or "")
        everybody = variants_of(tables.records, most)[0]
        records, variants = selection.select(tables.records, tables.records, everybody, session.encoding, most, master)
        contents = replace(
            contents,
            tables=replace(tables, records=records),
            variants=selection.with_gold(variants, records) if session.terms.gold else variants,
            corrections=for_the_unit(tables.corrections, records) if len(variants) else None,
        )
    record, claims = submitting.new_record(session, contents, is_repair=True), gap.lost_run
    if record.number == 1 and not record.people_sent:  # neither side has anybody
        session.update_ledger(stamps=(), seen=None, undo=None, is_registered=False)
        return
    refuse_if_spent(session, record.people_sent, claims)
    session.reporter.note(
        Caution(
            "The linkage unit was restored from a backup, so it is sent what it has lost. The other owners must each "
            "repair their part too.",
            code="unit-repaired",
        )
    )
    if claims and not claims.run_id:
        session.reporter.note(Note("Its lost runs were made by release 2, so some person keys may change."))
    undo = None if contents.changes_records else session.saved.ledger.undo
    pending = Pending(record=record, has_decoys=bool(record.people_sent), claims=claims, undo=undo, registers=True)
    submitting.submit(session, pending, contents, gap.stamps)


def is_allowed(session: Session, claims: SeenRun | None = None) -> bool:
    """Whether the next submission may bring records. The ID of a lost run proves a restore, and lifts the cap."""
    return bool((claims and claims.run_id) or session.status().submissions_left)


def refuse_if_spent(session: Session, people: int, claims: SeenRun | None = None) -> None:
    """Stop a submission with so many people if the terms allow no more."""
    if people and not is_allowed(session, claims):
        raise InputError(
            f"You have sent records {session.terms.max_submissions:,} times, which is all that the terms allow.",
            code="no-submissions-left",
        )
