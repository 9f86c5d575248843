"""The commands that start, show, protect and end a project."""

import getpass
import os
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import data_owner
from data_owner.cli.answers import ANSWER, fields_of, report
from data_owner.cli.options import AllowHttp, CaFile, HomeOption, NoProxy, Overwrite, ProfileOption, Proxy, is_given
from data_owner.cli.pasting import has_keyboard, pasted_invitation
from data_owner.cli.project_table import project_table
from data_owner.cli.terminal import can_ask, new_passphrase, passphrase_of, say
from data_owner.output.destinations import claim_invitations, files_among, invitation_path, write_invitations
from data_owner.project.home import Home
from data_owner.project.invitation import MAX_INVITATION_BYTES
from protocol.errors import InputError
from protocol.terms import DEFAULT_KEEP_DAYS, SPARE_SUBMISSIONS, Delivery, Measure, Method, Pairing

Passphrase = Annotated[
    bool, typer.Option("--passphrase", help="Encrypt your home under a passphrase. Scripts set PIVOTLINK_PASSPHRASE.")
]


def _of_filters(description: str, metavar: str | None = None) -> Any:
    return typer.Option(metavar=metavar, help=description, rich_help_panel="Only with --profile filters")


def invite(
    context: typer.Context,
    server: Annotated[str, typer.Option(metavar="URL", help="The linkage unit.")],
    home: HomeOption,
    schema: Annotated[Path | None, typer.Option(metavar="FILE", help="The fields to link on.")] = None,
    profile: ProfileOption = None,
    measure: Annotated[Measure, _of_filters("How filters are compared.")] = Measure.DICE,
    threshold: Annotated[str, _of_filters("The least similarity of a match, or auto.", "NUMBER|auto")] = "auto",
    pairs: Annotated[Pairing, typer.Option(help="Whether a person may have several partners.")] = Pairing.ONE_TO_ONE,
    method: Annotated[Method, _of_filters("How the linkage unit searches.")] = Method.PIVOT,
    recall: Annotated[
        float | None, _of_filters("For --method lsh: the share of the exact pairs to find.", "SHARE")
    ] = None,
    floor: Annotated[float | None, _of_filters("The lowest threshold that auto may choose.", "NUMBER")] = None,
    max_records: Annotated[int | None, typer.Option(metavar="N", help="The most people an owner may send.")] = None,
    max_variants: Annotated[
        int | None, typer.Option(metavar="N", help="The most names and addresses of one person. By default 8.")
    ] = None,
    grades: Annotated[
        bool, typer.Option("--grades", help="Say how sure each link is, or each key of a study.")
    ] = False,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Your name among the parties. By default, inviter.")
    ] = None,
    partner: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another owner. Give it once for each, up to 19.")
    ] = None,
    invitations: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write NAME.txt for each --partner.")
    ] = Path("invitations"),
    overwrite: Overwrite = False,
    standing: Annotated[
        bool, typer.Option("--standing", help="Let owners add, correct and withdraw people for years.")
    ] = False,
    result: Annotated[
        Delivery | None,
        typer.Option(help="Matched pairs, or a key for each person. Keys with more than two owners or --standing."),
    ] = None,
    purpose: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the linkage is for. The linkage unit never sees it.")
    ] = None,
    max_submissions: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help=f"With --standing: files from each owner. By default one a month, and {SPARE_SUBMISSIONS} more.",
        ),
    ] = None,
    keep_days: Annotated[
        int | None,
        typer.Option(metavar="N", help=f"With --standing: days until it is erased. By default {DEFAULT_KEEP_DAYS}."),
    ] = None,
    passphrase: Passphrase = False,
    external_bits: Annotated[
        int | None, typer.Option(metavar="N", help="In place of --schema: link filters of N bits made by clkhash.")
    ] = None,
    ca_file: CaFile = None,
    allow_http: AllowHttp = False,
    proxy: Proxy = None,
    no_proxy: NoProxy = False,
) -> None:
    """Create a project. Print the invitation, or write one for each --partner. Needs PIVOTLINK_API_KEY."""
    files = None
    if ANSWER.is_wanted and not partner:  # an invitation is a secret, and a script's output often goes to a log
        files = claim_invitations(invitations, ["joiner"], overwrite=overwrite, sparing=files_among(schema, ca_file))
    invited = data_owner.invite(
        server,
        home=home,
        api_key=_api_key(),
        schema=schema,
        profile=profile,
        external_bits=external_bits,
        measure=measure if is_given(context, "measure") else None,
        threshold=_threshold(threshold),
        floor=floor,
        pairs=pairs,
        method=method if is_given(context, "method") else None,
        recall=recall,
        max_records=max_records,
        max_variants=max_variants,
        grades=grades,
        name=name,
        partners=partner,
        invitations=invitations,
        overwrite=overwrite,
        standing=standing,
        result=result,
        purpose=purpose,
        max_submissions=max_submissions,
        keep_days=keep_days,
        passphrase=_chosen_passphrase(home, is_wanted=passphrase),
        ca_file=ca_file,
        allow_http=allow_http,
        proxy=proxy,
        no_proxy=no_proxy,
        on_note=say,
    )
    if files and isinstance(invited, str):
        write_invitations(files, invited := {"joiner": invited}, say)
    if isinstance(invited, dict):
        report(invitations={invitee: invitation_path(invitations, invitee) for invitee in invited})
    if isinstance(invited, dict):
        say("Send each partner its own invitation, by a way that the linkage unit cannot read, and delete your copy:")
        say("\n".join(f"  {invitation_path(invitations, invitee)}" for invitee in invited))
    else:
        typer.echo(invited)
        say("Send the invitation to the other owner, by a way that the linkage unit cannot read. It works once.")
    if standing or result is Delivery.KEYS or len(partner or ()) > 1:
        say(
            "Once all have joined, run `data-owner status` with the same --home, and compare the fingerprint with "
            "theirs. Then run `data-owner link FILE --out keys.csv`."
        )
    else:
        say("Then run `data-owner link FILE --out matches.csv` with the same --home.")


