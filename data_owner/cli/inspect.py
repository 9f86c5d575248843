"""The commands that look at a file and send nothing, and the options that say how to read one."""

from pathlib import Path
from typing import Annotated

import typer

from data_owner.inspection import as_html, as_text, draft_schema, examine
from data_owner.private_files import replacing
from data_owner.reading import DateOrder, ReadOptions, load_schema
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


def schema(file: _File, id_column: IdColumn = "id", encoding: TextEncoding = None, sheet: Sheet = None) -> None:
    """Draft a schema.toml from a file, on standard output."""
    typer.echo(draft_schema(file, ReadOptions(id_column=id_column, encoding=encoding, sheet=sheet)), nl=False)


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
    examination = examine(file, load_schema(schema), read_options(id_column, column, encoding, sheet, date_order))
    typer.echo(as_text(examination))
    if report:
        if report.exists() and (not report.is_file() or report.samefile(file) or report.samefile(schema)):
            raise InputError(f"The report must not replace {report}. Give --report another name, such as check.html.")
        with replacing(report) as page:
            page.write(as_html(examination).encode())
        typer.echo(f"The report is in {report}. It shows values from the file, so keep it to yourself.", err=True)
