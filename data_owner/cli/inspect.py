"""The commands that look at a file and send nothing, and the options that say how to read one."""

from typing import Annotated

import typer

from data_owner.reading import DateOrder, ReadOptions
from protocol.errors import InputError

_PANEL = "Reading the file"

IdColumn = Annotated[
    str, typer.Option("--id-column", metavar="HEADER", help="The column of your own IDs.", rich_help_panel=_PANEL)
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FIELD=HEADER",
        help="Take a field from a column of another name. FIELD=A+B joins columns. May be repeated.",
        rich_help_panel=_PANEL,
    ),
]
TextEncoding = Annotated[
    str | None,
    typer.Option(
        "--encoding",
        metavar="NAME",
        help="The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.",
        rich_help_panel=_PANEL,
    ),
]
Sheet = Annotated[
    str | None, typer.Option("--sheet", metavar="NAME", help="The sheet of a workbook.", rich_help_panel=_PANEL)
]
DateOrderOption = Annotated[
    DateOrder | None,
    typer.Option(
        "--date-order",
        case_sensitive=False,
        help="The order of day, month and year, where the dates do not show it.",
        rich_help_panel=_PANEL,
    ),
]


def read_options(
    id_column: str, column: list[str] | None, encoding: str | None, sheet: str | None, date_order: DateOrder | None
) -> ReadOptions:
    columns: dict[str, list[str]] = {}
    for mapping in column or []:
        field, _, header = (part.strip() for part in mapping.partition("="))
        if not field or not header:
            raise InputError(f"--column takes FIELD=HEADER, such as --column surname=LastName, not {mapping!r}.")
        columns.setdefault(field, []).append(header)
    return ReadOptions(id_column=id_column, columns=columns, encoding=encoding, sheet=sheet, date_order=date_order)
