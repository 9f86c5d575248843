"""A checksum in each row. SQLite has none of its own, and would give out a changed token, time or histogram as good.

A row whose checksum is null passes, and gets one when it is next written. Release 1's rows have none, and whatever
changes a row by SQL, a migration included, must set it to null or work it out with `checksum_of`.
"""

import zlib
from collections.abc import Mapping
from enum import Enum
from numbers import Real
from typing import Any, ClassVar

from sqlalchemy import event
from sqlalchemy.orm import Mapped

from linkage_unit.store.archives import DamagedError


class CheckedRow:
    """A row that is given its checksum whenever it is written."""

    __table__: ClassVar[Any]

    checksum: Mapped[int | None]

    def require_sound(self, *_: object) -> None:
        """Raises `DamagedError` unless the row is as it was written."""
        if self.checksum is not None and self.checksum != _checksum(self):
            raise DamagedError("A record in the linkage unit's database is damaged.", code="damaged-row")


@event.listens_for(CheckedRow, "before_insert", propagate=True)
def _sum_new_row(_mapper: object, _connection: object, row: CheckedRow) -> None:
    for column in row.__table__.columns:  # SQLAlchemy would fill in the defaults only after this
        if (default := column.default) is not None and getattr(row, column.name) is None:
            setattr(row, column.name, default.arg(None) if default.is_callable else default.arg)
    row.checksum = _checksum(row)


@event.listens_for(CheckedRow, "before_update", propagate=True)
def _sum_changed_row(_mapper: object, _connection: object, row: CheckedRow) -> None:
    row.checksum = _checksum(row)


def checksum_of(columns: Mapping[str, object]) -> int:
    """Of a row's values by column. Nulls are left out, so that a migration can add a column that is null at first."""
    names = sorted(columns.keys() - {"checksum"})
    values = [(name, _plain(value)) for name in names if (value := columns[name]) is not None]
    return zlib.crc32(ascii(values).encode())


def _checksum(row: CheckedRow) -> int:
    return checksum_of({column.name: getattr(row, column.name) for column in row.__table__.columns})


def _plain(value: object) -> object:
    """The same for a value that is about to be written as for that value read back, such as 1 and 1.0."""
    if isinstance(value, Enum):
        return value.value
    return float(value) + 0.0 if isinstance(value, Real) else value  # the sum turns -0.0 into 0.0
