"""The commands that look at a file and send nothing."""

from pathlib import Path
from typing import Annotated

import typer

from data_owner.advice import COMMAND_LINE
from data_owner.api import inspecting
from data_owner.cli.reading import File, reads_a_file
from data_owner.records.inspection import as_text
from data_owner.records.reading import Reading, read_options


@reads_a_file
def schema(reading: Reading, file: File) -> None:
    """Draft a schema.toml from a file, on standard output."""
    typer.echo(inspecting.draft_schema(file, read_options(**reading), COMMAND_LINE), nl=False)


@reads_a_file
def check(
    reading: Reading,
    file: File,
    schema: Annotated[Path, typer.Option(metavar="FILE", help="The schema.toml that both owners agree on.")],
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with plots.")] = None,
) -> None:
    """Show what would be encoded, set aside or at risk. Sends nothing."""
    examination = inspecting.check(file, schema, read_options(**reading), COMMAND_LINE)
    typer.echo(as_text(examination))
    if report:
        inspecting.write_report(examination, report, schema)
        typer.echo(f"The report is in {report}. It shows values from the file, so keep it to yourself.", err=True)
