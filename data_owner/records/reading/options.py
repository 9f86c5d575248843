"""What an owner can say about a file where the file does not show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from protocol.errors import InputError


class DateOrder(StrEnum):
    """The order of day, month and year in a date such as 03/04/50."""

    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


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


def read_options(
    id_column: str = "id",
    columns: Mapping[str, str | Sequence[str]] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    date_order: str | None = None,
) -> ReadOptions:
    """The options from the loose forms that users give them in."""
    if date_order is not None and date_order not in list(DateOrder):
        raise InputError(f"The date order must be one of: {', '.join(DateOrder)}.", code="bad-date-order")
    return ReadOptions(
        id_column=id_column,
        columns={name: _as_list(headers) for name, headers in (columns or {}).items()},
        encoding=encoding,
        sheet=sheet,
        date_order=DateOrder(date_order) if date_order else None,
    )


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
