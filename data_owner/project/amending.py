"""The steps of `amend` and `accept`. `handshake.py` hands the key to the new seats."""

import secrets
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from data_owner.messages.errors import Caution, Note
from data_owner.messages.terms import refusal_of_terms
from data_owner.project import amendments, handshake
from data_owner.project.amendments import Amendment
from data_owner.project.client import Status
from data_owner.project.session import Session
from data_owner.project.state import OwnProposal, Stage
from protocol import amendments as wire
from protocol.amendments import Acceptance, Proposal, digest_of
from protocol.errors import Cause, InputError, RefusedError
from protocol.names import refuse_unfit, spelt_as_in

_CHANGES = {"add", "reinvite", "remove", "max_submissions", "keep_days"}


def draft(session: Session, changes: dict[str, Any]) -> str:
    """The text of the amendment that makes these changes. If the call is a repeat, it is the earlier call's."""
    _require_standing(session)
    names = session.terms.names
    changes = changes | {key: [spelt_as_in(names, name) for name in changes[key]] for key in ("reinvite", "remove")}
    refuse_unfit(changes["add"], taken=names)
    asked, own = _written(session, changes, number=1), session.saved.proposal
    # A proposal that is ready takes effect first, unless the new one deals with its seats in another way.
    if not (own and {*asked.invited, *asked.remove} & set(own.seats)):
        handshake.key_so_far(session)
    status = _as_member(session)
    if gone := [name for name in session.saved.membership.members if name in status.departed]:
        asked = _written(session, changes | {"remove": tuple(dict.fromkeys([*asked.remove, *gone]))}, number=1)
        cause = f"The linkage unit says that these have left, so the amendment removes them: {', '.join(gone)}."
        session.reporter.note(Note(cause, code="leavers-removed"))
    if (own := session.saved.proposal) and _is_repeat(session, own, asked, status):
        return own.text
    _refuse_past_lost_members(session, asked)
    known = [kept.read.number for kept in (*session.saved.amendments, *session.saved.lost_amendments)]
    number = max(status.proposed, session.saved.last_proposal, *known) + 1
    text = _written(session, asked.model_dump(include=_CHANGES), number).model_dump_json()
    session.saved.membership.amended(text)
    return text


def preview(session: Session, changes: dict[str, Any]) -> Amendment:
    """What these changes would do, by the home alone. It raises if they cannot be made."""
    before = session.saved.membership
    text = (written := _written(session, changes, before.number + 1)).model_dump_json()
    before.amended(text)
    return amendments.as_shown(text, in_effect=False, before=before.terms, to_accept=before.must_accept(written))


def propose(session: Session, text: str) -> Amendment:
    """Save the proposal with its new seats' secrets, and then send it. Every step can be repeated."""
    read, earlier, status = wire.Amendment.read(text), session.saved.proposal, session.status()
    own = (
        earlier
        if earlier and earlier.text == text
        else OwnProposal(text=text, seats=handshake.new_seats(session, text))
    )
    session.update(proposal=own)
    join_tokens = {name: seat.invitation.join_token for name, seat in own.seats.items()}
    tag = amendments.tag(session.saved, "propose", text, session.name)
    try:
        session.client.propose(read.number, Proposal(text=text, tag=tag, join_tokens=join_tokens))
    except RefusedError:
        session.update(proposal=earlier)  # which is still open
        raise
    session.update(last_proposal=read.number)
    if status.proposal and status.proposal.text != text:
        cause = "This amendment takes the place of the one that was open, whose invitations and acceptances are void."
        session.reporter.note(Caution(cause, code="amendment-superseded"))
    if read.keep_days and read.keep_days < (agreed := session.terms.keep_days or 0):
        cause = f"This shortens the study, whose {agreed:,} days count from its creation, and not from today."
        session.reporter.note(Caution(cause, code="study-shortened"))
    handshake.offer_shares(session)
    if own.seats and (opened := session.status().proposal) and opened.text == text:  # only now is the expiry known
        own = own.expiring(opened.invitation_expires_at)
        session.update(proposal=own)
    invitations = {name: seat.invitation.to_text() for name, seat in own.seats.items()}
    return replace(_as_it_stands(session, text), invitations=invitations)


