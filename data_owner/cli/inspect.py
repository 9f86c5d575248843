"""The commands that look at a file and send nothing."""

from pathlib import Path
from typing import Annotated

import typer

from data_owner.advice import COMMAND_LINE
from data_owner.api import inspecting
from data_owner.cli.output import Overwrite
from data_owner.cli.reading import File, reads_a_file
from data_owner.cli.terminal import passphrase_of, say
from data_owner.records.reading import Reading


@reads_a_file
def schema(reading: Reading, file: File) -> None:
    """Draft a schema.toml from a file, on standard output."""
    typer.echo(inspecting.draft_schema(file, on_note=say, **reading), nl=False)


@reads_a_file
def check(
    reading: Reading,
    file: File,
    schema: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The schema.toml that the owners agree on.")
    ] = None,
    home: Annotated[Path | None, typer.Option(metavar="DIR", help="Use the schema of this project instead.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Also fail on any warning that links will suffer.")] = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with plots.")] = None,
    shareable: Annotated[
        bool,
        typer.Option(
            "--shareable/--with-values", help="Whether the report leaves out the file's values and small counts."
        ),
    ] = True,
    overwrite: Overwrite = False,
) -> None:
    """Show what would be encoded, set aside or at risk. Sends nothing."""
    passphrase = passphrase_of(home)
    findings, refusal = inspecting.look(
        file,
        schema,
        home,
        inspecting.claim_report(report, file, schema, overwrite=overwrite),
        reading,
        strict=strict,
        shareable=shareable,
        face=COMMAND_LINE,
        passphrase=passphrase,
    )
    typer.echo(findings.text)
    if report:
        care = "It can be passed on." if shareable else "It shows values from the file, so keep it to yourself."
        say(f"The report is in {report}. {care}")
    if refusal:
        raise refusal
