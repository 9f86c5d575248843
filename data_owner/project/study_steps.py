"""The steps of `link` and `withdraw` in a study, from wherever the last command stopped."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import polars as pl

from data_owner.messages.errors import Caution, MismatchError, Note
from data_owner.output.tables import ResultFiles
from data_owner.project import person_keys, sending, withdrawals
from data_owner.project.client import StudyStatus
from data_owner.project.roster import FOR_EXPORTS, Holdings, among, marking, read_holdings, recording, variants_of
from data_owner.project.session import StudySession
from data_owner.project.source import Source
from data_owner.project.state import LinkedFile, Pending, SubmissionRecord
from data_owner.project.steps import advise
from data_owner.project.study_handshake import study_key
from data_owner.project.top_ups import TopUp, remembering
from data_owner.reading import ReadOptions
from protocol.errors import InputError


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


def send(session: StudySession, request: Request | None, out: ResultFiles | None) -> tuple[Holdings, bool]:
    """Bring the linkage unit in line with the file. Returns the tables, and whether a submission was sealed."""
    sending.drop_held_back(session)
    digests = request.source.digests() if request else None
    pending = session.saved.ledger.pending
    is_rerun = bool(request and digests and pending and request.repeats(pending, digests[1]))
    if pending and pending.file and request and not is_rerun and sending.abandon(session):
        name = pending.record.file_name or "a data frame"
        cause = f"An earlier command stopped while it sent {name}. None of that counts, unless you link it again."
        session.reporter.note(Caution(cause, code="submission-given-up"))
    has_sealed = _settle(session)
    holdings, ledger = read_holdings(session.home, session.saved.ledger.slot), session.saved.ledger

    if ledger.file and not session.terms.standing:
        if request and digests and digests[1] != ledger.file.digest:
            raise InputError(
                f"This project's one submission is already sealed, and {request.source.path} is a different file, has "
                "changed, or is read with other options.",
                code="already-sealed",
                path=request.source.path,
            )
        return holdings, has_sealed
    key = study_key(session, wait=False)
    is_in_step = _is_in_step(session)
    if not is_in_step and not (request and request.replace and session.terms.standing):
        raise _out_of_step(session)
    if not (request and digests):
        if not ledger.file:
            raise InputError("Your records have not been sent yet.", code="no-file")
        return holdings, has_sealed
    if is_rerun and is_in_step:
        return holdings, has_sealed
    return _send_file(session, request, digests, holdings, key, out, is_in_step=is_in_step)


def withdraw(session: StudySession, ids: withdrawals.IdList) -> tuple[withdrawals.Removal, list[int]]:
    """Erase the people on a list, here and at the linkage unit. Also returns the lines that name nobody."""
    sending.drop_held_back(session)
    if not (session.saved.ledger.file or session.saved.ledger.pending):
        raise InputError("You have sent nobody yet, so there is nobody to withdraw.", code="nobody-sent")
    _settle(session)
    if not _is_in_step(session):
        raise _out_of_step(session)
    holdings, ref_key = read_holdings(session.home, session.saved.ledger.slot), _ref_key(session)
    assert holdings.first
    named = withdrawals.find_people(ids, holdings.roster, holdings.absent, holdings.first, ref_key)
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
    removal = withdrawals.removing(named, holdings.roster, holdings.absent, ref_key)
    change = removal.change
    holdings = replace(holdings, roster=change.roster, absent=change.absent)
    person_keys.forget_absent(session, holdings.roster)  # first, so that no export has them after a crash
    if change.withdrawals.is_empty():
        sending.keep(session, holdings)
    else:
        record = _record(session, change.variants, change.withdrawals)
        sending.stage(session, holdings, change.variants, change.withdrawals, Pending(record=record))
        sending.finish(session)
    person_keys.wait_for_run(session, "the run that erases these people at the linkage unit")
    return removal, named.unknown


def _settle(session: StudySession) -> bool:
    """Finish what an interrupted command has left, and say whether that was a submission."""
    sending.tidy(session)
    if pending := session.saved.ledger.pending:
        what = "file" if pending.file else "withdrawal"
        session.reporter.note(f"Carrying on with the {what} that an earlier command began to send.")
        sending.finish(session)
    return bool(pending)


def _send_file(
    session: StudySession,
    request: Request,
    digests: tuple[str, str],
    holdings: Holdings,
    key: bytes | None,
    out: ResultFiles | None,
    *,
    is_in_step: bool,
) -> tuple[Holdings, bool]:
    terms, source, ref_key = session.terms, request.source, _ref_key(session)
    held = pl.Series("ref", dtype=pl.Binary)
    if not is_in_step:
        holdings, held = _catch_up(session, holdings)
    if request.readmit is not None:
        holdings = _readmit(session, holdings, request.readmit)
    top_up = TopUp(source, holdings, session.agreement, ref_key, replaces=request.replace)

    told: list[str] = []
    if key is None:  # The others may be days away. A pass under a throw-away key finds the file's faults now.
        encoded = top_up.encode(secrets.token_bytes(32), partial(session.reporter.progress, "Checking"))
        advise(session.reporter, told := (trial := top_up.revise(encoded)).notes, trial.set_aside, out)
        key = study_key(session) or b""
    if session.saved.fingerprint and not session.saved.sealed:
        fingerprint = f"Key fingerprint: {session.saved.fingerprint} (every owner must see the same)"
        session.reporter.note(Note(fingerprint, code="fingerprint"))
    encoded = top_up.encode(key, partial(session.reporter.progress, "Encoding"), session.saved.export_key)
    revision = top_up.revise(encoded)
    advise(session.reporter, [note for note in revision.notes if note not in told], revision.set_aside, out)
    source.refuse_if_changed(digests)
    _note_columns(session, top_up.options)

    roster, variants, withdrawals = revision.roster, revision.variants, revision.withdrawals
    # Whether a tag may be sent depends on everybody else in the file, so with match keys all are sent again.
    if not is_in_step or (terms.match_keys and not variants.is_empty()):
        variants, _ = variants_of(roster, terms.max_variants)
    if not is_in_step:
        withdrawals = held.to_frame().filter(~among("ref", variants["ref"]))["ref"]
    if not terms.standing:  # nothing will be revised, so the home keeps no encoding and no value of the file
        holdings = Holdings(roster.select(FOR_EXPORTS), revision.absent, revision.set_aside, top_up.options)
    else:
        first = remembering(holdings.first, top_up.options, encoded.precedent)
        holdings = Holdings(roster, revision.absent, revision.set_aside, first)
    withdrawn = withdrawals.filter(~withdrawals.is_in(revision.regrouped.implode()))
    record = _record(session, variants, withdrawn).model_copy(
        update={
            "rows": encoded.rows.height,
            "set_aside": revision.set_aside.height,
            "file_name": source.path.name if source.files else None,
            "file_sha256": digests[0] if source.files else None,
        }
    )
    file = LinkedFile(
        digest=digests[1],
        rows=record.rows,
        left_out=revision.left_out,
        people_sent=revision.variants["ref"].n_unique() if is_in_step else record.people_sent,
        people_withdrawn=record.people_withdrawn,
    )
    if variants.is_empty() and withdrawals.is_empty():
        session.reporter.note("The linkage unit has all of this already, so nothing is sent and no submission is used.")
        sending.keep(session, holdings, file=file)
        return holdings, False
    if record.people_sent and not session.status().submissions_left:
        raise InputError(
            f"You have sent records {terms.max_submissions:,} times, which is all that the terms allow.",
            code="no-submissions-left",
        )
    if record.people_sent > file.people_sent:
        cause = f"With match keys each person's tags depend on the others', so all {record.people_sent:,} are sent."
        session.reporter.note(Note(cause, code="all-sent-again"))
    sending.stage(session, holdings, variants, withdrawals, Pending(record=record, file=file, replaces=request.replace))
    sending.finish(session)
    return holdings, True


def _note_columns(session: StudySession, options: ReadOptions) -> None:
    """An export finds the IDs by these headers, and refuses to give the columns away."""
    linked = session.saved.linked_columns.adding(
        ids=[options.id_column],
        people=filter(None, [options.person_column]),
        fields=[header for headers in options.columns.values() for header in headers],
    )
    session.update(linked_columns=linked)


def _record(session: StudySession, variants: pl.DataFrame, withdrawn: pl.Series) -> SubmissionRecord:
    return SubmissionRecord(
        number=session.status().sealed + 1,
        sealed_at=datetime.now(UTC),
        rows=0,
        people_sent=variants["ref"].n_unique(),
        people_withdrawn=len(withdrawn),
        set_aside=0,
    )


def _readmit(session: StudySession, holdings: Holdings, ids: withdrawals.IdList) -> Holdings:
    if not holdings.first:
        raise InputError("You have withdrawn nobody, so there is nobody to let back in.", code="nobody-withdrawn")
    named = withdrawals.find_people(ids, holdings.roster, holdings.absent, holdings.first, _ref_key(session))
    people = holdings.absent.filter("withdrawn", among("ref", named.refs))["ref"].n_unique()
    for note in (*named.notes, f"Withdrawn people who are let back in: {people:,}."):
        session.reporter.note(note)
    return replace(holdings, absent=marking(holdings.absent, named.refs, withdrawn=False))


def _catch_up(session: StudySession, holdings: Holdings) -> tuple[Holdings, pl.Series]:
    """Ask whom the linkage unit holds. Whoever it has lost to a later copy of this home may have asked to leave."""
    if not (sealed := session.status().sealed):
        return holdings, pl.Series("ref", dtype=pl.Binary)
    held = person_keys.download(session, person_keys.wait_for_run(session, "the run"))[0]["ref"]
    if sealed < _sealed_here(session):
        return holdings, held
    gone = holdings.roster.filter(pl.col("ref").is_not_null(), ~among("ref", held))
    cause = (
        f"People whom the linkage unit no longer has, now kept out as withdrawn: {gone['ref'].n_unique():,}. "
        "This home cannot know of people who were both sent and withdrawn after it was copied."
    )
    session.reporter.note(Note(cause, code="caught-up"))
    barred = recording(holdings.absent, gone, _ref_key(session), withdrawn=True)
    return replace(holdings, roster=holdings.roster.filter(~among("id", gone["id"])), absent=barred), held


def _sealed_here(session: StudySession) -> int:
    return session.saved.submissions[-1].number if session.saved.submissions else 0


def refuse_old_copy(session: StudySession, status: StudyStatus) -> None:
    """Stop if another copy of the home has sealed a submission since, for that may have withdrawn people."""
    pending = session.saved.ledger.pending
    if status.sealed > (pending.record.number if pending else _sealed_here(session)):
        raise _out_of_step(session)


def _is_in_step(session: StudySession) -> bool:
    return session.saved.ledger.in_step and session.status().sealed == _sealed_here(session)


def _out_of_step(session: StudySession) -> MismatchError | InputError:
    folder, there, here = session.home.folder, session.status().sealed, _sealed_here(session)
    if not session.terms.standing:
        return InputError(
            f"This project's submission was sealed from another copy of {folder}.", code="sealed-elsewhere"
        )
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


def _ref_key(session: StudySession) -> bytes:
    assert session.saved.ref_key  # erased only by the seal of a study that does not stand
    return bytes.fromhex(session.saved.ref_key)
