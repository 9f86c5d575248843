"""The command `correct`, which records, lists and takes back what an owner knows of who is who."""

from pathlib import Path
from typing import Annotated

import typer

import data_owner
from data_owner.cli import answers
from data_owner.cli.link import RetryOption
from data_owner.cli.options import HomeOption, NoProxy, Proxy, Wait
from data_owner.cli.terminal import passphrase_of, progress, say
from data_owner.messages import outcomes
from data_owner.output.tables import as_csv
from data_owner.project.transport import RETRY_SECONDS
from data_owner.reading import HiddenRows, Quotes


def correct(
    home: HomeOption,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A table with the columns id, other_id and decision.")
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="Print the corrections in force as such a table.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the file.")] = False,
    yes: Annotated[bool, typer.Option("--yes", hidden=True)] = False,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="The file's, if it is misread.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="Which sheet of a workbook to read.")] = None,
    hidden_rows: Annotated[HiddenRows | None, typer.Option(help="What to do with a sheet's hidden rows.")] = None,
    quotes: Annotated[Quotes | None, typer.Option(help="What the file's quotation marks mean.")] = None,
    wait: Wait = None,
    retry_for: RetryOption = RETRY_SECONDS,
    proxy: Proxy = None,
    no_proxy: NoProxy = False,
) -> None:
    """Record that two of your IDs are the same person or different people, or that one was wrongly linked."""
    if listing == bool(file):
        raise typer.BadParameter("give either a file or --list.", param_hint="FILE")
    passphrase = passphrase_of(home)
    if not file:
        listed = data_owner.corrections(home=home, passphrase=passphrase, on_note=say)
        answers.report(corrections=listed.height)
        typer.echo(as_csv(listed).content.decode(), nl=False)
        return
    with progress() as on_progress:
        done = data_owner.correct(
            file,
            home=home,
            encoding=encoding,
            sheet=sheet,
            hidden_rows=hidden_rows,
            quotes=quotes,
            dry_run=dry_run,
            yes=yes,
            wait=wait,
            retry_for=retry_for,
            passphrase=passphrase,
            proxy=proxy,
            no_proxy=no_proxy,
            on_note=say,
            on_progress=on_progress,
        )
    answers.report(**answers.fields_of(done))
    if dry_run:
        say(f"{outcomes.corrections_ahead(done.recorded, done.taken_back)} This was a dry run, so nothing was sent.")
        return
    say(outcomes.corrected(done.recorded, done.taken_back, done.keys_changed))
    say("For a new result, run `data-owner link` without a file.")
