"""The steps of `link` and `withdraw`, from wherever the last command stopped."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

import polars as pl

from data_owner.encoding.files import EncodedFile, EncodedRows
from data_owner.messages.errors import Caution, MismatchError, Note
from data_owner.output.tables import ResultFiles
from data_owner.project import handshake, person_keys, results, selection, sending, withdrawals
from data_owner.project.client import Status
from data_owner.project.pseudonyms import make_refs
from data_owner.project.revision import Revision
from data_owner.project.session import Session
from data_owner.project.source import Source
from data_owner.project.state import LinkedFile, Pending, SubmissionRecord
from data_owner.project.study_tables import (
    FOR_EXPORTS,
    StudyTables,
    among,
    as_bytes,
    marking,
    read_tables,
    recording,
    variants_of,
)
from data_owner.project.top_ups import TopUp, remembering
from data_owner.reading import ReadOptions
from protocol.errors import InputError

_Progress = Callable[[float], None]
_Prepared = TypeVar("_Prepared", EncodedFile, Revision)


@dataclass(frozen=True)
class Request:
    """What `link` was given: a file, whether it is to `replace` the earlier ones, and whom to `readmit`."""

    source: Source
    replace: bool = False
    readmit: withdrawals.IdList | None = None

    def repeats(self, pending: Pending, digest: str) -> bool:
        """Whether this is the very command that left the submission pending. `digest` is that of the source."""
        is_same_file = pending.file is not None and pending.file.digest == digest
        return is_same_file and pending.replaces == self.replace and self.readmit is None


def send(session: Session, request: Request | None, out: ResultFiles | None) -> bool:
    """Bring the linkage unit in line with the file. Returns whether a submission was sealed."""
    sending.drop_held_back(session)
    digests = request.source.digests() if request else None
    pending = session.saved.ledger.pending
    is_rerun = bool(request and digests and pending and request.repeats(pending, digests[1]))
    is_in_outbox = pending and pending.file and pending.is_in_outbox
    if pending and is_in_outbox and request and not is_rerun and sending.abandon(session):
        name = pending.record.file_name or "a data frame"
        cause = f"An earlier command stopped while it sent {name}. None of that counts, unless you link it again."
        session.reporter.note(Caution(cause, code="submission-given-up"))
    has_sealed = _settle(session)

    if (linked := session.saved.ledger.file) and not session.terms.standing:
        if request and digests and digests[1] != linked.digest:
            raise InputError(
                f"This project's one submission is already sealed, and {request.source.path} is a different file, has "
                "changed, or is read with other options.",
                code="already-sealed",
                path=request.source.path,
            )
        return has_sealed
    key = handshake.key_so_far(session)
    is_in_step = _is_in_step(session)
    if not is_in_step and not (request and request.replace and session.terms.standing):
        raise _out_of_step(session)
    if not (request and digests):
        if not linked:
            raise InputError("Your records have not been sent yet.", code="no-file")
        return has_sealed
    if is_rerun and has_sealed and is_in_step:
        return True
    if session.gives_pairs:
        return _send_whole(session, request.source, digests, key, out)
    return _send_changes(session, request, digests, key, out, is_in_step=is_in_step)


def withdraw(session: Session, ids: withdrawals.IdList) -> tuple[withdrawals.Removal, list[int]]:
    """Erase the people on a list, here and at the linkage unit. Also returns the lines that name nobody."""
    sending.drop_held_back(session)
    if not (session.saved.ledger.file or session.saved.ledger.pending):
        raise InputError("You have sent nobody yet, so there is nobody to withdraw.", code="nobody-sent")
    _settle(session)
    if not _is_in_step(session):
        raise _out_of_step(session)
    tables, ref_key = read_tables(session.home, session.saved.ledger.slot), _ref_key(session)
    assert tables.first
    named = withdrawals.find_people(ids, tables.records, tables.absent, tables.first, ref_key)
    for note in named.notes:
        session.reporter.note(note)
    with suppress(InputError):  # damaged keys never bar a withdrawal
        if others := len(person_keys.sharing_keys(session, named.rows["id"])):
            cause = (
                f"Other IDs of yours that have the same person key as somebody on the list: {others:,}. They may be "
                "the same people under another number, and they stay in the study. Find them by the key in your last "
                "result, and withdraw them too if they are."
            )
            session.reporter.note(Caution(cause, code="same-key-stays"))
    removal = withdrawals.removing(named, tables.records, tables.absent, ref_key)
    change = removal.change
    if (left := selection.without_carrier(change.records) - selection.without_carrier(tables.records)) > 0:
        cause = (
            f"Duplicates whose links went through somebody on the list: {left:,}. They keep their key, but gain no new "
            "links until you next link a file, which sends them again."
        )
        session.reporter.note(Note(cause, code="carrier-withdrawn"))
    tables = replace(tables, records=change.records, absent=change.absent)
    person_keys.forget_absent(session, tables)  # first, so that no export has them after a crash
    if change.withdrawals.is_empty():
        sending.keep(session, tables)
    else:
        record = _record(session, change.variants, change.withdrawals)
        sending.send_from_outbox(session, Pending(record=record), tables, change.variants, change.withdrawals)
    results.wait_for_run(session, "the run that erases these people at the linkage unit")
    return removal, named.unknown


def _settle(session: Session) -> bool:
    """Finish what an interrupted command has left, and say whether that was a submission."""
    sending.tidy(session)
    if not sending.can_finish(session):
        return False
    what = "file" if (pending := session.saved.ledger.pending) and pending.file else "withdrawal"
    session.reporter.note(f"Carrying on with the {what} that an earlier command began to send.")
    sending.finish(session)
    return True


def _prepare(
    session: Session, key: bytes | None, out: ResultFiles | None, encode: Callable[[bytes, _Progress], _Prepared]
) -> _Prepared:
    """Encode a file, tell the owner what was found in it, and wait until the project takes it."""
    told: list[str] = []
    if key is None:  # The others may be days away. A pass under a throw-away key finds the file's faults now.
        trial = encode(secrets.token_bytes(32), partial(session.reporter.progress, "Checking"))
        told = _advise(session, trial, out, told)
        del trial
        key = handshake.wait_for_key(session)
    if session.saved.fingerprint and not session.saved.sealed:
        who = "the other owner" if session.gives_pairs else "every owner"
        fingerprint = f"Key fingerprint: {session.saved.fingerprint} ({who} must see the same)"
        session.reporter.note(Note(fingerprint, code="fingerprint"))
    prepared = encode(key, partial(session.reporter.progress, "Encoding" if session.schema else "Reading"))
    _advise(session, prepared, out, told)
    handshake.wait_until_open(session)
    return prepared


def _advise(session: Session, prepared: EncodedFile | Revision, out: ResultFiles | None, told: list[str]) -> list[str]:
    """List a file's set-aside rows beside the result, and pass on its notes, but for those that were `told`."""
    notes = list(prepared.notes)
    if out:
        out.write_set_aside(prepared.set_aside, session.reporter.note)
    if count := len(prepared.set_aside):
        where = out.set_aside.path if out else "the result's `set_aside_rows`"
        cause = f"Rows set aside, and not linked: {count:,}. Their numbers and reasons are in {where}."
        notes.append(Note(cause, code="set-aside"))
    for note in notes:
        if note not in told:
            session.reporter.note(note)
    return notes


