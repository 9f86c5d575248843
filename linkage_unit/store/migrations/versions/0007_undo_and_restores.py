"""Makes room for drops, stamps, notes, undo and claims. It only adds columns and a table, and touches no file."""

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
    },
    "submissions": {
        "stamp": sa.Text,
        "sealed_notes": sa.BigInteger,
        "sealed_claims": sa.BigInteger,
        "undoes": sa.BigInteger,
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
