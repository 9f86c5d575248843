"""Transactions that behave alike on SQLite and PostgreSQL."""

import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Engine, create_engine, delete, event, make_url, select, text
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.orm import Session, selectinload

from linkage_unit.store.archives import DamagedError
from linkage_unit.store.models import Attachment, AuditEntry, PartKind, Project, StoredChunk, StoredList, Submission
from linkage_unit.store.states import SubmissionState
from protocol.errors import InputError

# Loads a project's parties, amendments, submissions and runs with it, and so checks them.
WITH_ALL_ROWS = (selectinload(Project.parties), selectinload(Project.amendments), selectinload(Project.runs))

_LOCK_WAIT_SECONDS = 30  # far longer than any transaction: a wait this long means that its holder is stuck
_ADVISORY_LOCK = int.from_bytes(b"PVLK")
_IDLE_SECONDS = 60  # PostgreSQL ends a transaction that is silent this long, and so frees a vanished server's locks
_DAMAGED = "The linkage unit's database is damaged."
_SQLITE_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_MISNAMED = re.compile("no such (table|column)|has no column")  # SQLite's own check misses a bit flipped in a name

_Part = TypeVar("_Part", StoredChunk, StoredList, Attachment)


class Database:
    """Connections to an SQLite file or a PostgreSQL database, used through `read` and `write`."""

    def __init__(self, url: str | URL) -> None:
        self.engine = _engine(url)
        self._sqlite = self.engine.dialect.name == "sqlite"
        # SQLite has one writer, and makes the others poll. Threads of one process can queue instead.
        self._turn = threading.Lock() if self._sqlite else nullcontext()

    @contextmanager
    def read(self) -> Iterator[Session]:
        """A transaction that sees the whole database as it was at one moment, however many statements it takes."""
        with _naming_damage(), Session(self.engine) as session:
            postgresql = f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; {_timeouts()}"
            session.execute(text("BEGIN" if self._sqlite else postgresql))
            yield session

    @contextmanager
    def write(self, *, exclusive: bool = False) -> Iterator[Session]:
        """A transaction that is durable once the block ends. Exclusive ones run one at a time, across processes."""
        with _naming_damage(), self._turn, Session(self.engine, expire_on_commit=False) as session, session.begin():
            if self._sqlite:
                session.execute(text("BEGIN IMMEDIATE"))
            else:
                session.execute(text(_timeouts()))
                if exclusive:
                    session.execute(text(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})"))
            yield session

    def require_sound(self, table: str | None = None) -> None:
        """Has SQLite check its file, or one table with its indexes. PostgreSQL looks after its own."""
        if self._sqlite:
            with self.read() as session:
                if session.scalar(text(f"PRAGMA integrity_check({table or 1})")) != "ok":
                    raise DamagedError(_DAMAGED, code="damaged-database")


def is_away(error: BaseException) -> bool:
    """Whether the error means that the database cannot be used just now, or has ended the connection."""
    is_cut_off = isinstance(error, DBAPIError) and error.connection_invalidated
    return is_cut_off or isinstance(error, OperationalError | PoolTimeoutError)


def migrate(session: Session) -> None:
    """Applies the migrations that the database lacks, within the session's transaction."""
    config = Config(attributes={"connection": session.connection()})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        command.upgrade(config, "head")
    except CommandError:
        raise InputError(
            "The database was written by a later release of Pivotlink or by another program, or is damaged.",
            code="later-database",
        ) from None


def lock_project(session: Session, project_id: str) -> Project | None:
    """The project, if it exists, locked against every other writer until the transaction ends."""
    return session.get(Project, project_id, with_for_update=True)


def delete_project(session: Session, project_id: str) -> None:
    """Deletes a project's row, and with it every row below it. Its files are the caller's to remove afterwards."""
    session.execute(delete(Project).filter_by(id=project_id))


def parts_of(session: Session, table: type[_Part], submission: Submission) -> list[_Part]:
    """The submission's parts in that table, in the order of their kinds and numbers."""
    return list(session.scalars(select(table).filter_by(**submission.chunk_key).order_by(*table.__table__.primary_key)))


def delete_parts(session: Session, submission: Submission, *, notes: bool) -> None:
    """Deletes the rows of a submission's parts, with its `notes` or without, and leaves their files to the caller."""
    attachments = delete(Attachment) if notes else delete(Attachment).where(Attachment.kind != PartKind.NOTE)
    for statement in (delete(StoredChunk), delete(StoredList), attachments):
        session.execute(statement.filter_by(**submission.chunk_key))


def erase(session: Session, submission: Submission) -> None:
    """Leaves only the counts and the notes of a submission, unless that has been done."""
    if submission.state is not SubmissionState.ERASED:
        delete_parts(session, submission, notes=False)
        submission.state = SubmissionState.ERASED


def audit(session: Session, actor: str, action: str, subject: str) -> None:
    """Adds to the audit trail. The entry is committed with the act that it records, or not at all."""
    session.add(AuditEntry(actor=actor, action=action, subject=subject))


def _timeouts() -> str:
    """Set for each transaction, since a pooler may give each another connection."""
    return (
        f"SET LOCAL lock_timeout = '{_LOCK_WAIT_SECONDS}s'; "
        f"SET LOCAL idle_in_transaction_session_timeout = '{_IDLE_SECONDS}s'"
    )


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except (DBAPIError, LookupError, UnicodeDecodeError) as error:
        code = getattr(cause := getattr(error, "orig", None), "sqlite_errorcode", 0) & 0xFF
        is_misnamed = code == sqlite3.SQLITE_ERROR and _MISNAMED.search(str(cause))
        # SQLAlchemy raises a bare `LookupError` for a state that is none of ours, before the row's checksum is read.
        # And SQLite's complaint about a damaged table may quote bytes that are no text.
        if code in _SQLITE_DAMAGED or is_misnamed or type(error) in (LookupError, UnicodeDecodeError):
            raise DamagedError(_DAMAGED, code="damaged-database") from None
        raise


def _engine(address: str | URL) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise InputError("The database URL cannot be read.", code="unreadable-database-url") from None
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        engine = create_engine(url, hide_parameters=True, max_overflow=-1, connect_args={"timeout": _LOCK_WAIT_SECONDS})
        event.listen(engine, "connect", _set_up_sqlite)
        return engine
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError("The database must be an SQLite file or PostgreSQL.", code="unsupported-database")
    try:
        from linkage_unit.store.postgresql import engine_for
    except ImportError:
        raise InputError("PostgreSQL needs its driver.", code="no-postgresql-driver") from None
    return engine_for(url)


def _set_up_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `read` and `write` begin their own transactions
    connection.text_factory = lambda stored: stored.decode(errors="replace")  # damage is left to the row's checksum
    # The rollback journal stays: a write-ahead log keeps deleted rows, and can corrupt before SQLite 3.51.3.
    for pragma in ("foreign_keys = ON", "secure_delete = ON", "synchronous = EXTRA"):
        connection.execute(f"PRAGMA {pragma}")
