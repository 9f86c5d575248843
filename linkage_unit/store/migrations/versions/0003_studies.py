"""Makes room for studies. It only adds columns and a table, and touches no file."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_OPTIONAL = {
    "projects": ("failure",),
    "parties": ("inviter_key_share", "inviter_confirmation", "wrapped_key", "generation"),
}
_COUNTS = (
    ("parties", "people", "0"),
    ("submissions", "withdrawals", "0"),
    ("submissions", "sealed_lists", "0"),
    ("runs", "parties", "2"),
)


def upgrade() -> None:
    for table, names in _OPTIONAL.items():
        for name in names:
            op.add_column(table, sa.Column(name, sa.Text))
    for table, name, value in _COUNTS:
        op.add_column(table, sa.Column(name, sa.BigInteger, nullable=False, server_default=value))
    op.add_column("submissions", sa.Column("checksums", sa.LargeBinary))
    op.create_table(
        "withdrawal_lists",
        sa.Column("project_id", sa.String(32), primary_key=True),
        *(sa.Column(name, sa.BigInteger, primary_key=True) for name in ("position", "submission", "number")),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["project_id", "position", "submission"],
            ["submissions.project_id", "submissions.position", "submissions.number"],
            ondelete="CASCADE",
        ),
    )
