"""Who is in which file of a task, and what happens to their records."""

from collections.abc import Sequence
from typing import NamedTuple

from linkage_bench.people.errors import ErrorKind


class Side(NamedTuple):
    """A file. Each member has one row with errors at `first_copy_rate`, and the other rows repeat members."""

    name: str
    members: range
    rows: int
    first_copy_rate: float

    @property
    def repeats(self) -> int:
        return self.rows - len(self.members)

    @property
    def id_prefix(self) -> str:
        return self.name[0].upper()


class Plan(NamedTuple):
    """Both files. `error_rate` is that of a repeated row, and `missing` the share of blanks in any row."""

    sides: tuple[Side, Side]
    fields: Sequence[str]
    errors: Sequence[ErrorKind]
    error_rate: float
    missing: float

    @property
    def people(self) -> int:
        return self.sides[-1].members.stop
