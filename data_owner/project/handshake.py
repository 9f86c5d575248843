"""The key agreement: a star, with the inviter in the middle. Every step can be repeated.

The inviter and each partner exchange key shares, which gives them a pairwise key, and then confirmations, which show
that they have the same key, terms and encoder. For pairs, the pairwise key is the master key. In a study the inviter
draws the master key, and wraps it for each partner under their pairwise key.

Each secret is in the home before anything that depends on it is sent, and is erased once the master key has passed.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC

from data_owner.encoding import encoding_of
from data_owner.messages.errors import MismatchError
from data_owner.project import keys
from data_owner.project.client import Status, client_for
from data_owner.project.invitation import Agreement, Invitation
from data_owner.project.network import Address
from data_owner.project.session import Session
from data_owner.project.state import Saved, Seat, Stage
from data_owner.project.transport import Transport
from protocol.errors import Cause, RefusedError
from protocol.messages import Confirmation, Role, State
from protocol.terms import Delivery

_INVITER = 0  # its position


def as_inviter(transport: Transport, address: Address, api_key: str, agreement: Agreement) -> Saved:
    """Create the project on the linkage unit, and draw the inviter's secrets and an invitation for each partner."""
    terms, text, is_study = agreement.terms, agreement.model_dump_json(), agreement.terms.result is Delivery.KEYS
    founded = client_for(terms).create(transport, api_key, terms)
    seats = {
        name: Seat(
            invitation=Invitation(
                server=address.url,
                project_id=founded.project_id,
                join_token=founded.join_tokens[name],
                secret=_secret(),
                agreement=text,
                party=name if is_study else None,
            ),
            private_key=_private_key(agreement),
        )
        for name in terms.names[1:]
    }
    saved = Saved(
        role=Role.INVITER,
        party=terms.names[_INVITER],
        address=address,
        project_id=founded.project_id,
        token=founded.token,
        agreement=text,
        seats=seats,
        ref_key=_secret(),
        invitation_expires_at=founded.invitation_expires_at.astimezone(UTC),
    )
    if is_study and agreement.record_schema:
        return saved.model_copy(update=_with_study_key(saved, secrets.token_bytes(32)))
    return saved


def as_joiner(address: Address, invitation: Invitation) -> Saved:
    """The state of an owner who is about to accept this invitation."""
    return Saved(
        role=Role.JOINER,
        party=invitation.invitee,
        address=address,
        project_id=invitation.project_id,
        token=secrets.token_urlsafe(32),
        agreement=invitation.agreement,
        invitation=invitation,
        private_key=_private_key(Agreement.model_validate_json(invitation.agreement)),
        ref_key=_secret(),
    )


def introduce(session: Session) -> None:
    """Make this party known: a partner's token, and each of its key shares. The caller holds the lock, as below."""
    if session.saved.has_reached(Stage.INTRODUCED):
        return
    if session.saved.invitation:
        session.check_seat(session.client.join(session.saved.invitation.join_token))
    for position, exchange in _exchanges(session).items():
        session.client.put_mail(position, exchange.share())
    session.enter(Stage.INTRODUCED, introduced=True)


def advance(session: Session, status: Status, *, is_ready: bool = True) -> bool:
    """Take every step that needs no waiting, and say whether this party's share of the agreement is done.

    An owner of pairs who `is_ready` for the other's upload confirms the key. One who is not only derives it.
    """
    if session.schema and not session.saved.has_reached(Stage.AGREED) and status.state is not State.FAILED:
        if session.gives_pairs:
            _agree_as_a_pair(session, is_ready)
        elif session.saved.role is Role.INVITER:
            _hand_out_key(session, status)
        else:
            _collect_key(session)
    return not session.schema or session.saved.has_reached(Stage.AGREED)


def key_so_far(session: Session) -> bytes | None:
    """The master key, if this owner has it without waiting. External filters have an empty one."""
    introduce(session)
    status = session.status()
    # A failed run does not end a standing study: its parties can still correct and withdraw.
    if status.state is State.FAILED and not (session.terms.standing and status.sealed):
        status = session.live_status()
    advance(session, status, is_ready=False)
    return bytes.fromhex(session.saved.master or "") if session.saved.master or not session.schema else None


def wait_for_key(session: Session) -> bytes:
    """The master key, once this owner has it."""

    def has_key(status: Status) -> bool:
        advance(session, status, is_ready=False)
        return bool(session.saved.master)

    session.wait_for(_awaited(session, session.status()), has_key)
    return bytes.fromhex(session.saved.master or "")


def wait_until_open(session: Session) -> None:
    """Do what is left of the agreement, and return once the project takes records under the confirmed encoder."""

    def is_open(status: Status) -> bool:
        had_agreed = session.saved.has_reached(Stage.AGREED) or not session.schema
        if not advance(session, status):
            return False
        if not had_agreed:  # this owner's last message may be what opens the project
            status = session.live_status()
        return status.state not in (State.INVITED, State.AGREEING)

    if not is_open(status := session.status()):
        session.wait_for(_awaited(session, status), is_open)
    master = session.saved.master
    if master and _encoder_digest(session, bytes.fromhex(master)).hex() != session.saved.encoder:
        raise MismatchError(
            "Your encoder differs from the one that the parties confirmed, so your records would not match theirs. "
            "Nothing was sent. Go back to the release of Pivotlink that you began with.",
            code="confirmation-changed",
        )


def _awaited(session: Session, status: Status) -> str:
    absent = [name for name in status.waiting_for if name != session.name] if status.state is State.INVITED else []
    if session.gives_pairs:
        return "the other owner to start linking" if session.saved.master else "the other owner to join"
    steps = [f"{', '.join(absent)} to join"] if absent else []
    if session.schema and session.saved.role is Role.JOINER:
        steps.append(f"{session.terms.names[_INVITER]} to hand out the key, by linking or by asking for the status")
    return ", and for ".join(steps) or "the other parties to agree on the key"