def join(
    home: HomeOption,
    invitation: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The invitation, or a saved mail that holds it.")
    ] = None,
    passphrase: Passphrase = False,
    ca_file: CaFile = None,
    allow_http: AllowHttp = False,
    proxy: Proxy = None,
    no_proxy: NoProxy = False,
) -> None:
    """Accept an invitation, read from a file, standard input or a prompt. No record is sent."""
    project = data_owner.join(
        _invitation(invitation),
        home=home,
        passphrase=_chosen_passphrase(home, is_wanted=passphrase),
        ca_file=ca_file,
        allow_http=allow_http,
        proxy=proxy,
        no_proxy=no_proxy,
        on_note=say,
    )
    _report_project(project)
    say(f"You have joined this project:\n\n{project_table(project)}\n")
    say("Sending your records accepts these terms. To decline them, run `data-owner delete`.")


def status(home: HomeOption, proxy: Proxy = None, no_proxy: NoProxy = False) -> None:
    """Show the project's terms, its key fingerprint, where it stands and who is being waited for."""
    project = data_owner.status(home=home, passphrase=passphrase_of(home), proxy=proxy, no_proxy=no_proxy, on_note=say)
    _report_project(project)
    typer.echo(project_table(project))


def receipt(home: HomeOption) -> None:
    """Print a page for a data protection officer: the parties, terms and submissions, and who can learn what."""
    text = data_owner.receipt(home=home, passphrase=passphrase_of(home), on_note=say)
    report(receipt=text)
    typer.echo(text, nl=False)


def set_passphrase(home: HomeOption) -> None:
    """Give your home a passphrase, or change it. Scripts set PIVOTLINK_NEW_PASSPHRASE."""
    present = passphrase_of(home)
    data_owner.set_passphrase(new_passphrase("PIVOTLINK_NEW_PASSPHRASE"), home=home, passphrase=present)
    say(f"{home} is encrypted under the new passphrase. Earlier backups are not: replace them.")


def delete(
    home: HomeOption,
    local: Annotated[bool, typer.Option("--local", help="Only erase your home. The linkage unit is not told.")] = False,
    proxy: Proxy = None,
    no_proxy: NoProxy = False,
) -> None:
    """Delete a project of pairs for both owners, or leave a study, and erase your home. Results and a receipt stay."""
    passphrase = None if local and Home(home).is_damaged else passphrase_of(home)
    left = data_owner.delete(home=home, local=local, passphrase=passphrase, proxy=proxy, no_proxy=no_proxy, on_note=say)
    report(receipt=left)
    say("The project's keys are erased from your home.")


def _report_project(project: data_owner.Project) -> None:
    report(**fields_of(project), parties=project.parties)


def _chosen_passphrase(home: Path, *, is_wanted: bool) -> str | None:
    """For a home that may be new."""
    if Home(home).is_protected:
        return passphrase_of(home)
    return new_passphrase("PIVOTLINK_PASSPHRASE") if is_wanted else os.environ.get("PIVOTLINK_PASSPHRASE") or None


def _api_key() -> str:
    if key := os.environ.get("PIVOTLINK_API_KEY"):
        return key
    if can_ask():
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


def _invitation(file: Path | None) -> str:
    """An invitation is ASCII, and the parser skips all else, so the text's encoding does not matter."""
    if file:
        try:
            with file.open("rb") as opened:
                return opened.read(MAX_INVITATION_BYTES + 1).decode("latin-1")
        except OSError as error:
            # The name is left out, for it may be the invitation itself, given in place of a file's name.
            raise InputError(f"Cannot read the --invitation file: {error.strerror}.", code="unreadable-file") from None
    if has_keyboard():
        if ANSWER.is_wanted:
            raise InputError("With --json nothing is asked. Give --invitation FILE.", code="bad-flag")
        return pasted_invitation()
    return sys.stdin.buffer.read(MAX_INVITATION_BYTES + 1).decode("latin-1")