def _send_whole(
    session: Session, source: Source, digests: tuple[str, str], key: bytes | None, out: ResultFiles | None
) -> bool:
    """The one file of pairs. Nothing will be revised or exported, so its rows go from memory, with no tables."""
    encoded = _prepare(session, key, out, partial(source.encode, session.schema, session.terms))
    refs = make_refs(encoded.labels, _ref_key(session))
    parts = sending.Parts(session, encoded.filters, encoded.people, as_bytes(refs), gold=encoded.gold)
    file = LinkedFile(digest=digests[1], id_columns=source.id_columns, rows=encoded.rows, people_sent=len(refs))
    record = _of_file(SubmissionRecord(number=1, people_sent=len(refs)), source, digests, file.rows, encoded)
    pending = Pending(record=record, file=file, content_digest=parts.digest())
    sending.clear_the_way(session, pending)
    ids = pl.DataFrame({"id": encoded.ids, "ref": refs.gather(encoded.row_people), "rows": encoded.id_rows})
    session.home.write_table(sending.REFS, ids)
    if record.set_aside:
        session.home.write_table(sending.SET_ASIDE, encoded.set_aside)
    session.update_ledger(pending=pending, tables=(sending.SET_ASIDE,) if record.set_aside else ())
    sending.finish(session, parts, partial(source.refuse_if_changed, digests))
    return True


