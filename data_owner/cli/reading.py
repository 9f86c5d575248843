"""The flags that say how to read a file, stated once for every command that reads one."""

from collections.abc import Callable
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from data_owner.messages.remedies import ROW_NUMBERS
from data_owner.reading import DateOrder, DayNumbers, HiddenRows, Quotes, Reading
from protocol.errors import InputError

File = Annotated[
    Path, typer.Argument(metavar="FILE", help="Your records: CSV, TSV, xlsx, Parquet, SAS, SPSS, Stata or FHIR NDJSON.")
]


def _flag(metavar: str | None, description: str) -> Any:
    return typer.Option(metavar=metavar, help=description, case_sensitive=False, rich_help_panel="Reading the file")


def _reading(
    *,
    id_column: Annotated[str, _flag("HEADER", f'The column of your own IDs, or "{ROW_NUMBERS}".')] = "id",
    person_column: Annotated[
        str | None, _flag("HEADER", "Rows with the same value in this column are one person.")
    ] = None,
    column: Annotated[
        list[str] | None,
        _flag("FIELD=HEADER", "Take a field from a column of another name. FIELD=A+B joins columns. May be repeated."),
    ] = None,
    recode: Annotated[
        list[str] | None, _flag("FIELD:FROM=TO", "Read one value as another, such as sex:1=M. May be repeated.")
    ] = None,
    without: Annotated[list[str] | None, _flag("FIELD", "This file lacks that field. May be repeated.")] = None,
    accept: Annotated[
        list[str] | None, _flag("FIELD", "Take that field as it is, though it looks wrong. May be repeated.")
    ] = None,
    encoding: Annotated[
        str | None, _flag("NAME", "The text encoding, if it is not UTF-8, UTF-16 or Windows-1252.")
    ] = None,
    sheet: Annotated[
        str | None, _flag("NAME", "The sheet of a workbook, or the member of a SAS transport file.")
    ] = None,
    hidden_rows: Annotated[
        HiddenRows | None, _flag(None, "Leave out the rows that a sheet hides, or read them too.")
    ] = None,
    quotes: Annotated[
        Quotes | None, _flag(None, "Quotation marks are ordinary characters (text), or they enclose cells (csv).")
    ] = None,
    date_order: Annotated[
        DateOrder | None, _flag(None, "The order of day, month and year, where the dates do not show it.")
    ] = None,
    day_numbers: Annotated[
        DayNumbers | None, _flag(None, "Dates are counts of days: Excel's, from 1960 (sas) or from 1970 (unix).")
    ] = None,
) -> Reading:
    return Reading(
        id_column=id_column,
        person_column=person_column,
        columns=_columns(column or []),
        recode=recode,
        without=without,
        accept=accept,
        encoding=encoding,
        sheet=sheet,
        hidden_rows=hidden_rows,
        quotes=quotes,
        date_order=date_order,
        day_numbers=day_numbers,
    )


def reads_a_file(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the reading flags, and passes it their values as its first argument."""
    flags = signature(_reading).parameters

    @wraps(command)
    def run(**values: Any) -> None:
        command(_reading(**{name: values.pop(name) for name in flags}), **values)

    _, *own = signature(command).parameters.values()
    vars(run)["__signature__"] = Signature([*own, *flags.values()])  # which is all that typer reads
    return run


def _columns(mappings: list[str]) -> dict[str, list[str]]:
    columns: dict[str, list[str]] = {}
    for mapping in mappings:
        field, _, header = (part.strip() for part in mapping.partition("="))
        if not field or not header:
            raise InputError(
                f"--column takes FIELD=HEADER, such as --column surname=LastName, not {mapping!r}.", code="bad-flag"
            )
        columns.setdefault(field, []).append(header)
    return columns
