"""Reading everything that is stored, to find damage before an owner does. It changes nothing, and servers may run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from linkage_unit.jobs.expiry import unspent_parts
from linkage_unit.service.api_keys import list_keys
from linkage_unit.store import Store, archives
from linkage_unit.store.archives import DamagedError
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.generations import Generation
from linkage_unit.store.models import PartKind, Project, WithdrawnList
from linkage_unit.store.states import Verdict
from protocol.pairs import row_type
from protocol.terms import Delivery


class Kind(StrEnum):
    """What a stored thing is, which decides what its loss means."""

    ROWS = "rows"
    UPLOAD = "upload"
    CHECKPOINT = "checkpoint"
    PAIRS = "pairs"
    KEYS = "keys"
    PEOPLE = "people"
    MEMORY = "memory"
    UNDO_LOG = "undo log"
    NOTE = "note"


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
class StoredFile:
    """A file that the database calls for. `check` raises `DamagedError` unless it is as it was written."""

    kind: Kind
    path: Path
    check: Callable[[], object]
    at_best: Condition = Condition.SOUND


def findings(store: Store) -> Iterator[Finding]:
    """A finding for each file that the database calls for. Damage to the API keys' rows is raised."""
    list_keys(store)
    with store.database.read() as session:
        project_ids = list(session.scalars(select(Project.id).order_by(Project.created_at)))
    for project_id in project_ids:
        try:
            for file in files_listed(store, project_id):
                condition = condition_of(file)
                # A running server may have erased it since it was listed.
                if condition is file.at_best or file.path in {now.path for now in files_listed(store, project_id)}:
                    yield Finding(project_id, file.kind, file.path, condition)
        except DamagedError:
            yield Finding(project_id, Kind.ROWS, None, Condition.DAMAGED)


def condition_of(file: StoredFile) -> Condition:
    """Reads the whole file."""
    try:
        file.check()
    except DamagedError:
        return Condition.DAMAGED if file.path.exists() else Condition.MISSING
    return file.at_best


def files_listed(store: Store, project_id: str) -> list[StoredFile]:
    """The `files_of` a project as it is now, or none if it is gone."""
    with store.database.read() as session:
        project = session.get(Project, project_id)
        return list(files_of(session, store.folder, project)) if project else []


def files_of(session: Session, folder: DataFolder, project: Project) -> Iterator[StoredFile]:
    """All that the project's rows call for in that folder, and any checkpoints that it has."""

    def archive(kind: Kind, path: Path) -> StoredFile:
        return StoredFile(kind, path, partial(archives.check, kind, path))

    terms, latest, good = project.agreed, project.latest_run, project.last_good_run
    for part in unspent_parts(session, project):
        part.require_sound()
        kind = Kind.NOTE if part.kind == PartKind.NOTE else Kind.UPLOAD
        yield StoredFile(kind, folder.path_of(part), partial(folder.read_part, part))
    if latest and not latest.ended and latest.verdict is Verdict.PENDING:
        yield from (archive(Kind.CHECKPOINT, path) for path in folder.checkpoints(latest))
    for party in project.remaining:
        if party.withdrawn_digest and not session.get(WithdrawnList, (project.id, party.position)):  # which checks it
            raise DamagedError("A record in the linkage unit's database is missing.", code="damaged-row")
    if good is None:
        return
    for party in project.remaining:
        if terms.result is Delivery.PAIRS:
            check = partial(folder.check_pairs, good, party, row_type(terms).itemsize)
            at_best = Condition.SOUND if party.result else Condition.UNCHECKED
            yield StoredFile(Kind.PAIRS, folder.pairs_file(good, party.position), check, at_best)
        elif party.generation or not terms.standing:  # a party that has been added has none until its first run
            yield archive(Kind.KEYS, Generation.of(folder, good).keys_file(party.position))
        if kept := Generation.holding(folder, party):
            yield archive(Kind.PEOPLE, kept.people_file(party.position))
            if party.logged:
                yield archive(Kind.UNDO_LOG, kept.undo_log_file(party.position))
                yield archive(Kind.UNDO_LOG, Generation.of(folder, good).earlier_memory_file(party.position))
    if terms.standing:
        yield archive(Kind.MEMORY, Generation.of(folder, good).memory_file)
