"""The commands that look at a file and send nothing, and the options that say how to read one."""

from pathlib import Path
from typing import Annotated

import typer

from data_owner.advice import COMMAND_LINE
from data_owner.api import inspecting
from data_owner.records.inspection import as_text
from data_owner.records.reading import DateOrder, read_options
from protocol.errors import InputError

_PANEL = "Reading the file"

_File = Annotated[Path, typer.Argument(metavar="FILE", help="Your records: CSV, TSV, xlsx or Parquet.")]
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


def parse_columns(mappings: list[str] | None) -> dict[str, list[str]]:
    """Each field's headers, from the values of --column."""
    columns: dict[str, list[str]] = {}
    for mapping in mappings or []:
        field, _, header = (part.strip() for part in mapping.partition("="))
        if not field or not header:
            raise InputError(
                f"--column takes FIELD=HEADER, such as --column surname=LastName, not {mapping!r}.", code="bad-flag"
            )
        columns.setdefault(field, []).append(header)
    return columns


def schema(file: _File, id_column: IdColumn = "id", encoding: TextEncoding = None, sheet: Sheet = None) -> None:
    """Draft a schema.toml from a file, on standard output."""
    typer.echo(
        inspecting.draft_schema(file, read_options(id_column, encoding=encoding, sheet=sheet), COMMAND_LINE), nl=False
    )


def check(
    file: _File,
    schema: Annotated[Path, typer.Option(metavar="FILE", help="The schema.toml that both owners agree on.")],
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with plots.")] = None,
    id_column: IdColumn = "id",
    column: Columns = None,
    encoding: TextEncoding = None,
    sheet: Sheet = None,
    date_order: DateOrderOption = None,
) -> None:
    """Show what would be encoded, set aside or at risk. Sends nothing."""
    options = read_options(id_column, parse_columns(column), encoding, sheet, date_order)
    examination = inspecting.check(file, schema, options, COMMAND_LINE)
    typer.echo(as_text(examination))
    if report:
        inspecting.write_report(examination, report, schema)
        typer.echo(f"The report is in {report}. It shows values from the file, so keep it to yourself.", err=True)
