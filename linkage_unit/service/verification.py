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
from linkage_unit.store.models import Project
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


def findings(store: Store) -> Iterator[Finding]:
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
            check = partial(folder.check_pairs, good, party, row_type(terms).itemsize)
            at_best = Condition.SOUND if party.result else Condition.UNCHECKED
            yield _File(Kind.PAIRS, folder.pairs_file(good, party.position), check, at_best)
        else:
            yield archive(Kind.KEYS, Generation.of(folder, good).keys_file(party.position))
        if kept := Generation.holding(folder, party):
            yield archive(Kind.PEOPLE, kept.people_file(party.position))
    if terms.standing:
        yield archive(Kind.MEMORY, Generation.of(folder, good).memory_file)
