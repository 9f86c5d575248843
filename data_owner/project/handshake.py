"""Two owners' key agreement, through the linkage unit. A step that is already done is skipped or repeated."""

from data_owner.project.keys import Exchange, check_confirmation, confirmation, fingerprint
from data_owner.project.session import Session
from data_owner.project.state import Stage
from protocol.messages import Confirmation, Role
from protocol.schema import Schema


def introduce(session: Session) -> None:
    """Make this owner known: the joiner's token, and either owner's key share. Both were saved beforehand."""
    saved = session.saved
    if saved.has_reached(Stage.INTRODUCED):
        return
    if saved.role is Role.JOINER and saved.invitation:
        session.client.join(saved.invitation.join_token)
    if exchange := _exchange(session):
        session.client.put_key_share(exchange.share())
    session.enter(Stage.INTRODUCED, introduced=True)


def agree(session: Session) -> bytes | None:
    """The master key, if the other owner's key share has come. Agreeing on it erases what it was made from."""
    if (exchange := _exchange(session)) and (share := session.client.handshake().key_share):
        master = exchange.master(share)
        session.enter(Stage.AGREED, master=master.hex(), fingerprint=fingerprint(master, session.saved.project_id))
    return bytes.fromhex(session.saved.master) if session.saved.master else None


def confirm(session: Session, schema: Schema, master: bytes) -> Confirmation:
    """Post this owner's confirmation, and return the one that the other owner must post."""
    from data_owner.encoding import scheme_of  # loads the table library, which `invite` can do without

    saved = session.saved
    digest = scheme_of(schema).digest(schema, master)
    ours, theirs = (
        confirmation(master, saved.project_id, role, saved.agreement, digest)
        for role in (saved.role, saved.role.partner)
    )
    with session.confirming():
        session.client.put_confirmation(ours)
    return theirs


def verify(session: Session, expected: Confirmation) -> None:
    """Wait for the other owner's confirmation, and stop unless it shows the same key, terms and encoder."""
    received = session.wait_for("the other owner to start linking", lambda _: session.client.handshake().confirmation)
    check_confirmation(received, expected)


def _exchange(session: Session) -> Exchange | None:
    saved = session.saved
    if not (saved.invitation and saved.private_key):
        return None
    secret, private_key = bytes.fromhex(saved.invitation.secret), bytes.fromhex(saved.private_key)
    return Exchange(saved.project_id, saved.role, secret, private_key)
