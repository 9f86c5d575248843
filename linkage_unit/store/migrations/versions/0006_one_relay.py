"""Moves the key share and the confirmation of a pair's inviter to its partner's row, which is where a study has them.

Only in a pair does the row at position 0 hold a key share. No file is touched.
"""

import sqlalchemy as sa
from alembic import op

from linkage_unit.store.checked_rows import checksum_of

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    connection = op.get_bind()
    if connection.dialect.name == "postgresql":  # a server that was left running must not write behind the move
        op.execute("LOCK TABLE parties")
    parties = sa.Table("parties", sa.MetaData(), autoload_with=connection, resolve_fks=False)
    rows = {(row["project_id"], row["position"]): row for row in connection.execute(parties.select()).mappings()}
    for (project_id, position), inviter in rows.items():
        if position == 0 and inviter["key_share"] and (partner := rows.get((project_id, 1))):
            share, confirmation = inviter["key_share"], inviter["confirmation"]
            _update(parties, partner, inviter_key_share=share, inviter_confirmation=confirmation)
            _update(parties, inviter, key_share=None, confirmation=None, state="joined")


def _update(parties: sa.Table, row: sa.RowMapping, **changes: object) -> None:
    """A sound row stays sound and a damaged one stays damaged, because its checksum is as far off as it was."""
    if (stored := row["checksum"]) is not None:
        before = {str(name): value for name, value in row.items()}
        changes["checksum"] = stored ^ checksum_of(before) ^ checksum_of(before | changes)
    op.execute(parties.update().filter_by(project_id=row["project_id"], position=row["position"]).values(changes))
