"""A project's life: it is created, joined and amended, and it is deleted, or left by one party after another."""

import time

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from linkage_unit.jobs.expiry import finish_leaving, set_expiry
from linkage_unit.jobs.scheduling import cancel_run, queue_run_if_due
from linkage_unit.service import Unit, seats
from linkage_unit.service.access import Caller, changing, digest, is_token_of, is_unused, new_token, require_result
from linkage_unit.service.status import moment
from linkage_unit.settings import DAY
from linkage_unit.store.database import audit, delete_project
from linkage_unit.store.folder import new_project_id
from linkage_unit.store.models import Party, Project
from linkage_unit.store.states import PartyState, ProjectState
from protocol.errors import Cause, RefusedError
from protocol.messages import Join, Joined
from protocol.studies import Founded
from protocol.terms import Delivery, Origin, Terms


def create(unit: Unit, key_name: str, terms: Terms, result: Delivery) -> Founded:
    """Makes a project whose terms ask for `result`, with the caller in its first seat and invitations to the others."""
    settings, token, now = unit.settings, new_token(), time.time()
    require_result(terms, result)
    require_keep_days(unit, terms.keep_days)
    join_tokens = {name: new_token() for name in terms.names[1:]}
    deadline = now + min(settings.invitation_days, settings.idle_days, terms.keep_days or settings.idle_days) * DAY
    parties = [seats.new_seat(0, terms.names[0], PartyState.JOINED, token_digest=digest(token))]
    for name, secret in join_tokens.items():
        invitation = {"join_digest": digest(secret), "invitation_expires_at": deadline}
        parties.append(seats.new_seat(len(parties), name, PartyState.INVITED, **invitation))
    project = Project(
        id=new_project_id(),
        key_name=key_name,
        terms=terms.model_dump_json(),
        state=ProjectState.INVITING,
        created_at=now,
        parties=parties,
    )
    set_expiry(project, settings)
    unfinished = select(func.count()).where(Project.key_name == key_name, Project.state != ProjectState.CLOSED)
    with unit.store.database.write(exclusive=True) as session:
        if session.scalars(unfinished).one() >= settings.max_open_projects:
            raise RefusedError(
                Cause.TOO_MANY_PROJECTS,
                f"This API key has reached its limit of {settings.max_open_projects} unfinished projects. "
                "Finish or delete one. A standing study counts until every party has left it.",
            )
        session.add(project)
        audit(session, f"key:{key_name}", "project-created", project.id)
        for position, name in enumerate(terms.parties):
            audit(session, name, "invited" if position else "joined", project.id)
    unit.worker.expect(terms)
    return Founded(project_id=project.id, token=token, join_tokens=join_tokens, invitation_expires_at=moment(deadline))


def require_keep_days(unit: Unit, keep_days: int | None) -> None:
    """Refuses a longer life than the operator allows."""
    if (keep_days or 0) > (most := unit.settings.max_keep_days):
        raise RefusedError(
            Cause.INVALID,
            f"This linkage unit keeps a standing study for at most {most:,} days. "
            "Ask for no more than that, or ask its operator to allow more.",
        )


def join(unit: Unit, invitee: Caller, message: Join) -> Joined:
    """Gives a seat to the holder of its invitation. The call can be repeated, but only with the same new token."""
    token = message.token or new_token()
    with changing(unit.store, invitee.project_id) as (session, project):
        party = invitee.seat(project, incoming=True)
        if party.joined:
            if not is_token_of(token, party.token_digest):
                remedy = "every owner must leave this project, and the inviter must start a new one"
                if party.amendment:
                    remedy = "it must be invited again"
                raise RefusedError(
                    Cause.INVITATION_USED,
                    "The invitation has been used. If that was not you, tell the inviter: somebody else has your "
                    f"seat, so {remedy}.",
                )
        elif party.invitation_expires_at is None or party.invitation_expires_at <= time.time():
            raise RefusedError(Cause.INVITATION_EXPIRED, "The invitation has expired. Ask the inviter for a new one.")
        elif not is_unused(session, project, token):
            raise RefusedError(Cause.INVALID, "The joiner's token must be a new one. Draw it at random.")
        else:
            require_not_failed(project)
            party.state = PartyState.JOINED
            party.token_digest = digest(token)
            advance(project)
            set_expiry(project, unit.settings)
            audit(session, party.name, "joined", project.id)
        has_taken_effect = enact_if_due(unit, session, project)
    if has_taken_effect:
        finish_amending(unit, invitee.project_id)
    return Joined(token=token, terms=project.founded)


