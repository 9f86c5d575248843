"""The steps of `link` up to the seal, from wherever the last command stopped."""

from dataclasses import replace
from functools import partial

import polars as pl

from data_owner.encoding.files import EncodedRows
from data_owner.messages.errors import Caution, Note
from data_owner.project import (
    handshake,
    history,
    register,
    repairs,
    selection,
    sending,
    submitting,
    succession,
    withdrawals,
)
from data_owner.project.corrections import for_the_unit
from data_owner.project.history import Fate, Gap
from data_owner.project.keep_out import KeepOut
from data_owner.project.parts import Parts
from data_owner.project.plan import Plan
from data_owner.project.preparing import Progress, Request, Sent, prepare
from data_owner.project.pseudonyms import make_refs
from data_owner.project.repairs import OldHome
from data_owner.project.revision import Revision
from data_owner.project.session import Session
from data_owner.project.state import Ledger, LinkedFile, Pending, SubmissionRecord, UndoPoint
from data_owner.project.study_tables import FOR_EXPORTS, StudyTables, among, as_bytes, marking, read_tables
from data_owner.project.submitting import Contents
from data_owner.project.top_ups import TopUp, remembering
from data_owner.reading import ReadOptions
from protocol.errors import InputError
from protocol.studies import Corrections


def send(session: Session, request: Request) -> Sent:
    """Bring the linkage unit in line with the file."""
    sending.drop_held_back(session)
    pending = session.saved.ledger.pending
    is_rerun = request.repeats(pending)
    if pending and pending.file and pending.is_in_outbox and not is_rerun and sending.abandon(session):
        name = pending.record.file_name or "a data frame"
        cause = f"An earlier command stopped while it sent {name}. None of that counts, unless you link it again."
        session.reporter.note(Caution(cause, code="submission-given-up"))
    has_sealed = submitting.settle(session)
    if _has_had_its_one(session, session.saved.ledger, request):
        return Sent(has_sealed)
    succession.take_over(session)
    key = handshake.key_so_far(session)
    gap = history.noting_gap(session, session.status())
    if is_rerun and has_sealed and not gap.behind:
        return Sent(True)
    return _send_file(session, request, key, session.saved.ledger, gap)


def rehearse(session: Session, request: Request) -> Sent:
    """What `send` would do and say. It waits for no partner, and sends nothing."""
    if session.saved.is_reinvited and handshake.key_so_far(session) is not None and session.saved.is_seated:
        succession.take_over(session)
    ledger, status = session.saved.ledger, session.status()
    if pending := ledger.pending:
        if request.repeats(pending) and pending.is_in_outbox:  # it would be finished, whatever its stops
            request = replace(request, yes=True)
        elif not pending.file or history.fate_of(pending, status) is Fate.SEALED:
            ledger = ledger.once_sealed(history.stamps_of(status))
    if _has_had_its_one(session, ledger, request) and (file := ledger.file):
        session.reporter.note("This file is sealed already, so nothing would be sent.")
        return Sent(plan=Plan(unchanged=file.people_sent))
    key = bytes.fromhex(session.saved.master or "") if session.saved.master or not session.schema else None
    return _send_file(session, request, key, ledger, history.gap_of(session, status))


def carry_on(session: Session, *, yes: bool) -> None:
    """`link` without a file: finish what was interrupted and, if the owner says `yes`, repair a restored unit."""
    sending.drop_held_back(session)
    submitting.settle(session)
    if session.terms.standing or not session.saved.ledger.file:
        handshake.key_so_far(session)
        _refuse_if_sealed_elsewhere(session)
        gap = history.noting_gap(session, session.status())
        if gap.behind == "unit" and yes:
            repairs.repair_unit(session, read_tables(session.home, session.saved.ledger.slot), gap)
        elif gap.behind:
            raise history.stop(gap.behind, "Nothing was sent or written.")
    if not session.saved.ledger.file:
        raise InputError("Your records have not been sent yet.", code="no-file")