def _agree_as_a_pair(session: Session, is_ready: bool) -> None:
    other, project_id = int(session.saved.role is Role.INVITER), session.saved.project_id
    if not session.saved.master and (share := session.client.mailbox(other).key_share):
        master = _exchanges(session)[other].master(share)
        fingerprint = keys.fingerprint(master, project_id)
        session.update(master=master.hex(), fingerprint=fingerprint, invitation=None, private_key=None, seats={})
    if not (session.saved.master and is_ready):
        return
    master = bytes.fromhex(session.saved.master)
    if not session.has_confirmed:
        _confirm(session, other, _confirmations(session, master, project_id)[0])
    if received := session.client.mailbox(other).confirmation:
        keys.check_confirmation(received, _confirmations(session, master, project_id)[1])
        session.enter(Stage.AGREED, encoder=_encoder_digest(session, master).hex())


def _hand_out_key(session: Session, status: Status) -> None:
    """The inviter's side. A partner gets the key only after it has shown the same pairwise key, terms and encoder."""
    master = bytes.fromhex(session.saved.master or "")
    for position, exchange in _exchanges(session).items():
        name = session.terms.names[position]
        if name not in status.departed:
            if not (mail := session.client.mailbox(position)).key_share:
                continue
            with _naming(name):
                pairwise_key = exchange.master(mail.key_share)
                if not mail.confirmation:
                    continue
                ours, theirs = _confirmations(session, pairwise_key, exchange.project_id)
                _confirm(session, position, ours)  # before the check, so that the partner learns of a mismatch too
                keys.check_confirmation(mail.confirmation, theirs)
            session.client.put_mail(position, keys.wrap(master, pairwise_key, exchange.project_id))
        session.update(seats={other: kept for other, kept in session.saved.seats.items() if other != name})
    if not session.saved.seats:
        session.enter(Stage.AGREED, encoder=_encoder_digest(session, master).hex())


def _collect_key(session: Session) -> None:
    """A partner's side."""
    exchange, mail = _exchanges(session)[_INVITER], session.client.mailbox(_INVITER)
    if not mail.key_share or (session.has_confirmed and not mail.confirmation):
        return
    with _naming(session.terms.names[_INVITER]):
        pairwise_key = exchange.master(mail.key_share)
        ours, theirs = _confirmations(session, pairwise_key, exchange.project_id)
        if not mail.confirmation:  # the inviter's is an answer to ours
            _confirm(session, _INVITER, ours)
            return
        keys.check_confirmation(mail.confirmation, theirs)
    if mail.wrapped_key:
        master = keys.unwrap(mail.wrapped_key, pairwise_key, exchange.project_id)
        learnt = _with_study_key(session.saved, master)
        session.enter(Stage.AGREED, encoder=_encoder_digest(session, master).hex(), **learnt)


def _exchanges(session: Session) -> dict[int, keys.Exchange]:
    """This party's half of each exchange that is still open, by the other party's position."""
    saved, names = session.saved, session.terms.names
    seats = {names.index(name): seat for name, seat in saved.seats.items()}
    if saved.invitation:
        seats[_INVITER] = Seat(invitation=saved.invitation, private_key=saved.private_key)
    exchanges = {}
    for position, seat in seats.items():
        if seat.private_key:
            name, secret = seat.invitation.party, bytes.fromhex(seat.invitation.secret)
            bound = keys.exchange_id(saved.project_id, names.index(name), name, saved.agreement) if name else None
            exchanges[position] = keys.Exchange(
                bound or saved.project_id, saved.role, secret, bytes.fromhex(seat.private_key)
            )
    return exchanges


def _confirmations(session: Session, pairwise_key: bytes, exchange: str) -> tuple[Confirmation, Confirmation]:
    """This party's, and the one that the other must post."""
    saved, digest = session.saved, _encoder_digest(session, pairwise_key)
    ours, theirs = (
        keys.confirmation(pairwise_key, exchange, role, saved.agreement, digest)
        for role in (saved.role, saved.role.partner)
    )
    return ours, theirs


def _confirm(session: Session, position: int, confirmation: Confirmation) -> None:
    try:
        session.client.put_mail(position, confirmation)
    except RefusedError as refusal:
        if refusal.code != Cause.CONFLICT:
            raise
        raise MismatchError(
            "Your encoder or terms differ from those that you confirmed earlier in this project. "
            "Go back to the release of Pivotlink that you began with, or start a new project.",
            code="confirmation-changed",
        ) from None
    session.has_confirmed = True


def _encoder_digest(session: Session, key: bytes) -> bytes:
    assert session.schema  # external filters have no key agreement
    return encoding_of(session.schema, session.terms).digest(key)


def _with_study_key(saved: Saved, master: bytes) -> dict[str, str]:
    """The fields of `Saved` that a party of a study has as soon as it has the master key."""
    return {
        "master": master.hex(),
        "fingerprint": keys.study_fingerprint(master, saved.project_id, saved.agreed.terms.names, saved.agreement),
        "export_key": keys.export_key(master, saved.project_id).hex(),
    }


@contextmanager
def _naming(party: str) -> Iterator[None]:
    try:
        yield
    except MismatchError as error:
        error.args = (f"The key agreement with {party} failed. {error.args[0]}",)
        error.facts["party"] = party
        raise


def _private_key(agreement: Agreement) -> str | None:
    """Owners of external filters have no key to agree on."""
    return _secret() if agreement.record_schema else None


def _secret() -> str:
    return secrets.token_hex(32)
