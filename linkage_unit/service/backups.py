"""Copying a whole store while servers run, which serves both to make a backup and to restore one.

Projects share nothing, so each is copied as it was at one moment of its own, and no lock is held meanwhile. A run's
files never change, and every file has a checksum. So a copy is whole once all that the rows call for is sound.
"""

import shutil
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import Table, insert, select
from sqlalchemy.orm import Session

from linkage_unit.service.oversight import audit_trail
from linkage_unit.service.verification import Condition, Finding, Kind, condition_of, files_of
from linkage_unit.store import Store, new_copy
from linkage_unit.store.archives import DamagedError, expecting, make_folder
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.models import ApiKey, AuditEntry, Base, Project
from plumbing.files import atomic_file

_Rows = dict[Table, list[dict[Any, Any]]]

_ENTRIES_PER_WRITE = 1_000


def copy_store(source: Store, data_dir: Path, database_url: str | None) -> list[Finding]:
    """Copies the store to an empty folder and an empty database, and returns what was found damaged or missing."""
    with source.database.read() as session:
        project_ids = list(session.scalars(select(Project.id).order_by(Project.created_at)))
    with new_copy(source, data_dir, database_url) as target:
        faults = [fault for project_id in project_ids for fault in _copy_project(source, target, project_id)]
        with source.database.read() as session:
            keys = _rows(session, Base.metadata.tables[ApiKey.__tablename__])
        _insert(target, keys)
        _copy_audit_trail(source, target)
    return faults


def _copy_project(source: Store, target: Store, project_id: str) -> list[Finding]:
    """A file that fails may have been erased or replaced just then. It is a fault if it fails twice running."""
    earlier: list[Finding] = []
    while True:
        try:
            with source.database.read() as session:
                project, rows = session.get(Project, project_id), _rows_of_project(session, project_id)
                files = list(files_of(session, target.folder, project)) if project else []
        except DamagedError:
            target.folder.remove_project(project_id)
            return [Finding(project_id, Kind.ROWS, None, Condition.DAMAGED)]
        failed = {fault.path for fault in earlier}
        originals = [source.folder.root / file.path.relative_to(target.folder.root) for file in files]
        for file, original in zip(files, originals, strict=True):
            if original in failed or not file.path.exists():
                _copy_file(original, file.path, target.folder)
        faults = [
            Finding(project_id, file.kind, original, condition)
            for file, original in zip(files, originals, strict=True)
            if (condition := condition_of(file)) is not file.at_best
        ]
        if all(fault.path in failed for fault in faults):
            target.folder.keep_only(project_id, [file.path for file in files], lambda: None)
            _insert(target, rows)
            return faults
        earlier = faults


def _copy_file(original: Path, copy: Path, folder: DataFolder) -> None:
    for parent in reversed(copy.relative_to(folder.root).parents[:-1]):
        make_folder(folder.root / parent)
    with (
        suppress(DamagedError),
        expecting("A file", original),
        original.open("rb") as content,
        atomic_file(copy) as file,
    ):
        shutil.copyfileobj(content, file)


def _copy_audit_trail(source: Store, target: Store) -> None:
    """The target numbers the entries afresh, so that its own counter goes on after them."""
    table, entries = Base.metadata.tables[AuditEntry.__tablename__], audit_trail(source, None)
    names = [column.name for column in table.c if not column.primary_key]
    while page := [{name: getattr(entry, name) for name in names} for entry in islice(entries, _ENTRIES_PER_WRITE)]:
        _insert(target, {table: page})


def _rows_of_project(session: Session, project_id: str) -> _Rows:
    rows = _rows(session, Base.metadata.tables[Project.__tablename__], Project.id == project_id)
    for table in Base.metadata.sorted_tables:
        if "project_id" in table.c:
            rows |= _rows(session, table, table.c.project_id == project_id)
    return rows


def _rows(session: Session, table: Table, *conditions: Any) -> _Rows:
    """As they are stored, with their checksums."""
    return {table: [dict(row) for row in session.execute(select(table).where(*conditions)).mappings()]}


def _insert(target: Store, rows: _Rows) -> None:
    with target.database.write() as session:
        for table, own in rows.items():
            if own:
                session.execute(insert(table), own)
