"""`data-owner link`."""

from pathlib import Path
from typing import Annotated

import typer

import data_owner
from data_owner.cli import wording
from data_owner.cli.inspect import Columns, DateOrderOption, IdColumn, Sheet, TextEncoding, parse_columns
from data_owner.cli.project import HomeOption
from data_owner.cli.terminal import progress, say
from data_owner.client.transport import RETRY_SECONDS


def link(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the matches, as CSV.")],
    home: HomeOption,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="Your records. Once they are sent, it may be left out.")
    ] = None,
    id_column: IdColumn = "id",
    column: Columns = None,
    encoding: TextEncoding = None,
    sheet: Sheet = None,
    date_order: DateOrderOption = None,
    retry_for: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to keep trying when the linkage unit is away.")
    ] = RETRY_SECONDS,
) -> None:
    """Encode and upload a file, wait, and write the matches. Run again, it carries on where it stopped."""
    with progress() as on_progress:
        result = data_owner.link(
            file,
            out=out,
            home=home,
            id_column=id_column,
            columns=parse_columns(column),
            encoding=encoding,
            sheet=sheet,
            date_order=date_order,
            retry_for=retry_for,
            on_note=say,
            on_progress=on_progress,
        )
    say(f"{wording.summary(result)}\nThe matches are in {out}.")
