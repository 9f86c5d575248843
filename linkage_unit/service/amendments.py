"""Changing a study's members and terms, and the operator's way to lock a home out.

The linkage unit stores the owners' tags and cannot check them. It sees to it that proposals come in order, that a home
is locked out as soon as one names it, and that a new seat can do nothing until every other member has accepted.
"""

import json
import time

from linkage_unit.service import Unit, seats
from linkage_unit.service.access import Caller, changing, digest, is_unused
from linkage_unit.service.oversight import require_project
from linkage_unit.service.projects import enact_if_due, finish_amending, require_keep_days, require_not_failed
from linkage_unit.settings import DAY
from linkage_unit.store import Store
from linkage_unit.store.database import audit
from linkage_unit.store.models import Party, Project, StoredAmendment
from linkage_unit.store.states import PartyState, ProjectState
from protocol.amendments import Acceptance, Amendment, Proposal, digest_of
from protocol.errors import Cause, InputError, RefusedError
from protocol.names import spelt_as_in
from protocol.terms import Origin


def propose(unit: Unit, caller: Caller, number: int, message: Proposal) -> None:
    """Stores a proposal in place of any open one, locks out the homes that it names, and invites its new seats."""
    _require_tag(caller, message.tag)
    with changing(unit.store, caller.project_id) as (session, project):
        proposer = caller.seat(project)
        if any((stored.number, stored.text) == (number, message.text) for stored in project.live_amendments):
            return
        amendment = _possible(unit, project, proposer, number, message.text)
        invitations = {name: digest(token) for name, token in message.join_tokens.items()}
        are_new = all(is_unused(session, project, token) for token in message.join_tokens.values())
        if (
            invitations.keys() != set(amendment.invited)
            or len({*invitations.values()}) < len(invitations)
            or not are_new
        ):
            raise RefusedError(Cause.INVALID, "join_tokens: give a new random token for each seat that is invited.")

        seats.drop_proposal(session, project)
        project.amendments.append(StoredAmendment(number=number, text=message.text, tag=message.tag))
        audit(session, proposer.name, f"amendment-{number}-proposed", project.id)
        for party in project.remaining:
            if party.name in amendment.reinvite + amendment.remove and not party.locked:
                seats.lock_out(session, party)
                audit(session, party.name, "locked-out", project.id)
        for name in amendment.add:
            project.parties.append(seats.new_seat(len(project.parties), name, PartyState.INVITED))
        for party in project.parties:
            if party.name in invitations:
                if party.locked:
                    party.state = PartyState.INVITED
                seats.erase_mail(party)
                party.join_digest, party.amendment, party.sponsor = invitations[party.name], number, proposer.position
                party.invitation_expires_at = time.time() + unit.settings.invitation_days * DAY
                audit(session, party.name, "invited", project.id)
        has_taken_effect = enact_if_due(unit, session, project)
    if has_taken_effect:
        finish_amending(unit, caller.project_id)


def accept(unit: Unit, caller: Caller, number: int, message: Acceptance) -> None:
    """Stores the caller's acceptance of the open proposal. It can be repeated, but not replaced."""
    _require_tag(caller, message.tag)
    with changing(unit.store, caller.project_id) as (session, project):
        name = caller.seat(project).name
        stored = next((stored for stored in project.live_amendments if stored.number == number), None)
        if stored is None or digest_of(stored.text) != message.digest:
            raise RefusedError(Cause.CONFLICT, "That is not the open proposal. Read the status again.")
        if name in project.to_accept and stored is project.proposal:
            stored.acceptances = json.dumps(stored.accepted | {name: message.tag})
            audit(session, name, f"amendment-{number}-accepted", project.id)
        elif name not in stored.accepted:
            raise RefusedError(Cause.OUT_OF_ORDER, "This amendment does not ask for your acceptance.")
        elif stored.accepted[name] != message.tag:
            raise RefusedError(Cause.CONFLICT, "You have accepted this amendment with another tag.")
        has_taken_effect = enact_if_due(unit, session, project)
    if has_taken_effect:
        finish_amending(unit, caller.project_id)


def revoke(store: Store, project_id: str, name: str) -> bool:
    """Locks this party's home out, for the operator, and says whether an amendment can give the seat another.

    A thief may have had a hand in an open proposal, so that ends.
    """
    with store.database.write() as session:
        require_project(session, project_id)
        project = session.get_one(Project, project_id, with_for_update=True)
        parties = {party.name: party for party in project.remaining}
        if (party := parties.get(spelt_as_in(list(parties), name))) is None:
            names = ", ".join(parties)
            raise InputError(f"The project has no such party. Its parties are: {names}.", code="no-such-party")
        if not party.locked:
            seats.lock_out(session, party)
            audit(session, "operator", "party-revoked", project.id)
            audit(session, party.name, "locked-out", project.id)
            seats.drop_proposal(session, project)
        return _is_amendable(project)


def _is_amendable(project: Project) -> bool:
    return project.agreed.standing and project.state is ProjectState.OPEN


def _require_tag(caller: Caller, tag: str | None) -> None:
    if (tag is None) != (caller.terms.filters is Origin.EXTERNAL):
        raise RefusedError(Cause.INVALID, "tag: it is null if the filters are external, and only then.")


def _possible(unit: Unit, project: Project, proposer: Party, number: int, text: str) -> Amendment:
    """What the text holds, if the study as it stands can take it from this proposer."""
    require_not_failed(project)
    if not _is_amendable(project):
        raise RefusedError(
            Cause.OUT_OF_ORDER, "Only a standing study can be amended, once all its parties have the key."
        )
    membership = project.membership
    try:
        amendment = Amendment.read(text)
        if number <= project.proposed or amendment.previous != membership.digest:
            raise RefusedError(Cause.CONFLICT, "The study has had another amendment meanwhile. Read the status again.")
        membership.amended(text)
    except InputError as error:
        raise RefusedError(Cause.INVALID, str(error)) from None
    if (amendment.number, amendment.by) != (number, proposer.name):
        raise RefusedError(Cause.INVALID, "The amendment must have the number in the path, and the caller's name.")
    for party in project.parties:
        if party.name not in membership.members:
            continue
        is_out, is_removed = party.name in project.locked, party.name in amendment.remove
        if party.departed and not is_removed:
            raise RefusedError(Cause.INVALID, f"{party.name} has left, so the amendment must remove that party.")
        if is_out and not (is_removed or party.name in amendment.reinvite):
            raise RefusedError(
                Cause.INVALID, f"{party.name} is locked out, so the amendment must reinvite or remove that party."
            )
        is_replaceable = party.departed or (is_out and not is_removed)
        if party.name == membership.inviter and party is not proposer and not is_replaceable:
            raise RefusedError(
                Cause.OUT_OF_ORDER,
                f"Only the inviter, {party.name}, proposes amendments. If its home is lost, ask the operator to revoke "
                "that seat, and then reinvite it.",
            )
    require_keep_days(unit, amendment.keep_days)
    if amendment.keep_days and project.created_at + amendment.keep_days * DAY <= time.time():
        age = int((time.time() - project.created_at) / DAY)
        raise RefusedError(Cause.INVALID, f"keep_days counts from the study's creation, which was {age:,} days ago.")
    return amendment
