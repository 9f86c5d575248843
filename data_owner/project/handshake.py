"""The key agreement: a star, with the inviter in the middle. Every step can be repeated.

The inviter and each partner exchange key shares, which gives them a pairwise key, and then confirmations, which show
that they have the same key, terms and encoder. For pairs, the pairwise key is the master key. In a study the inviter
draws the master key, and wraps it for each partner under their pairwise key. The proposer of an amendment plays the
inviter's part for each new seat, once every other owner has accepted.

Each secret is in the home before anything that depends on it is sent, and is erased once the master key has passed.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from data_owner.encoding import encoding_of
from data_owner.messages.errors import Caution, MismatchError
from data_owner.project import amendments, keys
from data_owner.project.client import Status, client_for
from data_owner.project.invitation import Agreement, Invitation
from data_owner.project.network import Address
from data_owner.project.session import Session
from data_owner.project.state import KeptAmendment, OwnProposal, Saved, Seat, Stage
from data_owner.project.transport import Transport
from protocol.amendments import Amendment, digest_of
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
                expires_at=founded.invitation_expires_at.astimezone(UTC),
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
        amendments=tuple(KeptAmendment(text=text) for text in invitation.amendments[:-1]),
        admission=invitation.amendments[-1] if invitation.amendments else None,
        invitation=invitation,
        private_key=_private_key(Agreement.model_validate_json(invitation.agreement)),
        ref_key=_secret(),
    )


def new_seats(session: Session, amendment: str) -> dict[str, Seat]:
    """Draw the secrets and an invitation for each seat that this owner's proposal adds or reinvites."""
    saved = session.saved
    return {
        name: Seat(
            invitation=Invitation(
                server=saved.address.url,
                project_id=saved.project_id,
                join_token=secrets.token_urlsafe(32),
                secret=_secret(),
                agreement=saved.agreement,
                party=name,
                amendments=(*(kept.text for kept in saved.amendments), amendment),
            ),
            private_key=_private_key(session.agreement),
        )
        for name in Amendment.read(amendment).invited
    }


def introduce(session: Session) -> None:
    """Make this party known: a partner's token, and each of its key shares. The caller holds the lock, as below."""
    if session.saved.has_reached(Stage.INTRODUCED):
        return
    if session.saved.invitation:
        session.check_seat(session.client.join(session.saved.invitation.join_token))
    offer_shares(session)
    session.enter(Stage.INTRODUCED, introduced=True)


def offer_shares(session: Session) -> None:
    """Post this party's key share in each exchange that is open."""
    for position, exchange in _exchanges(session).items():
        session.client.put_mail(position, exchange.share())


def advance(session: Session, status: Status, *, is_ready: bool = True, lets_in: bool = True) -> bool:
    """Take every step that needs no waiting, and say whether this party's share of the agreement is done.

    An owner of pairs who `is_ready` for the other's upload confirms the key. One who is not only derives it.
    One who `lets_in` also hands the key on to the newcomers of its amendment.
    """
    has_ended = status.state is State.FAILED and not session.saved.admission
    if session.schema and not (session.saved.has_reached(Stage.AGREED) or has_ended):
        if session.gives_pairs:
            _agree_as_a_pair(session, is_ready)
        elif session.saved.role is Role.INVITER:
            _hand_out_key(session, status)
        else:
            _collect_key(session)
    if lets_in:
        hand_on(session, status)
    return not session.schema or session.saved.has_reached(Stage.AGREED)


def hand_on(session: Session, status: Status) -> None:
    """Take this owner's proposal further, if it has one. A fault in that keeps nobody from linking or withdrawing."""
    if not (own := session.saved.proposal):
        return
    if not (status.proposal and status.proposal.text == own.text):
        number = Amendment.read(own.text).number
        if status.proposed < number <= session.saved.last_proposal:
            cause = "The linkage unit has lost the amendment that you proposed, as after a restore."
            session.reporter.note(Caution(cause, code="amendment-lost"))
        if number <= max(status.proposed, session.saved.last_proposal):  # or it is still to be sent
            session.update(proposal=None)
        return
    try:
        found = amendments.open_proposal(session.saved, status)
        if found and not (found.to_join or found.to_accept):
            _key_new_seats(session, own)
    except (MismatchError, RefusedError) as error:
        session.reporter.note(Caution(f"The secret was not handed on. {error.args[0]}", code="key-not-handed-on"))


def _key_new_seats(session: Session, own: OwnProposal) -> None:
    exchanges, names = _exchanges(session), session.saved.membership.amended(own.text).terms.names
    shown = {at: _confirmed_key(session, at, names[at], exchange) for at, exchange in exchanges.items()}
    # All or none, so that no key lies at the linkage unit under a proposal that may yet be superseded.
    pairwise_keys = {position: key for position, key in shown.items() if key}
    if pairwise_keys and len(pairwise_keys) == len(shown):
        for position, key in pairwise_keys.items():
            _leave_key(session, position, key, exchanges[position])
        # It counts as lost until the status shows it in effect, so that the linkage unit cannot deny it unnoticed.
        kept = KeptAmendment(text=own.text, noted_at=datetime.now(UTC))
        session.update(proposal=None, lost_amendments=(*session.saved.lost_amendments, kept))
        session.status()
        session.reporter.note(f"You have handed the owners' secret to {', '.join(own.seats)}.")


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
        return session.saved.is_seated and status.state not in (State.INVITED, State.AGREEING)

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
    steps = []
    if not session.saved.is_seated and (found := amendments.open_proposal(session.saved, status)):
        absent = list(found.to_join)
        steps += [f"{', '.join(found.to_accept)} to accept the amendment"] if found.to_accept else []
    steps += [f"{', '.join(absent)} to join"] if absent else []
    if session.schema and (own := session.saved.invitation):
        steps.append(f"{own.sender} to hand out the owners' secret, by linking or by asking for the status")
    return ", and for ".join(steps) or "the other parties to agree on their secret"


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
        _confirm(session, other, _confirmations(session, master, project_id, session.saved.role)[0])
    if received := session.client.mailbox(other).confirmation:
        keys.check_confirmation(received, _confirmations(session, master, project_id, session.saved.role)[1])
        session.enter(Stage.AGREED, encoder=_encoder_digest(session, master).hex())


