"""What the operator may see: states, sizes and the audit trail. And the operator's way to end a project."""

from collections import Counter
from collections.abc import Iterator

from sqlalchemy import select

from linkage_unit.service import Unit
from linkage_unit.service.status import combined_state
from linkage_unit.store import Store
from linkage_unit.store.archives import require_room
from linkage_unit.store.database import WITH_ALL_ROWS, audit, delete_project
from linkage_unit.store.folder import PROJECT_ID
from linkage_unit.store.models import AuditEntry, Installation, Project, Run
from protocol.errors import Cause, InputError, RefusedError
from protocol.messages import State

_ENTRIES_PER_READ = 1_000  # few enough that a read keeps SQLite's writers waiting only for milliseconds


def list_projects(store: Store) -> list[Project]:
    """Every project with its parties, submissions and runs, oldest first."""
    query = select(Project).options(*WITH_ALL_ROWS)
    with store.database.read() as session:
        return list(session.scalars(query.order_by(Project.created_at)))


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


def delete(store: Store, project_id: str) -> None:
    """Deletes a project for all its parties. It loads no row, so it works where those are damaged."""
    with store.database.write() as session:
        if not (PROJECT_ID.fullmatch(project_id) and session.scalar(select(Project.id).filter_by(id=project_id))):
            raise InputError("No project has that ID.", code="no-such-project")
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
