"""The commands that change the members and the terms of a standing study."""

from pathlib import Path
from typing import Annotated, Any

import typer

import data_owner
from data_owner.cli import answers
from data_owner.cli.options import HomeOption, NoProxy, Overwrite, Proxy, Wait
from data_owner.cli.project_table import progress_of
from data_owner.cli.terminal import can_ask, passphrase_of, say
from data_owner.output.destinations import invitation_path


def _parties(description: str) -> Any:
    return typer.Option(metavar="NAME", help=f"{description} Give it once for each.")


def amend(
    home: HomeOption,
    add: Annotated[list[str] | None, _parties("A new owner.")] = None,
    reinvite: Annotated[list[str] | None, _parties("An owner whose home is lost, and is locked out at once.")] = None,
    remove: Annotated[list[str] | None, _parties("An owner who must leave, and is locked out at once.")] = None,
    max_submissions: Annotated[
        int | None, typer.Option(metavar="N", help="A higher cap on each owner's files.")
    ] = None,
    keep_days: Annotated[
        int | None, typer.Option(metavar="N", help="Days from the study's creation until it is erased.")
    ] = None,
    invitations: Annotated[Path, typer.Option(metavar="DIR", help="Where to write NAME.txt for each new seat.")] = Path(
        "invitations"
    ),
    overwrite: Overwrite = False,
    wait: Wait = None,
    proxy: Proxy = None,
    no_proxy: NoProxy = False,
) -> None:
    """Propose a change of a standing study's owners or terms. The other owners must accept it."""
    proposed = data_owner.amend(
        home=home,
        add=add,
        reinvite=reinvite,
        remove=remove,
        max_submissions=max_submissions,
        keep_days=keep_days,
        invitations=invitations,
        overwrite=overwrite,
        wait=wait,
        passphrase=passphrase_of(home),
        proxy=proxy,
        no_proxy=no_proxy,
        on_note=say,
    )
    paths = {name: invitation_path(invitations, name) for name in proposed.invitations}
    answers.report(**answers.fields_of(proposed), invitations=paths)
    _show(proposed)
    if paths:
        say("Send each invitation to its owner, by a way that the linkage unit cannot read, and delete your copy:")
        say("\n".join(f"  {path}" for path in paths.values()))
        say("Before you hand on the key, ask each of them whether it was they who joined.")
    if proposed.to_accept:
        say(f"Ask {', '.join(proposed.to_accept)} to run `data-owner accept`.")
    say(f"The amendment is {progress_of(proposed)}.")


def accept(
    home: HomeOption,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first. A script is never asked.")] = False,
    wait: Wait = None,
    proxy: Proxy = None,
    no_proxy: NoProxy = False,
) -> None:
    """Accept the change of a standing study that `status` shows."""
    access: dict[str, Any] = {"home": home, "passphrase": passphrase_of(home), "proxy": proxy, "no_proxy": no_proxy}
    _show(shown := data_owner.accept(**access, dry_run=True, wait=wait, on_note=say))
    if shown.add or shown.reinvite:
        say("Whoever has that secret, the study's key, could, together with the linkage unit, decode your records.")
    if not (yes or shown.in_effect) and can_ask():
        typer.confirm("Accept it?", abort=True, err=True)
    accepted = data_owner.accept(**access, digest=shown.digest, wait=wait, on_note=say)
    answers.report(**answers.fields_of(accepted))
    say(f"You have accepted the amendment. It is {progress_of(accepted)}.")


def _show(amendment: data_owner.Amendment) -> None:
    say("\n  ".join([f"Amendment {amendment.number}, proposed by {amendment.by}:", *amendment.changes]))