def _send_changes(
    session: Session,
    request: Request,
    digests: tuple[str, str],
    key: bytes | None,
    out: ResultFiles | None,
    *,
    is_in_step: bool,
) -> bool:
    """A study's file, as what it changes in the records."""
    terms, source = session.terms, request.source
    tables, held = read_tables(session.home, session.saved.ledger.slot), pl.Series("ref", dtype=pl.Binary)
    if not is_in_step:
        tables, held = _catch_up(session, tables)
    if request.readmit is not None:
        tables = _readmit(session, tables, request.readmit)
    top_up = TopUp(source, tables, session.agreement, _ref_key(session), replaces=request.replace)
    encoded: EncodedRows

    def revise(key: bytes, on_progress: _Progress) -> Revision:
        nonlocal encoded
        return top_up.revise(encoded := top_up.encode(key, on_progress, session.saved.export_key))

    revision = _prepare(session, key, out, revise)
    source.refuse_if_changed(digests)
    _note_columns(session, top_up.options)

    changed = revision.variants if is_in_step else variants_of(revision.records, terms.max_variants)[0]
    records, variants = _select(session, tables.records, revision.records, changed)
    if terms.gold:
        variants = selection.with_gold(variants, records)
    withdrawals = revision.withdrawals
    if not is_in_step:
        withdrawals = held.to_frame().filter(~among("ref", variants["ref"]))["ref"]
    if not terms.standing:  # nothing will be revised, so the home keeps no encoding and no value of the file
        tables = StudyTables(records.select(FOR_EXPORTS), revision.absent, revision.set_aside, top_up.options)
    else:
        first = remembering(tables.first, top_up.options, encoded.conventions)
        tables = StudyTables(records, revision.absent, revision.set_aside, first)
    withdrawn = withdrawals.filter(~withdrawals.is_in(revision.regrouped.implode()))
    record = _of_file(_record(session, variants, withdrawn), source, digests, encoded.rows.height, revision)
    file = LinkedFile(
        digest=digests[1],
        rows=record.rows,
        left_out=revision.left_out,
        people_sent=changed["ref"].n_unique() if session.encoding.resends_everybody else record.people_sent,
        people_withdrawn=record.people_withdrawn,
    )
    if variants.is_empty() and withdrawals.is_empty():
        session.reporter.note("The linkage unit has all of this already, so nothing is sent and no submission is used.")
        sending.keep(session, tables, file=file)
        return False
    if record.people_sent and not session.status().submissions_left:
        raise InputError(
            f"You have sent records {terms.max_submissions:,} times, which is all that the terms allow.",
            code="no-submissions-left",
        )
    if record.people_sent > file.people_sent:
        cause = f"With match keys each person's tags depend on the others', so all {record.people_sent:,} are sent."
        session.reporter.note(Note(cause, code="all-sent-again"))
    has_decoys = selection.are_decoys_due(record.people_sent, session.saved.ledger.since_decoys, records)
    pending = Pending(record=record, file=file, replaces=request.replace, has_decoys=has_decoys)
    sending.send_from_outbox(session, pending, tables, variants, withdrawals)
    return True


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


