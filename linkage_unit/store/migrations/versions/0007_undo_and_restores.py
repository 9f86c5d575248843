"""Makes room for drops, stamps, notes, undo, claims and amendments. It only adds columns and tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

_OPTIONAL: dict[str, dict[str, Any]] = {
    "parties": {
        "undoable": sa.BigInteger,
        "undo_digest": sa.LargeBinary,
        "earlier_histogram": sa.Text,
        "logged": sa.BigInteger,
        "repaired_at": sa.Double,
        "amendment": sa.BigInteger,
        "sponsor": sa.BigInteger,
        "inherited": sa.BigInteger,
        "has_withdrawn": sa.Boolean,
        "withdrawn_digest": sa.LargeBinary,
    },
    "submissions": {
        "stamp": sa.Text,
        "sealed_notes": sa.BigInteger,
        "sealed_claims": sa.BigInteger,
        "sealed_corrections": sa.BigInteger,
        "undoes": sa.BigInteger,
        "succeeds": sa.Boolean,
        "lost_run": sa.BigInteger,
        "lost_run_at": sa.Double,
    },
    "withdrawal_lists": {"dropped": sa.Boolean},
    "runs": {"public_id": sa.Text, "mended": sa.Boolean},
}


def upgrade() -> None:
    for table, columns in _OPTIONAL.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    op.create_table(
        "amendments",
        sa.Column("project_id", sa.String(32), sa.ForeignKey("projects.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("tag", sa.Text),
        sa.Column("acceptances", sa.Text),
        sa.Column("in_effect", sa.Boolean),
        sa.Column("proposed_at", sa.Double, nullable=False),
        sa.Column("checksum", sa.BigInteger),
    )
    op.create_table(
        "locked_tokens",
        sa.Column("project_id", sa.String(32), sa.ForeignKey("projects.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("digest", sa.LargeBinary, primary_key=True),
    )
    op.create_table(
        "withdrawn_lists",
        sa.Column("project_id", sa.String(32), primary_key=True),
        sa.Column("position", sa.BigInteger, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.Column("checksum", sa.BigInteger),
        sa.ForeignKeyConstraint(
            ["project_id", "position"], ["parties.project_id", "parties.position"], ondelete="CASCADE"
        ),
    )
    op.create_table(
        "attachments",
        sa.Column("project_id", sa.String(32), primary_key=True),
        *(sa.Column(name, sa.BigInteger, primary_key=True) for name in ("position", "submission")),
        sa.Column("kind", sa.String(16), primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("checksum", sa.BigInteger),
        sa.ForeignKeyConstraint(
            ["project_id", "position", "submission"],
            ["submissions.project_id", "submissions.position", "submissions.number"],
            ondelete="CASCADE",
        ),
    )
