"""Makes room for checksums. What is stored already has none, and is read as before."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for table in ("api_keys", "projects", "parties", "submissions", "chunks", "withdrawal_lists", "runs"):
        op.add_column(table, sa.Column("checksum", sa.BigInteger))
    op.add_column("parties", sa.Column("result", sa.Text))
