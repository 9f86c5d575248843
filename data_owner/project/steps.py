"""The steps of `link`, from wherever it last stopped: encode, confirm, upload, seal, wait, download."""

import secrets
from datetime import UTC, datetime
from functools import partial

import polars as pl

from data_owner.encoding.files import EncodedFile
from data_owner.messages.errors import Note, ProjectEndedError, Reporter
from data_owner.output.tables import ResultFiles
from data_owner.project import handshake, holding_back, results
from data_owner.project.client import Status
from data_owner.project.session import Session
from data_owner.project.source import Source
from data_owner.project.state import Sent, Stage
from data_owner.project.submission import Submission
from protocol.errors import InputError, RefusedError
from protocol.messages import Outcome, ResultSum, State
from protocol.schema import Schema

_JOIN = "the other owner to join"


def send_records(session: Session, source: Source | None, out: ResultFiles | None) -> Sent:
    """Bring this owner's upload to its seal, and drop the keys that made it."""
    drop_held_back(session)
    digests = source.digests() if source else ("", "")
    if not session.saved.has_reached(Stage.SEALED):
        handshake.introduce(session)
        if not session.live_status().upload.sealed:
            if not source:
                raise InputError("Your records have not been sent yet.", code="no-file")
            _upload(session, source, digests, out)
        _note_seal(session)
    if not session.saved.sent:
        raise InputError(
            f"This project's upload was sealed from another copy of {session.home.folder}.", code="sealed-elsewhere"
        )
    if source and session.saved.sent.source_digest != digests[1]:
        raise InputError(
            f"This project's one upload is already sealed, and {source.path} is a different file, has changed, or is "
            "read with other options.",
            code="already-sealed",
            path=source.path,
        )
    return session.saved.sent


def drop_held_back(session: Session) -> None:
    """Give up an upload that the owner has held back or, if it was sealed before that, record it."""
    if not holding_back.is_held_back(session.home):
        return
    if (sent := session.saved.sent) and not session.saved.sealed:
        try:  # asked first, since the seal of a command that was stopped may still be on its way
            session.client.discard_chunks()
        except RefusedError:
            if not session.status().upload.sealed:
                raise
            _note_seal(session)
        else:
            for table in ("refs", "set-aside"):
                session.home.remove_table(table)
            session.update(sent=None)
        session.reporter.note(holding_back.outcome(sent.file_name, is_sealed=session.saved.sealed))
    holding_back.lift(session.home)


def receive_matches(session: Session) -> Outcome:
    """Have the matches in the home, and drop the IDs of the records that did not match."""
    outcome = session.saved.outcome
    if not outcome:
        outcome, sums = session.wait_for("both uploads to be sealed and matched", partial(_outcome, session))
        if not results.fetch_matches(session, sums):
            outcome = without_estimate(outcome)
        session.enter(Stage.DONE, outcome=outcome)
    session.home.remove_table("refs")
    return outcome


def without_estimate(outcome: Outcome) -> Outcome:
    """The outcome of a run with no links. Release 1 says that none of those is false, which reads as a success."""
    return outcome.model_copy(update={"false_link_share": None})


def _note_seal(session: Session) -> None:
    sent = session.saved.sent and session.saved.sent.model_copy(update={"sealed_at": datetime.now(UTC)})
    session.enter(Stage.SEALED, sealed=True, sent=sent)


def _upload(session: Session, source: Source, digests: tuple[str, str], out: ResultFiles | None) -> None:
    if session.schema:
        encoded = _encode_and_confirm(session, session.schema, source, out)
    else:
        encoded = _encode(session, source, b"", "Reading")
        _advise(session, encoded, out)
        session.wait_for(_JOIN, lambda status: status.state is State.UPLOADING)
    assert session.saved.ref_key  # dropped only at the seal
    submission = Submission(session, encoded, bytes.fromhex(session.saved.ref_key))
    submission.send(source, digests)
    source.refuse_if_changed(digests)
    holding_back.refuse_if_held_back(session.home)
    session.client.seal(submission.seal)


def _encode_and_confirm(session: Session, schema: Schema, source: Source, out: ResultFiles | None) -> EncodedFile:
    master = handshake.agree(session)
    is_early = master is None
    if master is None:
        # The other owner may be days away. A pass under a throw-away key finds the file's faults now.
        _advise(session, _encode(session, source, secrets.token_bytes(32), "Checking"), out)
        master = session.wait_for(_JOIN, lambda _: handshake.agree(session))
    fingerprint = f"Key fingerprint: {session.saved.fingerprint} (the other owner must see the same)"
    session.reporter.note(Note(fingerprint, code="fingerprint"))
    encoded = _encode(session, source, master, "Encoding")
    if not is_early:
        _advise(session, encoded, out)
    elif out:
        out.write_set_aside(encoded.set_aside, session.reporter.note)
    handshake.verify(session, handshake.confirm(session, schema, master))
    return encoded


def _encode(session: Session, source: Source, master: bytes, step: str) -> EncodedFile:
    return source.encode(session.schema, session.terms, master, partial(session.reporter.progress, step))


def _advise(session: Session, encoded: EncodedFile, out: ResultFiles | None) -> None:
    advise(session.reporter, encoded.notes, encoded.set_aside, out)


def advise(reporter: Reporter, notes: list[str], set_aside: pl.DataFrame, out: ResultFiles | None) -> None:
    """Pass on what was found in a file, and list its set-aside rows beside the result."""
    for note in notes:
        reporter.note(note)
    if out:
        out.write_set_aside(set_aside, reporter.note)
    if count := len(set_aside):
        where = out.set_aside.path if out else "the result's `set_aside_rows`"
        cause = f"Rows set aside, and not linked: {count:,}. Their numbers and reasons are in {where}."
        reporter.note(Note(cause, code="set-aside"))


def _outcome(session: Session, status: Status) -> tuple[Outcome, ResultSum | None] | None:
    if not status.upload.sealed:
        raise ProjectEndedError(
            "The linkage unit has lost your sealed upload, perhaps because it was restored from a backup.",
            code="upload-lost",
        )
    if status.state in (State.MATCHING, State.DONE):
        session.reporter.progress("Matching", 1 if status.state is State.DONE else status.progress)
    return (status.outcome, status.result) if status.state is State.DONE and status.outcome else None