def _hand_out_key(session: Session, status: Status) -> None:
    """The inviter's side. A partner gets the key only after it has shown the same pairwise key, terms and encoder."""
    master = bytes.fromhex(session.saved.master or "")
    for position, exchange in _exchanges(session).items():
        name = session.terms.names[position]
        if name not in status.departed:
            if not (pairwise_key := _confirmed_key(session, position, name, exchange)):
                continue
            _leave_key(session, position, pairwise_key, exchange)
        session.update(seats={other: kept for other, kept in session.saved.seats.items() if other != name})
    if not session.saved.seats:
        session.enter(Stage.AGREED, encoder=_encoder_digest(session, master).hex())


def _confirmed_key(session: Session, position: int, name: str, exchange: keys.Exchange) -> bytes | None:
    """The pairwise key with a partner, once that partner has confirmed it."""
    if not (mail := session.client.mailbox(position)).key_share:
        return None
    with _naming(name):
        pairwise_key = exchange.master(mail.key_share)
        if not mail.confirmation:
            return None
        ours, theirs = _confirmations(session, pairwise_key, exchange.project_id, exchange.role)
        _confirm(session, position, ours)  # before the check, so that the partner learns of a mismatch too
        keys.check_confirmation(mail.confirmation, theirs)
    return pairwise_key


def _leave_key(session: Session, position: int, pairwise_key: bytes, exchange: keys.Exchange) -> None:
    master = bytes.fromhex(session.saved.master or "")
    session.client.put_mail(position, keys.wrap(master, pairwise_key, exchange.project_id))


def _collect_key(session: Session) -> None:
    """A partner's side."""
    ((sender, exchange),) = _exchanges(session).items()
    mail = session.client.mailbox(sender)
    if not mail.key_share or (session.has_confirmed and not mail.confirmation):
        return
    with _naming(session.terms.names[sender]):
        pairwise_key = exchange.master(mail.key_share)
        ours, theirs = _confirmations(session, pairwise_key, exchange.project_id, exchange.role)
        if not mail.confirmation:  # the inviter's is an answer to ours
            _confirm(session, sender, ours)
            return
        keys.check_confirmation(mail.confirmation, theirs)
    if mail.wrapped_key:
        master = keys.unwrap(mail.wrapped_key, pairwise_key, exchange.project_id)
        learnt = _with_study_key(session.saved, master)
        session.enter(Stage.AGREED, encoder=_encoder_digest(session, master).hex(), **learnt)


def _exchanges(session: Session) -> dict[int, keys.Exchange]:
    """This party's half of each exchange that is still open, by the other party's position."""
    saved = session.saved
    offered = saved.proposal.seats if saved.proposal else saved.seats
    halves = [(name, Role.INVITER, seat) for name, seat in offered.items()]
    if own := saved.invitation:
        halves.append((own.sender, Role.JOINER, Seat(invitation=own, private_key=saved.private_key)))
    exchanges = {}
    for other, role, seat in halves:
        if seat.private_key:
            invitation, bound = seat.invitation, saved.project_id
            names, secret = invitation.offered.terms.names, bytes.fromhex(invitation.secret)
            if name := invitation.party:
                amendment = map(digest_of, invitation.amendments[-1:])
                bound = keys.exchange_id(bound, names.index(name), name, saved.agreement, *amendment)
            exchanges[names.index(other)] = keys.Exchange(bound, role, secret, bytes.fromhex(seat.private_key))
    return exchanges


def _confirmations(
    session: Session, pairwise_key: bytes, exchange: str, own: Role
) -> tuple[Confirmation, Confirmation]:
    """This party's, and the one that the other must post."""
    saved, digest = session.saved, _encoder_digest(session, pairwise_key)
    ours, theirs = (
        keys.confirmation(pairwise_key, exchange, role, saved.agreement, digest) for role in (own, own.partner)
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
    """Always under the first terms, since with match keys it depends on the number of owners."""
    assert session.schema  # external filters have no key agreement
    return encoding_of(session.schema, session.saved.first_agreed.terms).digest(key)


def _with_study_key(saved: Saved, master: bytes) -> dict[str, str]:
    """The fields of `Saved` that a party of a study has as soon as it has the master key."""
    names = saved.first_agreed.terms.names
    return {
        "master": master.hex(),
        "fingerprint": keys.study_fingerprint(master, saved.project_id, names, saved.agreement),
        "export_key": keys.export_key(master, saved.project_id).hex(),
    }


@contextmanager
def _naming(party: str) -> Iterator[None]:
    try:
        yield
    except MismatchError as error:
        error.args = (f"Agreeing on a secret with {party} failed. {error.args[0]}",)
        error.facts["party"] = party
        raise


def _private_key(agreement: Agreement) -> str | None:
    """Owners of external filters have no key to agree on."""
    return _secret() if agreement.record_schema else None


def _secret() -> str:
    return secrets.token_hex(32)
