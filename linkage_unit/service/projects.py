"""A project's life: created and joined in either version, and watched, collected and deleted under `/v1`."""

import time

from sqlalchemy import func, select

from linkage_unit.jobs.expiry import set_expiry
from linkage_unit.service import Unit, v1
from linkage_unit.service.access import (
    Caller,
    changing,
    digest,
    is_token_of,
    new_token,
    reading,
    require_result,
)
from linkage_unit.settings import DAY
from linkage_unit.store.archives import DamagedError
from linkage_unit.store.database import audit, delete_project
from linkage_unit.store.folder import new_project_id
from linkage_unit.store.models import Party, Project, Submission
from linkage_unit.store.states import PartyState, ProjectState, RunState, SubmissionState
from protocol.errors import Cause, RefusedError
from protocol.messages import Created, Grade, Join, Joined, Status
from protocol.pairs import PAIR_BYTES, PackedPairs
from protocol.studies import Founded
from protocol.terms import Delivery, Origin, Terms
from protocol.wire import REF_BYTES


def create(unit: Unit, key_name: str, terms: Terms) -> Created:
    """Makes a project of pairs, with the caller in its first seat and an invitation to its second."""
    founded = found(unit, key_name, terms, Delivery.PAIRS)
    return Created(**founded.model_dump(exclude={"join_tokens"}), join_token=founded.join_tokens[terms.names[1]])


def found(unit: Unit, key_name: str, terms: Terms, result: Delivery) -> Founded:
    """Makes a project whose terms ask for `result`, with the caller in its first seat and invitations to the others."""
    settings, token, now = unit.settings, new_token(), time.time()
    require_result(terms, result)
    if (terms.keep_days or 0) > settings.max_keep_days:
        raise RefusedError(
            Cause.INVALID,
            f"keep_days: this linkage unit keeps a standing study for at most {settings.max_keep_days:,} days. "
            "Ask for no more than that, or ask its operator to allow more.",
        )
    join_tokens = {name: new_token() for name in terms.names[1:]}
    deadline = now + min(settings.invitation_days, settings.idle_days, terms.keep_days or settings.idle_days) * DAY
    seats = [_seat(0, terms.names[0], PartyState.JOINED, token_digest=digest(token))]
    for name, secret in join_tokens.items():
        invitation = {"join_digest": digest(secret), "invitation_expires_at": deadline}
        seats.append(_seat(len(seats), name, PartyState.INVITED, **invitation))
    project = Project(
        id=new_project_id(),
        key_name=key_name,
        terms=terms.model_dump_json(),
        state=ProjectState.INVITING,
        created_at=now,
        parties=seats,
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
    return Founded(
        project_id=project.id, token=token, join_tokens=join_tokens, invitation_expires_at=v1.moment(deadline)
    )


def join(unit: Unit, invitee: Caller, message: Join) -> Joined:
    """Gives a seat to the holder of its invitation. The call can be repeated, but only with the same new token."""
    token = message.token or new_token()
    with changing(unit.store, invitee.project_id) as (session, project):
        party = invitee.seat(project)
        if party.joined:
            if not is_token_of(token, party.token_digest):
                raise RefusedError(
                    Cause.INVITATION_USED,
                    "The invitation has been used. If that was not you, ask the inviter to delete the project "
                    "and invite you again.",
                )
        elif party.invitation_expires_at is None or party.invitation_expires_at <= time.time():
            raise RefusedError(Cause.INVITATION_EXPIRED, "The invitation has expired. Ask the inviter for a new one.")
        elif any(digest(token) in (seat.join_digest, seat.token_digest) for seat in project.parties):
            raise RefusedError(Cause.INVALID, "The joiner's token must be a new one. Draw it at random.")
        else:
            require_not_failed(project)
            party.state = PartyState.JOINED
            party.token_digest = digest(token)
            advance(project)
            set_expiry(project, unit.settings)
            audit(session, party.name, "joined", project.id)
    return Joined(token=token, terms=invitee.terms)


def advance(project: Project) -> None:
    """Moves the project on when all its remaining parties have joined, and a study again when they all have its key."""
    if project.state is ProjectState.INVITING and all(party.joined for party in project.remaining):
        project.state = ProjectState.OPEN if project.agreed.filters is Origin.EXTERNAL else ProjectState.AGREEING
    if project.state is ProjectState.AGREEING and all(party.wrapped_key for party in project.remaining[1:]):
        project.state = ProjectState.OPEN


def require_not_failed(project: Project) -> None:
    """Refuses a further step in a study that a party's leaving has ended."""
    if project.failure:
        raise RefusedError(Cause.OUT_OF_ORDER, f"The study has failed. {project.failure}")


def status(unit: Unit, caller: Caller) -> Status:
    """The project's state, and what has arrived of the caller's submission."""
    with reading(unit.store, caller.project_id) as (session, project):
        return v1.status_of(session, project, caller.position, caller.terms)


def packed_pairs(unit: Unit, caller: Caller, offset: int, limit: int) -> tuple[PackedPairs, bool]:
    """A page of the caller's pairs, and whether more follow."""
    with reading(unit.store, caller.project_id) as (_, project):
        run = project.latest_run
        if run and run.state is RunState.FAILED:
            raise RefusedError(Cause.OUT_OF_ORDER, f"There are no pairs, because the run failed. {run.failure}")
        if run is None or run.state is not RunState.DONE:
            raise RefusedError(
                Cause.OUT_OF_ORDER,
                f"There are no pairs yet: the project is {v1.state_of(project)}. Wait until it is done.",
            )
        party = project.parties[caller.position]
    try:
        packed, more = unit.store.folder.read_pairs(run, party, offset, limit, graded=caller.terms.grades)
    except DamagedError:
        with reading(unit.store, caller.project_id):  # which refuses, if the project has been deleted since
            raise
    if not party.downloaded:
        with changing(unit.store, caller.project_id) as (session, project):
            caller.seat(project).downloaded = True
            audit(session, party.name, "pairs-downloaded", project.id)
    return PackedPairs(packed, caller.terms.grades), more


def pairs(unit: Unit, caller: Caller, offset: int, limit: int) -> tuple[list[dict[str, str]], bool]:
    """The same page, each pair with the keys of a `Pair`."""
    packed, more = packed_pairs(unit, caller, offset, limit)
    digits = 2 * REF_BYTES
    lines = packed.content.hex(" ", packed.width).split()
    page = [{"ref": line[:digits], "partner_ref": line[digits : 2 * digits]} for line in lines]
    if packed.graded:
        for pair, is_sure in zip(page, packed.content[PAIR_BYTES :: packed.width], strict=True):
            pair["grade"] = Grade.SURE.value if is_sure else Grade.DOUBTFUL.value
    return page, more


def delete(unit: Unit, caller: Caller) -> None:
    """Deletes the project for every party, rows first and files next. A running job finds its lease gone, and stops."""
    with changing(unit.store, caller.project_id) as (session, project):
        audit(session, project.parties[caller.position].name, "project-deleted", project.id)
        delete_project(session, project.id)
    unit.store.folder.remove_project(caller.project_id)


def _seat(position: int, name: str, state: PartyState, **credentials: object) -> Party:
    first = Submission(number=1, state=SubmissionState.OPEN)
    return Party(position=position, name=name, state=state, submissions=[first], **credentials)
