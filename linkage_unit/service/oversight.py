"""What the operator may see: states, sizes and the audit trail. And the operator's way to end a project."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from linkage_unit.jobs.expiry import unspent_parts
from linkage_unit.service import Unit, v1
from linkage_unit.service.access import list_keys
from linkage_unit.store import Store, archives
from linkage_unit.store.archives import DamagedError, require_room
from linkage_unit.store.database import WITH_ALL_ROWS, audit, delete_project
from linkage_unit.store.folder import PROJECT_ID, DataFolder
from linkage_unit.store.generations import Generation
from linkage_unit.store.models import AuditEntry, Installation, Project, Run
from linkage_unit.store.states import Verdict
from protocol.errors import Cause, InputError, RefusedError
from protocol.messages import State
from protocol.terms import Delivery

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
        counts = Counter(v1.combined_state(project, run) for project, run in states)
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


# Reading everything that is stored, to find damage before an owner does. It changes nothing, and servers may run.


class Kind(StrEnum):
    """What a stored thing is, which decides what its loss means."""

    ROWS = "rows"
    UPLOAD = "upload"
    CHECKPOINT = "checkpoint"
    PAIRS = "pairs"
    KEYS = "keys"
    PEOPLE = "people"
    MEMORY = "memory"


class Condition(StrEnum):
    """A result of release 1 has no checksum, so at best it is `unchecked`."""

    SOUND = "sound"
    UNCHECKED = "unchecked"
    DAMAGED = "damaged"
    MISSING = "missing"


@dataclass(frozen=True)
class Finding:
    """One file of a project or, without a `path`, its rows in the database."""

    project_id: str
    kind: Kind
    path: Path | None
    condition: Condition


@dataclass(frozen=True)
class _File:
    kind: Kind
    path: Path
    check: Callable[[], object]
    at_best: Condition = Condition.SOUND


def verify(store: Store) -> Iterator[Finding]:
    """A finding for each file that the database calls for. Damage to the API keys' rows is raised."""
    list_keys(store)
    with store.database.read() as session:
        project_ids = list(session.scalars(select(Project.id).order_by(Project.created_at)))
    for project_id in project_ids:
        try:
            for file in _files_of(store, project_id):
                condition = _condition(file)
                # A running server may have erased it since it was listed.
                if condition is file.at_best or file.path in {now.path for now in _files_of(store, project_id)}:
                    yield Finding(project_id, file.kind, file.path, condition)
        except DamagedError:
            yield Finding(project_id, Kind.ROWS, None, Condition.DAMAGED)


def _condition(file: _File) -> Condition:
    try:
        file.check()
    except DamagedError:
        return Condition.DAMAGED if file.path.exists() else Condition.MISSING
    return file.at_best


def _files_of(store: Store, project_id: str) -> list[_File]:
    with store.database.read() as session:
        project = session.get(Project, project_id)
        return list(_files(session, store.folder, project)) if project else []


def _files(session: Session, folder: DataFolder, project: Project) -> Iterator[_File]:
    def archive(kind: Kind, path: Path) -> _File:
        return _File(kind, path, partial(archives.check, kind, path))

    terms, latest, good = project.agreed, project.latest_run, project.last_good_run
    for part in unspent_parts(session, project):
        part.require_sound()
        yield _File(Kind.UPLOAD, folder.path_of(part), partial(folder.read_part, part))
    if latest and not latest.ended and latest.verdict is Verdict.PENDING:
        yield from (archive(Kind.CHECKPOINT, path) for path in folder.checkpoints(latest))
    if good is None:
        return
    for party in project.remaining:
        if terms.result is Delivery.PAIRS:
            check = partial(folder.check_pairs, good, party, graded=terms.grades)
            at_best = Condition.SOUND if party.result else Condition.UNCHECKED
            yield _File(Kind.PAIRS, folder.pairs_file(good, party.position), check, at_best)
        else:
            yield archive(Kind.KEYS, Generation.of(folder, good).keys_file(party.position))
        if kept := Generation.holding(folder, party):
            yield archive(Kind.PEOPLE, kept.people_file(party.position))
    if terms.standing:
        yield archive(Kind.MEMORY, Generation.of(folder, good).memory_file)
