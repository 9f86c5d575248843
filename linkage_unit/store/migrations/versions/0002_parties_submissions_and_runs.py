"""Splits each project into project, parties, submissions and run. No file in the data folder is touched.

SQLite cannot turn foreign keys off inside a transaction, and dropping a table there deletes every row that refers to
it. So the rows are first copied into tables that have no keys, and the new tables are made only when the old are gone.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_REBUILT = ("chunks", "parties", "projects")  # each before the table that it refers to
_POSITION = "CASE role WHEN 'inviter' THEN 0 ELSE 1 END"

_COPIES = (
    """
    INSERT INTO projects (id, key_name, terms, created_at, expires_at, state)
    SELECT id, key_name, terms, created_at, expires_at,
        CASE WHEN state = 'invited' THEN 'inviting' WHEN state = 'agreeing' THEN 'agreeing'
             WHEN state IN ('done', 'failed') THEN 'closed' ELSE 'open' END
    FROM old_projects
    """,
    # A joiner had no row until it joined. Its seat now has one from the start, which holds the invitation.
    f"""
    INSERT INTO parties (project_id, position, name, token_digest, key_share, confirmation, downloaded,
        join_digest, invitation_expires_at, state)
    SELECT id, {_POSITION}, role, token_digest, key_share, confirmation, COALESCE(downloaded, 1 = 0),
        CASE role WHEN 'joiner' THEN join_digest END,
        CASE role WHEN 'joiner' THEN invitation_expires_at END,
        CASE WHEN token_digest IS NULL THEN 'invited' WHEN key_share IS NULL THEN 'joined'
             WHEN confirmation IS NULL THEN 'key-shared' ELSE 'confirmed' END
    FROM old_seats
    """,
    f"""
    INSERT INTO submissions (project_id, position, number, records, sealed_chunks, state)
    SELECT id, {_POSITION}, 1, COALESCE(records, 0), sealed_chunks,
        CASE WHEN state IN ('done', 'failed') THEN 'erased' WHEN sealed_chunks IS NULL THEN 'open' ELSE 'sealed' END
    FROM old_seats
    """,
    f"""
    INSERT INTO chunks (project_id, position, submission, number, records, digest, low, high, compared)
    SELECT project_id, {_POSITION}, 1, number, records, digest, low, high, compared FROM old_chunks
    """,
    """
    INSERT INTO runs (project_id, number, state, lease, claimable_at, attempts, progress,
        verdict, result_lease, outcome, failure)
    SELECT id, 1, state, lease, claimable_at, attempts, progress,
        COALESCE(verdict, 'pending'), result_lease, outcome, failure
    FROM old_projects WHERE state IN ('queued', 'matching', 'done', 'failed')
    """,
    """
    INSERT INTO run_submissions (project_id, run, position, submission)
    SELECT runs.project_id, 1, submissions.position, 1
    FROM runs JOIN submissions ON submissions.project_id = runs.project_id
    """,
)

_SEATS = """
    CREATE TABLE old_seats AS
    SELECT id, state, join_digest, invitation_expires_at, roles.role AS role,
        token_digest, key_share, confirmation, records, sealed_chunks, downloaded
    FROM projects CROSS JOIN (SELECT 'inviter' AS role UNION ALL SELECT 'joiner') AS roles
    LEFT JOIN parties ON parties.project_id = projects.id AND parties.role = roles.role
"""


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":  # a server that was left running must not write behind the copy
        op.execute("LOCK TABLE projects, parties, chunks")
    op.execute("CREATE TABLE old_projects AS SELECT * FROM projects")
    op.execute("CREATE TABLE old_chunks AS SELECT * FROM chunks")
    op.execute(_SEATS)
    for table in _REBUILT:
        op.drop_table(table)
    _create_tables()
    for statement in _COPIES:
        op.execute(statement)
    for table in ("old_projects", "old_seats", "old_chunks"):
        op.drop_table(table)


def _key(*numbers: str) -> list[sa.Column[Any]]:
    """A primary key: the project's ID, and these numbers."""
    project_id = sa.Column("project_id", sa.String(32), primary_key=True)
    return [project_id, *(sa.Column(name, sa.BigInteger, primary_key=True) for name in numbers)]


def _refers(columns: str, table: str, to: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(columns.split(), [f"{table}.{name}" for name in to.split()], ondelete="CASCADE")


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _create_tables() -> None:
    state = sa.String(16)
    op.create_table(
        "projects",
        sa.Column("id", sa.String(32), primary_key=True),
        *_required(sa.String(64), "key_name"),
        *_required(sa.Text, "terms"),
        *_required(state, "state"),
        *_required(sa.Double, "created_at", "expires_at"),
    )
    op.create_table(
        "parties",
        *_key("position"),
        *_required(sa.Text, "name"),
        *_required(state, "state"),
        *_optional(sa.LargeBinary, "join_digest", "token_digest"),
        *_optional(sa.Double, "invitation_expires_at"),
        *_optional(sa.Text, "key_share", "confirmation"),
        *_required(sa.Boolean, "downloaded"),
        sa.UniqueConstraint("project_id", "name"),
        _refers("project_id", "projects", "id"),
    )
    op.create_table(
        "submissions",
        *_key("position", "number"),
        *_required(state, "state"),
        *_required(sa.BigInteger, "records"),
        *_optional(sa.BigInteger, "sealed_chunks"),
        _refers("project_id position", "parties", "project_id position"),
    )
    op.create_table(
        "chunks",
        *_key("position", "submission", "number"),
        *_required(sa.BigInteger, "records", "low", "high"),
        *_required(sa.LargeBinary, "digest"),
        *_required(sa.Boolean, "compared"),
        _refers("project_id position submission", "submissions", "project_id position number"),
    )
    op.create_table(
        "runs",
        *_key("number"),
        *_required(state, "state", "verdict"),
        *_required(sa.BigInteger, "lease", "attempts"),
        *_optional(sa.Double, "claimable_at"),
        *_required(sa.Double, "progress"),
        *_optional(sa.BigInteger, "result_lease"),
        *_optional(sa.Text, "outcome", "failure"),
        _refers("project_id", "projects", "id"),
    )
    op.create_index("ix_runs_state", "runs", ["state"])
    op.create_table(
        "run_submissions",
        *_key("run", "position", "submission"),
        _refers("project_id run", "runs", "project_id number"),
        _refers("project_id position submission", "submissions", "project_id position number"),
    )
