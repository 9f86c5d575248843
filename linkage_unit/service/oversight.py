"""What the operator may see: states, sizes and the audit trail. And the operator's way to end a project."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from linkage_unit.service import Unit
from linkage_unit.service.status import combined_state, moment, state_of
from linkage_unit.store import Store
from linkage_unit.store.archives import require_room
from linkage_unit.store.database import WITH_ALL_ROWS, audit, delete_project
from linkage_unit.store.folder import PROJECT_ID
from linkage_unit.store.models import AuditEntry, Installation, Party, Project, Run
from linkage_unit.store.states import ProjectState, SubmissionState
from protocol.errors import Cause, InputError, RefusedError
from protocol.messages import State
from protocol.terms import Delivery

_ENTRIES_PER_READ = 1_000  # few enough that a read keeps SQLite's writers waiting only for milliseconds
_Acts = dict[tuple[str, str], datetime]  # the last time of each actor's each action


@dataclass(frozen=True, kw_only=True)
class PartyOverview:
    """`people` were in a study's last good run. `records` are a study's that no run has covered, or a pair's upload."""

    name: str
    joined: bool
    left: bool
    locked: bool
    people: int
    records: int
    submissions: int
    last_submission_at: datetime | None
    awaited_for: str | None
    awaited_since: datetime | None


@dataclass(frozen=True, kw_only=True)
class ProjectOverview:
    """A project as its operator sees it. docs/operations.md describes each field."""

    project_id: str
    api_key: str
    kind: str
    state: State
    run: int
    progress: float
    failure: str | None
    created_at: datetime
    expires_at: datetime
    last_submission_at: datetime | None
    disk_bytes: int
    parties: list[PartyOverview]


def list_projects(store: Store) -> list[Project]:
    """Every project with its parties, submissions and runs, oldest first."""
    query = select(Project).options(*WITH_ALL_ROWS)
    with store.database.read() as session:
        return list(session.scalars(query.order_by(Project.created_at)))


def overviews(store: Store) -> list[ProjectOverview]:
    """Every project, oldest first. The times of its acts are those of the audit trail."""
    return [_overview(store, project) for project in list_projects(store)]


def _overview(store: Store, project: Project) -> ProjectOverview:
    act = AuditEntry.actor, AuditEntry.action
    latest = select(*act, func.max(AuditEntry.at)).where(AuditEntry.subject == project.id).group_by(*act)
    with store.database.read() as session:
        acts = {(actor, action): moment(at) for actor, action, at in session.execute(latest)}
    run, terms = project.latest_run, project.agreed
    parties = [_party_overview(project, party, acts) for party in project.parties]
    return ProjectOverview(
        project_id=project.id,
        api_key=project.key_name,
        kind="pairs" if terms.result is Delivery.PAIRS else "standing study" if terms.standing else "study",
        state=state_of(project),
        run=run.number if run else 0,
        progress=run.progress if run else 0,
        failure=project.failure or (run.failure if run else None),
        created_at=moment(project.created_at),
        expires_at=moment(project.expires_at),
        last_submission_at=max(filter(None, (party.last_submission_at for party in parties)), default=None),
        disk_bytes=store.folder.bytes_used(project.id),
        parties=parties,
    )


def _party_overview(project: Project, party: Party, acts: _Acts) -> PartyOverview:
    step, since = _awaited(project, party, acts)
    seals = [at for (actor, action), at in acts.items() if actor == party.name and action.endswith("-sealed")]
    is_pair = project.agreed.result is Delivery.PAIRS
    return PartyOverview(
        name=party.name,
        joined=party.joined,
        left=party.departed,
        locked=party.name in project.locked,
        people=party.people,
        records=sum(one.records for one in party.submissions if is_pair or one.state is not SubmissionState.ERASED),
        submissions=party.seals,
        last_submission_at=max(seals, default=None),
        awaited_for=step,
        awaited_since=since,
    )


def _awaited(project: Project, party: Party, acts: _Acts) -> tuple[str | None, datetime | None]:
    """The step that the party has yet to take, and the time of the last act that made it due."""

    def last(*endings: str, actor: str | None = None) -> datetime:
        times = (at for (by, action), at in acts.items() if action.endswith(endings) and actor in (by, None))
        return max(times, default=moment(project.created_at))

    if proposal := project.proposal:
        if party.name in (*project.to_join, *project.to_accept):
            return "join" if party.name in project.to_join else "accept", moment(proposal.proposed_at)
        if party.name == proposal.content.by and not (project.to_join or project.to_accept):
            return "key", last("joined", "-accepted")
    if party.locked:
        return "reinvitation", last("locked-out", actor=party.name)
    if party in project.waited_for:
        return {
            ProjectState.INVITING: ("join", last()),
            ProjectState.AGREEING: ("key", last("joined")),
            ProjectState.OPEN: ("first-file", last("joined", "confirmation-posted", "wrapped-key-posted")),
        }[project.state]
    if party.awaits_first_result and not (party.pending or party.departed or party in project.incoming):
        return "first-file", last(f"amendment-{party.amendment}-accepted", "wrapped-key-posted", "joined")
    return None, None


def count_projects(store: Store) -> dict[State, int]:
    """How many projects are in each of the states that owners see."""
    latest_run = select(Run.state).where(Run.project_id == Project.id).order_by(Run.number.desc()).limit(1)
    with store.database.read() as session:
        states = session.execute(select(Project.state, latest_run.scalar_subquery()))
        counts = Counter(combined_state(project, run) for project, run in states)
    return {state: counts[state] for state in State}


def audit_trail(store: Store, subject: str | None) -> Iterator[AuditEntry]:
    """The entries, or those about one subject, oldest first. They are read in pages: a slow reader holds no lock."""
    query = select(AuditEntry).order_by(AuditEntry.id).limit(_ENTRIES_PER_READ)
    if subject:
        query = query.filter_by(subject=subject)
    last = 0
    while True:
        with store.database.read() as session:
            entries = session.scalars(query.where(AuditEntry.id > last)).all()
        if not entries:
            return
        yield from entries
        last = entries[-1].id


def require_project(session: Session, project_id: str) -> None:
    """Raises an error unless a project has that ID. It loads no row, so it works where those are damaged."""
    if not (PROJECT_ID.fullmatch(project_id) and session.scalar(select(Project.id).filter_by(id=project_id))):
        raise InputError("No project has that ID.", code="no-such-project")


def parties_of(store: Store, project_id: str) -> list[str]:
    """The names of a project's parties, even if its rows are damaged."""
    with store.database.read() as session:
        require_project(session, project_id)
        return list(session.scalars(select(Party.name).filter_by(project_id=project_id).order_by(Party.position)))


def delete(store: Store, project_id: str) -> None:
    """Deletes a project for all its parties. It loads no row, so it works where those are damaged."""
    with store.database.write() as session:
        require_project(session, project_id)
        delete_project(session, project_id)
        audit(session, "operator", "project-deleted", project_id)
    store.folder.remove_project(project_id)


def require_ready(unit: Unit) -> None:
    """Raises an error unless the database answers, the disk has room and the kernels are compiled."""
    with unit.store.database.read() as session:
        session.scalar(select(Installation.id))
    require_room(unit.store.folder.root, 0)
    if not unit.worker.compiled:
        raise RefusedError(Cause.UNAVAILABLE, "The kernels are still compiling. Uploads are taken, and jobs wait.")
