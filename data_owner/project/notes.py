"""The note that goes with each submission of a standing study, from which another copy of the home catches up.

The linkage unit keeps it and cannot read it. It is a byte for the version, a nonce, and then under AES-256-GCM a line
of JSON and the changes of the register. The key comes from that of the refs, which only this owner has.
"""

import secrets
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import BaseModel

from data_owner.project.client import Status
from data_owner.project.keys import derive, frame
from data_owner.project.session import Session
from data_owner.project.state import SubmissionRecord
from protocol.errors import Cause, InputError, RefusedError

_VERSION = b"\x01"
_NONCE_BYTES = 12
_BLOCK_BYTES = 4096  # the JSON is padded, or the length would show how many rows one person has


class Heading(BaseModel):
    """The number of the lost run whose keys a submission has `claimed`, or 0, and its `record` for the receipt."""

    claimed: int = 0
    record: SubmissionRecord | None = None


class SubmissionNote(NamedTuple):
    """`register` is empty if that has not changed."""

    heading: Heading
    register: bytes


def encrypt(session: Session, number: int, note: SubmissionNote) -> bytes:
    """The note of the submission with this number."""
    heading, nonce = note.heading.model_dump_json().encode(), secrets.token_bytes(_NONCE_BYTES)
    padding = b" " * (-(len(heading) + 1 + len(note.register)) % _BLOCK_BYTES)
    content = b"".join((heading, padding, b"\n", note.register))
    return _VERSION + nonce + _cipher(session).encrypt(nonce, content, frame(_VERSION, str(number)))


def fetch(session: Session, status: Status, number: int) -> SubmissionNote | None:
    """The note of a sealed submission, unless it has none, as one of release 2 has not, or the note is damaged."""
    parts = status.notes[number - 1] if number <= len(status.notes) else 0
    try:
        encrypted = b"".join(session.client.note(number, part) for part in range(parts))
    except RefusedError as refusal:
        if refusal.code != Cause.DAMAGED:
            raise
        return None
    if encrypted[:1] > _VERSION:
        raise InputError("A later release has sent your records. Upgrade Pivotlink.", code="home-unreadable")
    nonce, ciphertext = encrypted[1 : 1 + _NONCE_BYTES], encrypted[1 + _NONCE_BYTES :]
    try:
        content = _cipher(session).decrypt(nonce, ciphertext, frame(_VERSION, str(number)))
    except (InvalidTag, ValueError):
        return None
    heading, _, register = content.partition(b"\n")
    return SubmissionNote(Heading.model_validate_json(heading), register)


def _cipher(session: Session) -> AESGCM:
    return AESGCM(derive(session.ref_key, session.saved.project_id, "notes"))