def _of_file(
    record: SubmissionRecord, source: Source, digests: tuple[str, str], rows: int, prepared: EncodedFile | Revision
) -> SubmissionRecord:
    named = {"file_name": source.path.name, "file_sha256": digests[0]} if source.files else {}
    return record.model_copy(update={"rows": rows, "set_aside": prepared.set_aside.height, **named})


def _note_columns(session: Session, options: ReadOptions) -> None:
    """An export finds the IDs by these headers, and refuses to give the columns away."""
    linked = session.saved.linked_columns.adding(
        ids=[options.id_column],
        people=filter(None, [options.person_column]),
        fields=[header for headers in options.columns.values() for header in headers],
    )
    session.update(linked_columns=linked)


def _record(session: Session, variants: pl.DataFrame, withdrawn: pl.Series) -> SubmissionRecord:
    return SubmissionRecord(
        number=session.status().sealed + 1,
        sealed_at=datetime.now(UTC),
        people_sent=variants["ref"].n_unique(),
        people_withdrawn=len(withdrawn),
    )


def _readmit(session: Session, tables: StudyTables, ids: withdrawals.IdList) -> StudyTables:
    if not tables.first:
        raise InputError("You have withdrawn nobody, so there is nobody to let back in.", code="nobody-withdrawn")
    named = withdrawals.find_people(ids, tables.records, tables.absent, tables.first, _ref_key(session))
    people = tables.absent.filter("withdrawn", among("ref", named.refs))["ref"].n_unique()
    for note in (*named.notes, f"Withdrawn people who are let back in: {people:,}."):
        session.reporter.note(note)
    return replace(tables, absent=marking(tables.absent, named.refs, withdrawn=False))


def _catch_up(session: Session, tables: StudyTables) -> tuple[StudyTables, pl.Series]:
    """Ask whom the linkage unit holds. Whoever it has lost to a later copy of this home may have asked to leave."""
    if not (sealed := session.status().sealed):
        return tables, pl.Series("ref", dtype=pl.Binary)
    held = results.as_table(results.download(session, results.wait_for_run(session, "the run"))[0])["ref"]
    if sealed < _sealed_here(session):
        return tables, held
    gone = tables.records.filter(pl.col("ref").is_not_null(), ~among("ref", held))
    cause = (
        f"People whom the linkage unit no longer has, now kept out as withdrawn: {gone['ref'].n_unique():,}. "
        "This home cannot know of people who were both sent and withdrawn after it was copied."
    )
    session.reporter.note(Note(cause, code="caught-up"))
    barred = recording(tables.absent, gone, _ref_key(session), withdrawn=True)
    return replace(tables, records=tables.records.filter(~among("id", gone["id"])), absent=barred), held


def _sealed_here(session: Session) -> int:
    return session.saved.submissions[-1].number if session.saved.submissions else 0


def refuse_old_copy(session: Session, status: Status) -> None:
    """Stop if another copy of the home has sealed a submission since, for that may have withdrawn people."""
    pending = session.saved.ledger.pending
    if status.sealed > (pending.record.number if pending else _sealed_here(session)):
        raise _out_of_step(session)


def _is_in_step(session: Session) -> bool:
    return session.saved.ledger.in_step and session.status().sealed == _sealed_here(session)


def _out_of_step(session: Session) -> MismatchError | InputError:
    if not session.terms.standing:
        return sending.sealed_elsewhere(session)
    folder, there, here = session.home.folder, session.status().sealed, _sealed_here(session)
    if there < here:
        return MismatchError(
            f"You have sealed {here:,} submissions, but the linkage unit knows of {there:,}. It may have been restored "
            "from a backup. Nothing was sent.",
            code="unit-behind",
        )
    return MismatchError(
        f"The linkage unit has submissions of yours that {folder} knows nothing of, so that is an old copy of your "
        "home. Nothing was sent or written.",
        code="out-of-step",
    )


def _ref_key(session: Session) -> bytes:
    assert session.saved.ref_key  # erased only by the seal of a study that does not stand
    return bytes.fromhex(session.saved.ref_key)