def advance(project: Project) -> None:
    """Moves the project on when all its remaining parties have joined, and again when they all have its key."""
    if project.state is ProjectState.INVITING and not project.waited_for:
        project.state = ProjectState.OPEN if project.agreed.filters is Origin.EXTERNAL else ProjectState.AGREEING
    if project.state is ProjectState.AGREEING and not project.waited_for:
        project.state = ProjectState.OPEN


def require_not_failed(project: Project) -> None:
    """Refuses a further step in a study that a party's leaving has ended."""
    if project.failure:
        raise RefusedError(Cause.OUT_OF_ORDER, f"The study has failed. {project.failure}")


def delete(unit: Unit, caller: Caller) -> None:
    """Deletes the project for every party, rows first and files next. A running job finds its lease gone, and stops."""
    with changing(unit.store, caller.project_id) as (session, project):
        audit(session, caller.seat(project).name, "project-deleted", project.id)
        delete_project(session, project.id)
    unit.store.folder.remove_project(caller.project_id)


def leave(unit: Unit, caller: Caller) -> None:
    """Erases the caller from the study, rows first and files next. If no other owner has a seat, the study goes too.

    Its links are in the matcher's memory until the run that this queues has ended. Any open proposal ends,
    so a home that it has invited gives up its seat and erases nothing.
    """
    with changing(unit.store, caller.project_id) as (session, project):
        party = caller.seat(project, incoming=True)
        is_incoming = party in project.incoming
        audit(session, party.name, "declined" if is_incoming else "left", project.id)
        seats.drop_proposal(session, project)
        if is_incoming:
            return
        if is_last := not any(other.token_digest for other in project.remaining if other is not party):
            audit(session, party.name, "project-deleted", project.id)
            delete_project(session, project.id)
        else:
            seats.vacate(session, party)
            _carry_on(unit, session, project, party)
    if is_last:
        unit.store.folder.remove_project(caller.project_id)
    else:
        finish_leaving(unit.store, caller.project_id)
        unit.worker.wake()


def enact_if_due(unit: Unit, session: Session, project: Project) -> bool:
    """Puts the open proposal into effect if it waits for nobody. If so, call `finish_amending` after committing."""
    proposal = project.proposal
    if proposal is None or project.to_accept or project.to_join or project.to_be_keyed:
        return False
    amendment = proposal.content
    for party in project.incoming:
        seats.pass_on(session, party)
    proposal.in_effect = True
    for change in ("max_submissions", "keep_days"):
        if value := getattr(amendment, change):
            audit(session, amendment.by, f"{change.replace('_', '-')}-set-to-{value}", project.id)
    for party in project.remaining:
        if party.name in amendment.remove:
            audit(session, party.name, "removed", project.id)
            seats.vacate(session, party)
    audit(session, "server", f"amendment-{proposal.number}-in-effect", project.id)
    if leavers := [party for party in project.parties if party.state is PartyState.LEAVING]:
        _carry_on(unit, session, project, leavers[0])
    set_expiry(project, unit.settings)
    return True


def finish_amending(unit: Unit, project_id: str) -> None:
    """Removes the files that an amendment has done away with, and starts any run that it has queued."""
    finish_leaving(unit.store, project_id)
    unit.worker.wake()


def _carry_on(unit: Unit, session: Session, project: Project, leaver: Party) -> None:
    """Goes on without the leaver, or fails the study if that cannot be done."""
    if project.state is ProjectState.CLOSED:
        return
    if cancel_run(project):
        audit(session, "server", "job-cancelled", project.id)
    if leaver.position == 0 and project.state is not ProjectState.OPEN and project.agreed.filters is Origin.PIVOTLINK:
        project.failure = f"The inviter, {leaver.name}, left before the key was agreed. Start a new study."
    elif len(project.remaining) < 2 and not project.last_good_run:
        project.failure = f"{leaver.name} left before the first run, and one party is too few. Start a new study."
    if project.failure:
        project.state = ProjectState.CLOSED
        for party in project.remaining:
            seats.erase_submissions(session, party)
        audit(session, "server", "study-failed", project.id)
    advance(project)
    set_expiry(project, unit.settings)
    queue_run_if_due(project)
