"""The commands that look at a file and send nothing."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

import data_owner
from data_owner.api import inspecting
from data_owner.cli import answers
from data_owner.cli.options import Overwrite, ProfileOption
from data_owner.cli.reading import File, reads_a_file
from data_owner.cli.terminal import passphrase_of, say
from data_owner.messages.catalogue import COMMAND_LINE
from data_owner.messages.outcomes import small_share
from data_owner.reading import Reading


@reads_a_file
def schema(reading: Reading, file: File) -> None:
    """Draft a schema.toml from a file, on standard output."""
    draft = inspecting.draft_schema(file, on_note=say, **reading)
    typer.echo(draft, nl=False)
    answers.report(schema=str(draft))


@reads_a_file
def check(
    reading: Reading,
    file: File,
    schema: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The schema.toml that the owners agree on.")
    ] = None,
    profile: ProfileOption = None,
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
        profile=profile,
        strict=strict,
        shareable=shareable,
        face=COMMAND_LINE,
        passphrase=passphrase,
    )
    typer.echo(findings.text)
    answers.report(**answers.fields_of(findings, "notes", "warnings"), report=report)
    answers.ANSWER.notes += [*findings.notes, *findings.warnings]
    if report:
        care = "It can be passed on." if shareable else "It shows values from the file, so keep it to yourself."
        say(f"The report is in {report}. {care}")
    if refusal:
        raise refusal


@reads_a_file
def dedupe(
    reading: Reading,
    file: File,
    schema: Annotated[Path, typer.Option(metavar="FILE", help="The schema.toml that names the fields to compare.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write id,person, as CSV.")],
    profile: ProfileOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the rows of one file that are the same person. Sends nothing."""
    found = data_owner.dedupe(
        file, schema=schema, profile=profile, out=out, overwrite=overwrite, on_note=say, **reading
    )
    answers.report(**answers.fields_of(found), ids=len(found.rows), out=out)
    say("\n".join([*_summary(found), f"Each ID's person is in {out}."]))


def _summary(found: data_owner.Duplicates) -> Iterator[str]:
    yield f"IDs: {len(found.rows):,}. People: {found.people:,}. Groups of duplicates merged: {found.merged:,}."
    if (share := found.false_merge_share) is not None:
        yield (
            f"Estimated share of false merges: {small_share(share)}. "
            "The estimate cannot see relatives whose records are all but equal, so look before you join their charts."
        )
    if found.undecided:
        yield f"Pairs that may be one person, left apart for want of evidence: {found.undecided:,}."
    if found.relatives:
        yield f"Pairs left apart as twins, or as a parent and child of one name: {found.relatives:,}."