def accept(session: Session, digest: str | None, *, dry_run: bool) -> Amendment:
    """Consent to the open proposal, unless it has another `digest`."""
    _require_standing(session)
    handshake.key_so_far(session)
    status = _as_member(session)
    found, saved = amendments.open_proposal(session.saved, status), session.saved
    if not (found and status.proposal):
        last = saved.amendments[-1] if saved.amendments else None
        if last and last.read.number == saved.last_proposal and digest in (None, digest_of(last.text)):
            return amendments.as_shown(last.text, in_effect=True)  # a repeat, after the last acceptance
        raise InputError("No amendment is waiting for you to accept it.", code="nothing-to-accept")
    if digest not in (None, found.digest):
        cause = f"Amendment {found.number} has taken the place of the one that you were shown. Nothing was accepted."
        raise InputError(cause, code="other-amendment")
    if dry_run or session.name not in found.to_accept:
        return found
    session.update(last_proposal=found.number)
    tag = amendments.tag(saved, "accept", status.proposal.text, session.name)
    try:
        session.client.accept(found.number, Acceptance(digest=found.digest, tag=tag))
    except RefusedError as refusal:
        if refusal.code != Cause.CONFLICT:
            raise
        cause = "Another amendment has just taken the place of this one. Nothing was accepted."
        raise InputError(cause, code="other-amendment") from None
    return _as_it_stands(session, status.proposal.text)


def _as_it_stands(session: Session, text: str) -> Amendment:
    status = session.status()
    found = amendments.open_proposal(session.saved, status)
    if found and found.digest == digest_of(text):
        return found
    return amendments.as_shown(text, in_effect=any(kept.text == text for kept in session.saved.amendments))


def _require_standing(session: Session) -> None:
    if not session.terms.standing:
        raise InputError("Only a standing study can be amended. Start a new project.", code="not-amendable")


def _as_member(session: Session) -> Status:
    status = session.status()
    if session.saved.admission and not session.saved.is_seated:
        cause = "The amendment that invites you has not taken effect yet. Only the other owners need to accept it."
        raise InputError(cause, code="not-agreed-yet")
    if not session.saved.is_seated or (session.schema and not session.saved.has_reached(Stage.AGREED)):
        raise InputError(
            "The owners have not finished agreeing on their secret, so you cannot amend it or accept a change yet.",
            code="not-agreed-yet",
        )
    return status


def _written(session: Session, changes: dict[str, Any], number: int) -> wire.Amendment:
    heading = {"number": number, "previous": session.saved.membership.digest, "nonce": secrets.token_hex(16)}
    try:
        return wire.Amendment.model_validate(changes | heading | {"by": session.name})
    except ValidationError as error:
        raise refusal_of_terms(error) from None


def _is_repeat(session: Session, own: OwnProposal, asked: wire.Amendment, status: Status) -> bool:
    """An invitation that has been used, perhaps by the wrong hands, or that has expired, is replaced by a new one."""
    read = wire.Amendment.read(own.text)
    if read.model_dump(include=_CHANGES) != asked.model_dump(include=_CHANGES):
        return False
    if (found := status.proposal) and found.text == own.text:
        return set(found.to_join) == set(own.seats) and found.invitation_expires_at > datetime.now(UTC)
    return status.proposed < read.number and session.saved.last_proposal < read.number  # it never arrived


def _refuse_past_lost_members(session: Session, asked: wire.Amendment) -> None:
    """Or a linkage unit could spare an owner's consent to a newcomer, by forgetting that owner."""
    lost = [name for kept in session.saved.lost_amendments for name in kept.read.add]
    if lost and not set(asked.add) <= set(lost):
        raise InputError(
            f"The linkage unit has lost the amendment that added {', '.join(lost)}, who could not accept a newcomer. "
            "Propose that again first.",
            code="amendment-lost",
        )
