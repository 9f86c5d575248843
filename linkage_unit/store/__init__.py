"""A database for state and a data folder for filters and results. Several processes may share the pair."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError
from sqlalchemy import URL, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from linkage_unit.store.database import Database, migrate
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.models import Installation
from plumbing.files import atomic_file
from protocol.errors import InputError, PivotlinkError

_FOLDER_VERSION = 1
_LABEL = "pivotlink.json"


@dataclass(frozen=True)
class Store:
    """All that a linkage unit keeps: a database, and the data folder that belongs to it."""

    database: Database
    folder: DataFolder


class _Label(BaseModel):
    version: int
    installation: str


@contextmanager
def open_store(data_dir: Path, database_url: str | None, *, create: bool = True) -> Iterator[Store]:
    """Opens the store, and migrates it to this release in one transaction.

    Without a `database_url`, the database is an SQLite file in the data folder. A folder that holds no store yet gets
    one if `create` is true, and is refused otherwise.
    """
    label_path = data_dir / _LABEL
    label = _read_label(label_path)
    if label is None and DataFolder(data_dir).project_ids():
        raise InputError(f"{label_path} is missing.", code="damaged-folder-label", path=label_path)
    if label is None and not create:
        raise InputError(
            f"{data_dir} is not the data folder of a linkage unit.", code="not-a-data-folder", path=data_dir
        )
    with _connected(data_dir, database_url) as store:
        store.database.require_sound()
        with store.database.write(exclusive=True) as session:
            migrate(session)
            _tie_together(session, store.folder, label_path, create=create)
        yield store


@contextmanager
def new_copy(source: Store, data_dir: Path, database_url: str | None) -> Iterator[Store]:
    """An empty store that is the same installation as `source`. Nothing else can open it unless the block ends well."""
    if data_dir.exists() and (not data_dir.is_dir() or any(data_dir.iterdir())):
        raise InputError(f"{data_dir} is not an empty folder.", code="folder-in-use", path=data_dir)
    with source.database.read() as session:
        installation = session.scalars(select(Installation.id)).one()
    with _connected(data_dir, database_url) as store:
        with store.database.write(exclusive=True) as session:
            migrate(session)
            if session.scalar(select(Installation.id)):
                raise InputError("The database is not empty.", code="database-in-use")
            session.add(Installation(id=installation))
        yield store
    _write_label(data_dir / _LABEL, installation)


@contextmanager
def _connected(data_dir: Path, database_url: str | None) -> Iterator[Store]:
    database = Database(database_url or URL.create("sqlite", database=str(data_dir.resolve() / "pivotlink.sqlite")))
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(PermissionError):  # a mounted volume may belong to another user; what is made in it is private
        data_dir.chmod(0o700)
    try:
        yield Store(database, DataFolder(data_dir))
    except DBAPIError as error:
        reason = str(error.orig).partition("\n")[0]
        raise PivotlinkError(
            f"The database cannot be used: {reason}.", code="unusable-database", reason=reason
        ) from None
    finally:
        database.engine.dispose()


def _read_label(path: Path) -> _Label | None:
    try:
        label = _Label.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise InputError(f"{path} is damaged.", code="damaged-folder-label", path=path) from None
    if label.version > _FOLDER_VERSION:
        raise InputError(
            f"{path.parent} was written by a later release of Pivotlink, or {path.name} is damaged.",
            code="later-data-folder",
            path=path.parent,
        )
    return label


def _write_label(path: Path, installation: str) -> None:
    with atomic_file(path, concurrent=True) as file:
        file.write(_Label(version=_FOLDER_VERSION, installation=installation).model_dump_json().encode())


def _tie_together(session: Session, folder: DataFolder, label_path: Path, *, create: bool) -> None:
    """With the wrong database, the sweep would take every project's files for leftovers."""
    installation = session.scalar(select(Installation.id))
    label = _read_label(label_path)  # under the lock: another process may just have written it
    if create and installation is None and not folder.project_ids():
        installation = secrets.token_hex(16)
        session.add(Installation(id=installation))
        _write_label(label_path, installation)
    elif label is None or label.installation != installation:
        raise InputError(
            f"The data folder {folder.root} and the database do not belong together, or one is damaged.",
            code="mismatched-store",
            path=folder.root,
        )
