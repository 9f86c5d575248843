"""What the operator may see: states, sizes and the audit trail."""

from collections.abc import Iterator

from sqlalchemy import func, select

from linkage_unit.service import Unit
from linkage_unit.store import Store
from linkage_unit.store.disk import require_room
from linkage_unit.store.models import AuditEntry, Installation, Project
from protocol.errors import Cause, RefusedError
from protocol.messages import State

_ENTRIES_PER_READ = 1_000


def list_projects(store: Store) -> list[Project]:
    with store.database.read() as session:
        return list(session.scalars(select(Project).order_by(Project.created_at)))


def count_projects(store: Store) -> dict[State, int]:
    with store.database.read() as session:
        counts = session.execute(select(Project.state, func.count()).group_by(Project.state))
        return dict.fromkeys(State, 0) | dict(counts.all())


def audit_trail(store: Store, subject: str | None) -> Iterator[AuditEntry]:
    """Read in pages, so that a slow reader of the output holds no lock."""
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


def require_ready(unit: Unit) -> None:
    with unit.store.database.read() as session:
        session.scalar(select(Installation.id))
    require_room(unit.store.folder.root, 0)
    if not unit.worker.compiled:
        raise RefusedError(Cause.UNAVAILABLE, "The kernels are still compiling. Uploads are taken, and jobs wait.")
