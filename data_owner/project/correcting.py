"""The steps of `correct`, from a file of corrections to the keys that follow from it."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from data_owner.messages.errors import Caution, Note
from data_owner.project import history, person_keys, register, repairs, results, selection, served, submitting
from data_owner.project.correction_files import Correcting, Keys, Outcome, read_lines
from data_owner.project.corrections import for_the_unit
from data_owner.project.session import Session
from data_owner.project.source import Source
from data_owner.project.state import Pending, UndoPoint
from data_owner.project.study_tables import StudyTables, among, read_tables, variants_of
from data_owner.project.submitting import Contents
from data_owner.project.taking_back import catch_up
from data_owner.project.withdrawals import listed_lines
from protocol.errors import InputError


class Done(NamedTuple):
    """How many corrections a file has `recorded` and `taken_back`, and in which `submission`, if it needed one."""

    recorded: int
    taken_back: int
    unchanged: int
    submission: int | None = None
    keys_changed: int = 0


def correct(session: Session, source: Source, *, dry_run: bool) -> Done:
    """Record a file's corrections, and wait for the run that follows them. A file that changes none is not sent."""
    sha256, lines = source.digests()[0], read_lines(source)
    if not dry_run:
        catch_up(session)
    history.refuse_if_behind(session, session.status(), "Nothing was corrected.")
    if not session.saved.ledger.file:
        raise InputError("Your records have not been sent yet.", code="no-file")
    before = read_tables(session.home, session.saved.ledger.slot)
    last = [record for record in session.saved.submissions if record.is_correction or record.rows or record.undoes][-1:]
    is_repeated = any(sha256 in (record.file_sha256, record.frame_sha256) for record in last)
    file = Correcting(lines, before, session.ref_key, is_repeated=is_repeated)
    _note_idle_lines(session, file, is_repeated=is_repeated)
    done, status = Done(len(file.new), len(file.ended), len(file.idle)), session.status()
    if file.new or file.ended:
        repairs.refuse_if_spent(session, 1)
    if any(not row["other_ref"] for row in file.new) and not _has_keys_coming(session):
        cause = f"Nobody can be parted before the first run, which waits for {', '.join(status.waiting_for)}."
        raise InputError(cause, code="no-keys-yet")
    if dry_run:
        return done
    changed = _fetch_keys(session)
    if file.new or file.ended:
        told = {"corrections": done.recorded, "corrections_taken_back": done.taken_back}
        named = {"file_name": source.path.name, "file_sha256": sha256} if source.files else {"frame_sha256": sha256}
        done = done._replace(submission=_send(session, before, file.outcome(_keys(session, file)), {**told, **named}))
        changed += _fetch_keys(session)
    return done._replace(keys_changed=changed)


def _note_idle_lines(session: Session, file: Correcting, *, is_repeated: bool) -> None:
    if file.idle:
        cause = f"Lines that change no correction: {listed_lines(pl.Series(file.idle))}."
        session.reporter.note(Note(cause, code="idle-lines"))
    if file.parted_before and not is_repeated:
        cause = (
            "Lines whose person was parted before, and keeps their present person key: "
            f"{listed_lines(pl.Series(file.parted_before))}. If that key is wrong too, give the decision 'again'."
        )
        session.reporter.note(Caution(cause, code="parted-before"))


def _has_keys_coming(session: Session) -> bool:
    """The others' first files may be weeks away."""
    status = session.status()
    return bool(status.run or not status.waiting_for)


def _fetch_keys(session: Session) -> int:
    """Have the present keys in the home, for partings and for exports. Returns how many IDs have another."""
    return results.receive(session, lambda _: None, and_others=True).changed if _has_keys_coming(session) else 0


def _keys(session: Session, file: Correcting) -> Keys:
    """Those of the file's people, and of the refs that share one of them."""
    if not session.saved.ledger.run:
        return Keys({}, {})
    ids = pl.Series([row["id"] for row in file.new], dtype=pl.String)
    refs = pl.Series([row[name] for row in file.new for name in ("ref", "other_ref")], dtype=pl.Binary)
    shown = person_keys.current_keys(session).filter(among("id", ids)).select("id", pl.col("person").str.decode("hex"))
    by_ref = served.keys(session, submitting.no_refs())
    return Keys(dict(shown.rows()), dict(by_ref.filter(among("ref", refs) | pl.col("person").is_duplicated()).rows()))


def _send(session: Session, before: StudyTables, outcome: Outcome, told: dict[str, object]) -> int:
    """Every file of corrections is a submission of the same kind, whether or not it changes a link."""
    ledger, most, records = session.saved.ledger, session.terms.max_variants, outcome.tables.records
    changed = variants_of(records.filter(among("ref", outcome.changed)), most)[0]
    master = bytes.fromhex(session.saved.master or "")
    records, variants = selection.select(before.records, records, changed, session.encoding, most, master)
    after = replace(outcome.tables, records=records)
    regrouped = submitting.union(outcome.changed, selection.regrouped(before.records, records))
    contents = Contents(
        tables=after,
        variants=selection.with_gold(variants, records) if session.terms.gold else variants,
        dropped=outcome.dropped,
        register=register.changes(before, after, session.ref_key),
        corrections=for_the_unit(after.corrections, records).model_copy(
            update={"regrouped": regrouped.bin.encode("hex").to_list()}
        ),
    )
    record = submitting.new_record(session, contents, **told)
    point = UndoPoint(
        record=record,
        is_at_unit=True,
        slot=ledger.slot,
        file=ledger.file,
        in_step=True,
        since_decoys=ledger.since_decoys,
    )
    pending = Pending(
        record=record,
        has_decoys=selection.are_decoys_due(record.people_sent, ledger.since_decoys, records),
        registers=not ledger.is_registered,
        undo=point,
    )
    submitting.submit(session, pending, contents.in_full(session) if pending.registers else contents, ledger.stamps)
    return record.number