def rehearse_without_file(session: Session, *, yes: bool) -> Sent:
    """What `carry_on` would do."""
    ledger, side = session.saved.ledger, history.gap_of(session, session.status()).behind
    pending = ledger.pending if sending.can_finish(session) else None
    if side and not ((side == "unit" and yes) or (pending and pending.record.is_repair)):
        raise history.stop(side, "Nothing was sent or written.")
    if pending:
        session.reporter.note(f"The {pending.kind} that an earlier command began to send would be finished.")
    elif side:
        session.reporter.note("The linkage unit was restored from a backup, and would be sent what it has lost.")
    elif ledger.file:
        session.reporter.note("Without a file, nothing would be sent.")
    else:
        raise InputError("Your records have not been sent yet.", code="no-file")
    return Sent()


def _has_had_its_one(session: Session, ledger: Ledger, request: Request) -> bool:
    """Whether this file is the one submission of a project that does not stand. Any other comes too late."""
    if session.terms.standing or not ledger.file:
        return False
    if request.digests[1] != ledger.file.digest:
        raise InputError(
            f"This project's one submission is already sealed, and {request.source.path} is a different file, has "
            "changed, or is read with other options.",
            code="already-sealed",
            path=request.source.path,
        )
    return True


def _refuse_if_sealed_elsewhere(session: Session) -> None:
    if not (session.terms.standing or session.saved.ledger.pending) and session.status().sealed:
        raise sending.sealed_elsewhere(session)


def _send_file(session: Session, request: Request, key: bytes | None, ledger: Ledger, gap: Gap) -> Sent:
    _refuse_if_sealed_elsewhere(session)
    if gap.behind and not (request.replace or (request.yes and gap.behind == "unit")):
        raise history.stop(gap.behind, "Nothing was sent or written.")
    if session.gives_pairs:
        return _send_whole(session, request, key)
    return _send_changes(session, request, key, read_tables(session.home, ledger.slot), gap)


def _send_whole(session: Session, request: Request, key: bytes | None) -> Sent:
    """The one file of pairs. Nothing will be revised or exported, so its rows go from memory, with no tables."""
    source, digests = request.source, request.digests
    encoded = prepare(session, request, key, partial(source.encode, session.schema, session.terms))
    people = len(encoded.labels)
    file = LinkedFile(digest=digests[1], id_columns=source.id_columns, rows=encoded.rows, people_sent=people)
    sent = Sent(not request.dry_run, Plan(new=people), file, encoded.set_aside)
    if request.dry_run:
        return sent
    refs = make_refs(encoded.labels, session.ref_key)
    parts = Parts(session, encoded.filters, encoded.people, as_bytes(refs), gold=encoded.gold)
    record = SubmissionRecord(number=1, people_sent=people)
    record = record.model_copy(update=request.for_record(file, encoded.set_aside))
    pending = Pending(record=record, file=file, content_digest=parts.digest())
    sending.clear_the_way(session, pending)
    ids = pl.DataFrame({"id": encoded.ids, "ref": refs.gather(encoded.row_people), "rows": encoded.id_rows})
    session.home.write_table(sending.REFS, ids)
    if record.set_aside:
        session.home.write_table(sending.SET_ASIDE, encoded.set_aside)
    session.update_ledger(pending=pending, tables=(sending.SET_ASIDE,) if record.set_aside else ())
    sending.finish(session, parts, partial(source.refuse_if_changed, digests))
    return sent


