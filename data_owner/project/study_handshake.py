"""A study's key agreement: a star, with the inviter in the middle. Every step can be repeated.

Each secret is in the home before anything that depends on it is sent, and is erased once the study's key has passed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from data_owner.messages.errors import MismatchError
from data_owner.project import keys
from data_owner.project.client import StudyStatus
from data_owner.project.invitation import Invitation
from data_owner.project.keys import Exchange, check_confirmation, confirmation
from data_owner.project.session import StudySession
from data_owner.project.state import Stage
from protocol.messages import Confirmation, KeyShare, Role
from protocol.studies import StudyState

_INVITER = 0  # its position


class _Confirmed(NamedTuple):
    pairwise_key: bytes
    ours: Confirmation
    theirs: Confirmation


def introduce(session: StudySession) -> None:
    """Make this party known: a partner's token and key share, or the inviter's key share for each partner."""
    saved = session.saved
    if saved.has_reached(Stage.INTRODUCED):
        return
    if saved.invitation:
        session.check_seat(session.client.join(saved.invitation.join_token).party)
        if saved.private_key:
            session.client.put_mail(_INVITER, _exchange(session, saved.invitation, saved.private_key).share())
    for name, seat in saved.seats.items():
        if seat.private_key:
            share = _exchange(session, seat.invitation, seat.private_key).share()
            session.client.put_mail(session.terms.names.index(name), share)
    session.enter(Stage.INTRODUCED, introduced=True)


def advance(session: StudySession, status: StudyStatus) -> bool:
    """Take every step that needs no waiting, and say whether this party's share of the agreement is done."""
    if session.schema and not session.saved.has_reached(Stage.AGREED) and status.state is not StudyState.FAILED:
        if session.saved.role is Role.INVITER:
            _hand_out_key(session, status)
        else:
            _collect_key(session)
    return not session.schema or session.saved.has_reached(Stage.AGREED)


def study_key(session: StudySession, wait: bool = True) -> bytes | None:
    """Do what is left of the agreement, and return the study's key. The caller holds the home's lock.

    With `wait`, it returns once the study takes records. Without, it gives None until then. A study with external
    filters has no key, nor has one that does not stand after its seal: for those the key is empty.
    """
    introduce(session)

    def is_open(status: StudyStatus) -> bool:
        had_agreed = session.saved.has_reached(Stage.AGREED)
        if not advance(session, status):
            return False
        if not had_agreed:  # the inviter's last wrapped key is what opens the study
            status = session.live_status()
        return status.state not in (StudyState.INVITED, StudyState.AGREEING)

    status = session.status()
    # A failed run does not end a standing study: its parties can still correct and withdraw.
    if status.state is StudyState.FAILED and not (session.terms.standing and status.sealed):
        status = session.live_status()
    if not is_open(status):
        if not wait:
            return None
        session.wait_for(_awaited(session, status), is_open)
    if not session.saved.master:
        return b""
    key = bytes.fromhex(session.saved.master)
    if _encoder_digest(session, key).hex() != session.saved.encoder:
        raise MismatchError(
            "Your encoder differs from the one that the parties confirmed, so your records would not match theirs. "
            "Nothing was sent. Go back to the release of Pivotlink that you began with.",
            code="confirmation-changed",
        )
    return key


def held_with(study_key: bytes, project_id: str, names: tuple[str, ...], agreement: str) -> dict[str, str]:
    """The fields of `Saved` that a party has as soon as it has the study's key."""
    return {
        "master": study_key.hex(),
        "fingerprint": keys.study_fingerprint(study_key, project_id, names, agreement),
        "export_key": keys.export_key(study_key, project_id).hex(),
    }


def _awaited(session: StudySession, status: StudyStatus) -> str:
    absent = [name for name in status.waiting_for if name != session.name] if status.state is StudyState.INVITED else []
    steps = [f"{', '.join(absent)} to join"] if absent else []
    if session.schema and session.saved.role is Role.JOINER:
        steps.append(f"{session.terms.names[_INVITER]} to hand out the key, by linking or by asking for the status")
    return ", and for ".join(steps) or "the other parties to agree on the key"


def _hand_out_key(session: StudySession, status: StudyStatus) -> None:
    """The inviter's side. A partner gets the key only after it has shown the same pairwise key, terms and encoder."""
    assert session.saved.master  # drawn with the invitations
    key = bytes.fromhex(session.saved.master)
    for name, seat in session.saved.seats.items():
        position = session.terms.names.index(name)
        if name not in status.departed:
            mail = session.client.mailbox(position)
            if not (mail.key_share and seat.private_key):
                continue
            exchange = _exchange(session, seat.invitation, seat.private_key)
            with _naming(name):
                confirmed = _confirmations(session, exchange, mail.key_share)
                if not mail.confirmation:
                    continue
                with session.confirming():  # before the check, so that the partner learns of a mismatch too
                    session.client.put_mail(position, confirmed.ours)
                check_confirmation(mail.confirmation, confirmed.theirs)
            session.client.put_mail(position, keys.wrap(key, confirmed.pairwise_key, exchange.project_id))
        session.update(seats={other: kept for other, kept in session.saved.seats.items() if other != name})
    if not session.saved.seats:
        session.enter(Stage.AGREED, encoder=_encoder_digest(session, key).hex())


def _collect_key(session: StudySession) -> None:
    """A partner's side."""
    saved, mail = session.saved, session.client.mailbox(_INVITER)
    assert saved.invitation  # erased only with the agreement
    assert saved.private_key
    if not mail.key_share or (session.has_confirmed and not mail.confirmation):
        return
    exchange = _exchange(session, saved.invitation, saved.private_key)
    with _naming(session.terms.names[_INVITER]):
        confirmed = _confirmations(session, exchange, mail.key_share)
        if not mail.confirmation:  # the inviter's is an answer to ours
            with session.confirming():
                session.client.put_mail(_INVITER, confirmed.ours)
            session.has_confirmed = True
            return
        check_confirmation(mail.confirmation, confirmed.theirs)
    if mail.wrapped_key:
        key = keys.unwrap(mail.wrapped_key, confirmed.pairwise_key, exchange.project_id)
        held = held_with(key, saved.project_id, session.terms.names, saved.agreement)
        session.enter(Stage.AGREED, encoder=_encoder_digest(session, key).hex(), **held)


def _confirmations(session: StudySession, exchange: Exchange, share: KeyShare) -> _Confirmed:
    pairwise_key = exchange.master(share)
    digest = _encoder_digest(session, pairwise_key)
    ours, theirs = (
        confirmation(pairwise_key, exchange.project_id, role, session.saved.agreement, digest)
        for role in (exchange.role, exchange.role.partner)
    )
    return _Confirmed(pairwise_key, ours, theirs)


def _exchange(session: StudySession, invitation: Invitation, private_key: str) -> Exchange:
    saved, name = session.saved, invitation.party
    assert name  # an invitation to a study names its party
    bound = keys.exchange_id(saved.project_id, session.terms.names.index(name), name, saved.agreement)
    return Exchange(bound, saved.role, bytes.fromhex(invitation.secret), bytes.fromhex(private_key))


def _encoder_digest(session: StudySession, key: bytes) -> bytes:
    from data_owner.encoding import scheme_of  # loads the table library, which `invite` can do without

    assert session.schema  # external filters have no key agreement
    return scheme_of(session.schema).digest(session.schema, key)


@contextmanager
def _naming(party: str) -> Iterator[None]:
    try:
        yield
    except MismatchError as error:
        error.args = (f"The key agreement with {party} failed. {error.args[0]}",)
        error.facts["party"] = party
        raise
