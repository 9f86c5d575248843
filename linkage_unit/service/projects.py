"""A project's life: created, joined, watched, collected and deleted."""

import math
import time
from datetime import UTC, datetime

from sqlalchemy import func, select

from linkage_unit.service import Unit
from linkage_unit.service.access import Caller, changing, digest, matches, new_token, no_access, reading
from linkage_unit.settings import DAY
from linkage_unit.store.database import audit
from linkage_unit.store.folder import new_project_id
from linkage_unit.store.models import ENDED, Party, Project, StoredChunk
from protocol.errors import Cause, RefusedError
from protocol.messages import Created, Join, Joined, Outcome, Role, State, Status, Upload
from protocol.terms import Origin, Terms


def create(unit: Unit, key_name: str, terms: Terms) -> Created:
    settings, token, join_token = unit.settings, new_token(), new_token()
    now = time.time()
    project = Project(
        id=new_project_id(),
        key_name=key_name,
        terms=terms.model_dump_json(),
        state=State.INVITED,
        join_digest=digest(join_token),
        invitation_expires_at=now + min(settings.invitation_days, settings.idle_days) * DAY,
        expires_at=now + settings.idle_days * DAY,
        parties={Role.INVITER: Party(role=Role.INVITER, token_digest=digest(token))},
    )
    open_projects = select(func.count()).where(Project.key_name == key_name, Project.state.not_in(ENDED))
    with unit.store.database.write(exclusive=True) as session:
        if session.scalars(open_projects).one() >= settings.max_open_projects:
            raise RefusedError(
                Cause.TOO_MANY_PROJECTS,
                f"This API key has reached its limit of {settings.max_open_projects} unfinished projects. "
                "Finish or delete one.",
            )
        session.add(project)
        audit(session, f"key:{key_name}", "project-created", project.id)
    return Created(
        project_id=project.id,
        token=token,
        join_token=join_token,
        invitation_expires_at=_moment(project.invitation_expires_at),
    )


def join(unit: Unit, project_id: str, message: Join) -> Joined:
    token = message.token or new_token()
    with changing(unit.store, project_id) as (session, project):
        terms = Terms.model_validate_json(project.terms)
        if joiner := project.parties.get(Role.JOINER):
            if not matches(token, joiner.token_digest):
                raise RefusedError(
                    Cause.INVITATION_USED,
                    "The invitation has been used. If that was not you, ask the inviter to delete the project "
                    "and invite you again.",
                )
        elif project.invitation_expires_at <= time.time():
            raise RefusedError(Cause.INVITATION_EXPIRED, "The invitation has expired. Ask the inviter for a new one.")
        elif digest(token) in (project.join_digest, project.parties[Role.INVITER].token_digest):
            raise RefusedError(Cause.INVALID, "The joiner's token must be a new one. Draw it at random.")
        else:
            project.parties[Role.JOINER] = Party(role=Role.JOINER, token_digest=digest(token))
            advance(unit, project, State.UPLOADING if terms.filters is Origin.EXTERNAL else State.AGREEING)
            audit(session, Role.JOINER, "joined", project_id)
    return Joined(token=token, terms=terms)


def advance(unit: Unit, project: Project, state: State) -> None:
    """A chunk does not put off the expiry: the partner sees that time, and could count the chunks by it."""
    project.state = state
    project.expires_at = time.time() + unit.settings.idle_days * DAY


def status(unit: Unit, caller: Caller) -> Status:
    with reading(unit.store, caller.project_id) as (session, project):
        party, partner = project.parties[caller.role], project.parties.get(caller.role.partner)
        if party.sealed_chunks is not None:
            upload = Upload(chunks=list(range(party.sealed_chunks)), records=party.records, sealed=True)
        else:
            query = select(StoredChunk.number, StoredChunk.records).filter_by(project_id=project.id, role=party.role)
            sizes = dict(session.execute(query).all())
            upload = Upload(chunks=sorted(sizes), records=sum(sizes.values()), sealed=False)
        shown = project.verdict in (None, project.state)
        return Status(
            project_id=project.id,
            role=caller.role,
            state=project.state,
            terms=caller.terms,
            upload=upload,
            partner_sealed=partner is not None and partner.sealed,
            progress=math.floor(project.progress * 10) / 10,
            outcome=Outcome.model_validate_json(project.outcome) if shown and project.outcome else None,
            failure=project.failure if shown else None,
            expires_at=_moment(project.expires_at),
        )


def pairs(unit: Unit, caller: Caller, offset: int, limit: int) -> tuple[bytes, bool]:
    """A page of packed pairs, and whether more follow."""
    with reading(unit.store, caller.project_id) as (_, project):
        if project.state is State.FAILED:
            raise RefusedError(Cause.OUT_OF_ORDER, f"There are no pairs, because the run failed. {project.failure}")
        if project.state is not State.DONE or project.result_lease is None:
            raise RefusedError(
                Cause.OUT_OF_ORDER, f"There are no pairs yet: the project is {project.state}. Wait until it is done."
            )
        lease, first_time = project.result_lease, not project.parties[caller.role].downloaded
    if first_time:
        with changing(unit.store, caller.project_id) as (session, project):
            project.parties[caller.role].downloaded = True
            audit(session, caller.role, "pairs-downloaded", project.id)
    try:
        return unit.store.folder.read_pairs(caller.project_id, caller.role, lease, offset, limit)
    except FileNotFoundError:  # deleted since
        raise no_access() from None


def delete(unit: Unit, caller: Caller) -> None:
    """A running job finds its lease gone, and stops."""
    with changing(unit.store, caller.project_id) as (session, project):
        session.delete(project)
        audit(session, caller.role, "project-deleted", project.id)
    unit.store.folder.remove_project(caller.project_id)


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
