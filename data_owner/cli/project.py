"""The commands that start, show and end a project."""

import getpass
import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import data_owner
from data_owner.cli import wording
from data_owner.cli.terminal import say
from data_owner.keys.invitation import MAX_INVITATION_BYTES, is_complete
from protocol.errors import InputError
from protocol.terms import Measure, Method, Pairing

HomeOption = Annotated[
    Path, typer.Option(metavar="DIR", help="Your private folder for this project: its keys and its progress.")
]
CaFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Trust this private certificate authority (PEM) for the project.")
]
AllowHttp = Annotated[
    bool, typer.Option("--allow-http", help="Accept plain HTTP to another machine. Only for a network you trust.")
]


def invite(
    server: Annotated[str, typer.Option(metavar="URL", help="The linkage unit.")],
    home: HomeOption,
    schema: Annotated[Path | None, typer.Option(metavar="FILE", help="The fields to link on.")] = None,
    measure: Annotated[Measure, typer.Option(help="How filters are compared.")] = Measure.DICE,
    threshold: Annotated[
        str, typer.Option(metavar="NUMBER|auto", help="The least similarity of a match, or auto to have it chosen.")
    ] = "auto",
    pairs: Annotated[Pairing, typer.Option(help="Whether a person may have several partners.")] = Pairing.ONE_TO_ONE,
    method: Annotated[Method, typer.Option(help="How the linkage unit searches.")] = Method.PIVOT,
    recall: Annotated[
        float | None, typer.Option(metavar="SHARE", help="For --method lsh: the share of the exact pairs to find.")
    ] = None,
    floor: Annotated[float | None, typer.Option(metavar="NUMBER", help="The lowest that auto may choose.")] = None,
    max_records: Annotated[int | None, typer.Option(metavar="N", help="The most people an owner may send.")] = None,
    max_variants: Annotated[
        int | None, typer.Option(metavar="N", help="The most names and addresses of one person. By default 8.")
    ] = None,
    grades: Annotated[bool, typer.Option("--grades", help="Mark each link as sure or doubtful.")] = False,
    external_bits: Annotated[
        int | None, typer.Option(metavar="N", help="In place of --schema: link filters of N bits made by clkhash.")
    ] = None,
    ca_file: CaFile = None,
    allow_http: AllowHttp = False,
) -> None:
    """Create a project, and print the invitation for the other owner. Needs PIVOTLINK_API_KEY."""
    invitation = data_owner.invite(
        server,
        home=home,
        api_key=_api_key(),
        schema=schema,
        external_bits=external_bits,
        measure=measure,
        threshold=_threshold(threshold),
        floor=floor,
        pairs=pairs,
        method=method,
        recall=recall,
        max_records=max_records,
        max_variants=max_variants,
        grades=grades,
        ca_file=ca_file,
        allow_http=allow_http,
        on_note=say,
    )
    typer.echo(invitation)
    say(
        "Send the invitation to the other owner, by a way that the linkage unit cannot read. It works once.\n"
        "Then run `data-owner link FILE --out matches.csv` with the same --home."
    )


def join(home: HomeOption, ca_file: CaFile = None, allow_http: AllowHttp = False) -> None:
    """Accept an invitation, read from standard input or a prompt. No record is sent."""
    project = data_owner.join(_invitation(), home=home, ca_file=ca_file, allow_http=allow_http, on_note=say)
    say(f"You have joined this project:\n\n{wording.project_table(project)}\n")
    say("Sending your records accepts these terms. To decline them, run `data-owner delete`.")


def status(home: HomeOption) -> None:
    """Show the project's terms, its key fingerprint and where it stands."""
    typer.echo(wording.project_table(data_owner.status(home=home, on_note=say)))


def delete(home: HomeOption) -> None:
    """Delete the project on the linkage unit, for both owners, and erase your home. Result files stay."""
    data_owner.delete(home=home, on_note=say)
    say("The project is deleted, and its keys are erased from your home.")


def _api_key() -> str:
    if key := os.environ.get("PIVOTLINK_API_KEY"):
        return key
    if sys.stdin.isatty() and sys.stderr.isatty():
        return getpass.getpass("The linkage unit's API key: ")
    raise InputError(
        "Set PIVOTLINK_API_KEY to an API key of the linkage unit. Its operator issues them.", code="no-api-key"
    )


def _threshold(text: str) -> float | Literal["auto"]:
    if text.strip().lower() == "auto":
        return "auto"
    try:
        if 0 < (number := float(text)) <= 1:
            return number
    except ValueError:
        pass
    raise InputError("--threshold must be auto, or a number above 0 and at most 1, such as 0.8.", code="bad-flag")


def _invitation() -> str:
    """An invitation is ASCII, and the parser skips all else, so the text's encoding does not matter."""
    if not sys.stdin.isatty():
        return sys.stdin.buffer.read(MAX_INVITATION_BYTES + 1).decode("latin-1")
    say("Paste the invitation, and press Enter:")
    pasted = ""
    while not is_complete(pasted) and (line := sys.stdin.buffer.readline().decode("latin-1")):
        if pasted.strip() and not line.strip():
            break
        pasted += line
    return pasted
