"""What an owner can say about a file where the file does not show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from data_owner.cleaning import DateOrder


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Whatever is left out is taken from the file itself.

    `columns` maps a field of the schema to the headers of the columns that are joined into it.
    """

    id_column: str = "id"
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    encoding: str | None = None
    sheet: str | None = None
    date_order: DateOrder | None = None
