"""The key agreement, step by step through the linkage unit. A step that is already done is skipped or repeated."""

from data_owner import keys
from data_owner.errors import MismatchError
from data_owner.session import Session
from protocol.errors import Cause, RefusedError
from protocol.messages import Confirmation, Role
from protocol.schema import Schema


def introduce(session: Session) -> None:
    """Make this owner known: the joiner's token, and either owner's key share. Both were saved beforehand."""
    saved = session.saved
    if saved.introduced:
        return
    if saved.role is Role.JOINER and saved.invitation:
        session.client.join(saved.invitation.join_token)
    if exchange := _exchange(session):
        session.client.put_key_share(exchange.share())
    session.save(introduced=True)


def agree(session: Session) -> bytes | None:
    """The master key, if the other owner's key share has come. Agreeing on it erases what it was made from."""
    if (exchange := _exchange(session)) and (share := session.client.handshake().key_share):
        master = exchange.master(share)
        fingerprint = keys.fingerprint(master, session.saved.project_id)
        session.save(master=master.hex(), fingerprint=fingerprint, invitation=None, private_key=None)
    return bytes.fromhex(session.saved.master) if session.saved.master else None


def confirm(session: Session, schema: Schema, master: bytes) -> Confirmation:
    """Post this owner's confirmation, and return the one that the other owner must post."""
    from data_owner.prepare import encoder_digest  # loads the table library, which `invite` can do without

    saved = session.saved
    digest = encoder_digest(schema, master)
    ours, theirs = (
        keys.confirmation(master, saved.project_id, role, saved.agreement, digest)
        for role in (saved.role, saved.role.partner)
    )
    try:
        session.client.put_confirmation(ours)
    except RefusedError as refusal:
        if refusal.code != Cause.CONFLICT:
            raise
        raise MismatchError(
            "Your encoder or terms differ from those that you confirmed earlier in this project. "
            "Go back to the release of Pivotlink that you began with, or start a new project."
        ) from None
    return theirs


def verify(session: Session, expected: Confirmation) -> None:
    received = session.wait_for(
        "the other owner to run `data-owner link`", lambda _: session.client.handshake().confirmation
    )
    keys.check_confirmation(received, expected)


def _exchange(session: Session) -> keys.Exchange | None:
    saved = session.saved
    if not (saved.invitation and saved.private_key):
        return None
    secret, private_key = bytes.fromhex(saved.invitation.secret), bytes.fromhex(saved.private_key)
    return keys.Exchange(saved.project_id, saved.role, secret, private_key)
