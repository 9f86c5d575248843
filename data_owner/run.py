"""One run of `link`, from wherever the last one stopped: encode, confirm, upload, seal, wait, download."""

import secrets
from pathlib import Path

from data_owner import handshake, results
from data_owner.errors import ProjectEndedError
from data_owner.home import Sent
from data_owner.prepare import EncodedFile
from data_owner.screening import count_repeated
from data_owner.session import Session
from data_owner.source import Source
from data_owner.upload import Upload
from protocol.errors import InputError
from protocol.messages import Outcome, State, Status
from protocol.schema import Schema

_JOIN = "the other owner to join"


def send_records(session: Session, source: Source | None, out: Path) -> Sent:
    """Bring this owner's upload to its seal, and drop the keys that made it."""
    digest = source.digest() if source else ""
    if not session.saved.sealed:
        handshake.introduce(session)
        if not session.live_status().upload.sealed:
            if not source:
                raise InputError("Your records have not been sent yet. Give `data-owner link` the file to link.")
            _upload(session, source, digest, out)
        session.save(sealed=True, invitation=None, private_key=None, master=None, ref_key=None)
    if not session.saved.sent:
        raise InputError(
            f"This project's upload was sealed from another copy of {session.home.folder}. Use that copy as --home."
        )
    if source and session.saved.sent.source_digest != digest:
        raise InputError(
            f"This project's one upload is already sealed, and {source.path} is a different file, has changed, or is "
            "read with other options. For the result of what was sent, run `data-owner link` without a file. "
            "To link this file, start a new project."
        )
    return session.saved.sent


def receive_matches(session: Session) -> Outcome:
    """Have the matches in the home, and drop the IDs of the records that did not match."""
    outcome = session.saved.outcome
    if not outcome:
        outcome = session.wait_for("both uploads to be sealed and matched", lambda status: _outcome(session, status))
        results.fetch_matches(session)
        session.save(outcome=outcome)
    session.home.refs.unlink(missing_ok=True)
    return outcome


def _upload(session: Session, source: Source, digest: str, out: Path) -> None:
    if session.schema:
        encoded = _encode_and_confirm(session, session.schema, source, out)
    else:
        encoded = source.encode(session, b"", "Reading")
        _advise(session, encoded, out)
        session.wait_for(_JOIN, lambda status: status.state is not State.INVITED)
    assert session.saved.ref_key  # dropped only at the seal
    upload = Upload(encoded, bytes.fromhex(session.saved.ref_key), session.terms)
    upload.send(session, digest)
    if source.digest() != digest:
        raise InputError(
            f"{source.path} changed while it was being read and sent, so the upload was not sealed. "
            "When the file is final, run the same command again."
        )
    session.client.seal(upload.seal)


def _encode_and_confirm(session: Session, schema: Schema, source: Source, out: Path) -> EncodedFile:
    master = handshake.agree(session)
    is_early = master is None
    if master is None:
        # The other owner may be days away. A pass under a throw-away key finds the file's faults now.
        _advise(session, source.encode(session, secrets.token_bytes(32), "Checking"), out)
        master = session.wait_for(_JOIN, lambda _: handshake.agree(session))
    session.reporter.note(f"Key fingerprint: {session.saved.fingerprint} (the other owner must see the same)")
    encoded = source.encode(session, master, "Encoding")
    if is_early:
        results.write_set_aside(encoded.set_aside, results.set_aside_path(out))
    else:
        _advise(session, encoded, out)
    handshake.verify(session, handshake.confirm(session, schema, master))
    return encoded


def _advise(session: Session, encoded: EncodedFile, out: Path) -> None:
    for note in encoded.notes:
        session.reporter.note(note)
    if count := count_repeated(encoded.filters):
        session.reporter.note(
            f"Records that are equal to another in every field: {count:,}. Linking cannot tell them apart. If they are "
            "placeholders for unknown people, they will be linked wrongly: `data-owner check` shows frequent values."
        )
    listing = results.set_aside_path(out)
    results.write_set_aside(encoded.set_aside, listing)
    if count := len(encoded.set_aside):
        session.reporter.note(f"Rows set aside, and not linked: {count:,}. Their numbers and reasons are in {listing}.")


def _outcome(session: Session, status: Status) -> Outcome | None:
    if not status.upload.sealed:
        raise ProjectEndedError(
            "The linkage unit has lost your sealed upload, perhaps because it was restored from a backup. "
            "Delete the project with `data-owner delete`, and start a new one."
        )
    if status.state in (State.MATCHING, State.DONE):
        session.reporter.progress("Matching", 1 if status.state is State.DONE else status.progress)
    return status.outcome if status.state is State.DONE else None
