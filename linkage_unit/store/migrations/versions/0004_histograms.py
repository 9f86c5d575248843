"""Makes room for match keys, with one more column."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("parties", sa.Column("histogram", sa.Text))