def _send_changes(session: Session, request: Request, key: bytes | None, before: StudyTables, gap: Gap) -> Sent:
    """A study's file, as what it changes in the records. A side that is behind is repaired on the way."""
    source, sent_before = request.source, request.readmit is None and _was_sent_before(session, request.digests[0])
    if old := OldHome.catching_up(session, before, gap) if gap.behind == "home" else None:
        before = old.tables
    tables = before if request.readmit is None else _readmit(session, before, request.readmit)
    top_up = TopUp(
        source,
        tables,
        session.agreement,
        session.ref_key,
        replaces=request.replace,
        sent_before=sent_before,
        keep_out=KeepOut(session.saved) if session.terms.standing else None,
    )
    encoded: EncodedRows

    def revise(key: bytes, on_progress: Progress) -> Revision:
        nonlocal encoded
        encoded = top_up.encode(key, on_progress, session.saved.export_key)
        return succession.as_first_file(session, top_up.revise(encoded))

    revision = prepare(session, request, key, revise)
    source.refuse_if_changed(request.digests)
    plan, opt_outs = revision.plan, revision.withdrawals.filter(~revision.withdrawals.is_in(revision.dropped.implode()))
    file = LinkedFile(
        digest=request.digests[1],
        rows=encoded.rows.height,
        left_out=revision.left_out,
        people_sent=plan.new + plan.corrected,
        people_withdrawn=plan.dropped + len(opt_outs),
    )
    if request.dry_run:
        repairs.refuse_if_spent(session, 0 if gap.behind else file.people_sent)
        return Sent(False, plan, file, revision.set_aside)
    if gap.behind == "unit":
        repairs.repair_unit(session, before, gap)
    _note_columns(session, top_up.options)

    changed = old.to_send(session, revision) if old else revision.variants
    records, variants = _select(session, old.roles if old else tables.records, revision.records, changed)
    if session.terms.gold:
        variants = selection.with_gold(variants, records)
    people = variants["ref"].n_unique()
    counted = changed["ref"].n_unique() if session.encoding.resends_everybody else people
    repairs.refuse_if_spent(session, people, old.claims if old else None)
    if people > counted:
        cause = f"With match keys each person's tags depend on the others', so all {people:,} are sent."
        session.reporter.note(Note(cause, code="all-sent-again"))
    if session.terms.standing:
        first = remembering(tables.first, top_up.options, encoded.conventions)
        after = StudyTables(records, revision.absent, revision.set_aside, first, revision.corrections)
        needs_changes = session.saved.ledger.is_registered or variants.is_empty()  # otherwise all of it is sent
        contents = Contents(
            tables=after,
            variants=variants,
            withdrawn=submitting.union(opt_outs, submitting.withdrawn_since(before, after)),
            dropped=submitting.union(revision.dropped, *([repairs.strangers(old.held, after)] if old else [])),
            register=register.changes(before, after, session.ref_key) if needs_changes else b"",
            corrections=_corrections(before, after, old) if people else None,
        )
    else:  # nothing will be revised, so the home keeps no encoding and no value of the file
        after = StudyTables(records.select(FOR_EXPORTS), revision.absent, revision.set_aside, top_up.options)
        contents = Contents(tables=after, variants=variants)
    file = file.model_copy(update={"people_sent": counted})
    told = request.for_record(file, revision.set_aside)
    told |= {"people_withdrawn": len(opt_outs), "people_dropped": plan.dropped}
    return Sent(_submit(session, request, file, contents, told, old), plan, file, revision.set_aside)


def _corrections(before: StudyTables, after: StudyTables, old: OldHome | None) -> Corrections | None:
    """Records may change who carries a parted person. An old copy may not know what the linkage unit has."""
    earlier, now = (for_the_unit(tables.corrections, tables.records) for tables in (before, after))
    return now if earlier.parted or now.parted or (old and not old.is_exact) else None


