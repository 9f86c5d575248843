"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _party_key() -> list[sa.Column[str]]:
    return [
        sa.Column("project_id", sa.String(32), sa.ForeignKey("projects.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("role", sa.String(16), primary_key=True),
    ]


def upgrade() -> None:
    op.create_table("installation", sa.Column("id", sa.String(32), primary_key=True))
    op.create_table(
        "api_keys",
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("digest", sa.LargeBinary, nullable=False, unique=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("revoked_at", sa.Double),
    )
    op.create_table(
        "projects",
        sa.Column("id", sa.String(32), primary_key=True),
        sa.Column("key_name", sa.String(64), nullable=False),
        sa.Column("terms", sa.Text, nullable=False),
        sa.Column("state", sa.String(16), nullable=False, index=True),
        sa.Column("join_digest", sa.LargeBinary, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("invitation_expires_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
        sa.Column("lease", sa.BigInteger, nullable=False),
        sa.Column("claimable_at", sa.Double),
        sa.Column("attempts", sa.BigInteger, nullable=False),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("verdict", sa.String(16)),
        sa.Column("result_lease", sa.BigInteger),
        sa.Column("outcome", sa.Text),
        sa.Column("failure", sa.Text),
    )
    op.create_table(
        "parties",
        *_party_key(),
        sa.Column("token_digest", sa.LargeBinary, nullable=False),
        sa.Column("key_share", sa.Text),
        sa.Column("confirmation", sa.Text),
        sa.Column("records", sa.BigInteger, nullable=False),
        sa.Column("sealed_chunks", sa.BigInteger),
        sa.Column("downloaded", sa.Boolean, nullable=False),
    )
    op.create_table(
        "chunks",
        *_party_key(),
        sa.Column("number", sa.BigInteger, primary_key=True),
        sa.Column("records", sa.BigInteger, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("low", sa.BigInteger, nullable=False),
        sa.Column("high", sa.BigInteger, nullable=False),
        sa.Column("compared", sa.Boolean, nullable=False),
    )
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False, index=True),
    )
