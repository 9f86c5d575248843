"""Transactions that behave alike on SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Engine, create_engine, event, make_url, select, text
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session

from linkage_unit.store.models import AuditEntry, Project, StoredChunk
from protocol.errors import InputError
from protocol.messages import Role

_LOCK_WAIT_SECONDS = 30
_ADVISORY_LOCK = int.from_bytes(b"PVLK")
_URL_FORMS = "sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE"


class Database:
    def __init__(self, url: str | URL) -> None:
        self.engine = _engine(url)
        self._sqlite = self.engine.dialect.name == "sqlite"
        # SQLite has one writer, and makes the others poll. Threads of one process can queue instead.
        self._turn = threading.Lock() if self._sqlite else nullcontext()

    @contextmanager
    def read(self) -> Iterator[Session]:
        with Session(self.engine) as session:
            if self._sqlite:
                session.execute(text("BEGIN"))
            yield session

    @contextmanager
    def write(self, *, exclusive: bool = False) -> Iterator[Session]:
        """A transaction that is durable once the block ends. Exclusive ones run one at a time, across processes."""
        with self._turn, Session(self.engine, expire_on_commit=False) as session, session.begin():
            if self._sqlite:
                session.execute(text("BEGIN IMMEDIATE"))
            else:
                session.execute(text(f"SET LOCAL lock_timeout = '{_LOCK_WAIT_SECONDS}s'"))
                if exclusive:
                    session.execute(text(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})"))
            yield session


def migrate(session: Session) -> None:
    config = Config(attributes={"connection": session.connection()})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError:
        raise InputError(
            "The database was written by a later release of Pivotlink, or by another program. "
            "Upgrade Pivotlink, or name another database."
        ) from None


def lock_project(session: Session, project_id: str) -> Project | None:
    return session.get(Project, project_id, with_for_update=True)


def chunks_of(session: Session, project_id: str, role: Role) -> list[StoredChunk]:
    query = select(StoredChunk).filter_by(project_id=project_id, role=role).order_by(StoredChunk.number)
    return list(session.scalars(query))


def audit(session: Session, actor: str, action: str, subject: str) -> None:
    """The entry is committed with the act that it records, or not at all."""
    session.add(AuditEntry(actor=actor, action=action, subject=subject))


def _engine(address: str | URL) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise InputError(f"The database URL cannot be read. Write {_URL_FORMS}.") from None
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        engine = create_engine(url, hide_parameters=True, max_overflow=-1, connect_args={"timeout": _LOCK_WAIT_SECONDS})
        event.listen(engine, "connect", _set_up_sqlite)
        return engine
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError(f"The database must be an SQLite file or PostgreSQL. Write {_URL_FORMS}.")
    url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
    try:
        return create_engine(url, hide_parameters=True, pool_pre_ping=True)
    except ImportError:
        raise InputError('PostgreSQL needs its driver. In the checkout, run: pip install ".[postgres]"') from None


def _set_up_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `read` and `write` begin their own transactions
    # The rollback journal stays: a write-ahead log keeps deleted rows, and can corrupt before SQLite 3.51.3.
    for pragma in ("foreign_keys = ON", "secure_delete = ON", "synchronous = EXTRA"):
        connection.execute(f"PRAGMA {pragma}")