def _submit(
    session: Session,
    request: Request,
    file: LinkedFile,
    contents: Contents,
    told: dict[str, object],
    old: OldHome | None,
) -> bool:
    """Send a study's file, with the means to undo it. Returns false if the linkage unit need not hear of it."""
    if old:
        old.adopt(session)
    is_inexact = bool(old and not old.is_exact)
    if contents.is_empty and not is_inexact:
        session.reporter.note("The linkage unit has all of this already, so nothing is sent and no submission is used.")
        sending.keep(
            session, contents.tables, file=file, **({"stamps": old.gap.stamps, "is_old_copy": False} if old else {})
        )
        return False
    ledger, record = session.saved.ledger, submitting.new_record(session, contents, is_repair=bool(old), **told)
    if registers := session.terms.standing and (is_inexact or not ledger.is_registered):
        whole = contents.in_full(session)
        # A lost home's withdrawn people go with all its others. Naming them again would bar the undo.
        contents = replace(whole, withdrawn=contents.withdrawn) if session.status().succeeds else whole
    point = UndoPoint(
        record=record,
        is_at_unit=contents.changes_records,
        slot=ledger.slot,
        file=ledger.file,
        in_step=not (old and (is_inexact or old.tables.absent["held"].any())),
        since_decoys=ledger.since_decoys,
    )
    pending = Pending(
        record=record,
        file=file,
        replaces=request.replace,
        has_decoys=selection.are_decoys_due(record.people_sent, ledger.since_decoys, contents.tables.records),
        registers=registers,
        claims=old.claims if old else None,
        undo=point if session.terms.standing and not (old and old.gap.is_unit_behind) else None,
    )
    submitting.submit(session, pending, contents, old.gap.stamps if old else ledger.stamps)
    return True


def _was_sent_before(session: Session, sha256: str) -> bool:
    """Whether another file has come after this one. Those that were undone do not count."""
    digests: list[str | None] = []
    for record in session.saved.submissions:
        if record.undoes:
            digests.pop()
        elif record.is_correction:
            digests.append(digests[-1] if digests else None)
        elif record.rows:
            digests.append(record.file_sha256 or record.frame_sha256)
    return sha256 in digests and sha256 != digests[-1]


def _select(session: Session, before: pl.DataFrame, after: pl.DataFrame, changed: pl.DataFrame) -> selection.Selection:
    """Whom to send. The owner is told of the duplicates, and of unchanged people whom match keys 2 send again."""
    encoding, master = session.encoding, bytes.fromhex(session.saved.master or "")
    if changed.is_empty() and not session.status().submissions_left:
        return selection.select_nobody(before, after)
    selected = selection.select(before, after, changed, encoding, session.terms.max_variants, master)
    duplicates = selected.records.filter(pl.col("carrier").is_not_null(), among("ref", changed["ref"]))
    if count := duplicates["ref"].n_unique():
        cause = f"People who are in your records under another ID too, and get the same person key: {count:,}."
        session.reporter.note(Note(cause, code="duplicates-found"))
    if not encoding.resends_everybody and (count := selected.variants["ref"].n_unique() - changed["ref"].n_unique()):
        cause = f"Unchanged people who are sent again, since somebody like them has come, changed or gone: {count:,}."
        session.reporter.note(Note(cause, code="some-sent-again"))
    return selected


def _note_columns(session: Session, options: ReadOptions) -> None:
    """An export finds the IDs by these headers, and refuses to give the columns away."""
    linked = session.saved.linked_columns.adding(
        ids=[options.id_column],
        people=filter(None, [options.person_column]),
        fields=[header for headers in options.columns.values() for header in headers],
    )
    session.update(linked_columns=linked)


def _readmit(session: Session, tables: StudyTables, ids: withdrawals.IdList) -> StudyTables:
    if not tables.first and tables.absent.is_empty():
        raise InputError("You have withdrawn nobody, so there is nobody to let back in.", code="nobody-withdrawn")
    named = withdrawals.find_people(ids, tables, session.ref_key, to_readmit=True, keep_out=KeepOut(session.saved))
    people = tables.absent.filter("withdrawn", among("ref", named.refs))["ref"].n_unique()
    for note in (*named.notes, f"Withdrawn people who are let back in: {people:,}."):
        session.reporter.note(note)
    return replace(tables, absent=marking(named.absent, named.refs, withdrawn=False))
