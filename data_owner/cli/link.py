"""The commands that send people to the linkage unit, and take them back: `link`, `withdraw` and `undo`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import data_owner
from data_owner.cli import answers
from data_owner.cli.options import HomeOption, NoProxy, Overwrite, Proxy, Wait
from data_owner.cli.reading import reads_a_file
from data_owner.cli.results import link_summary, report_plan, report_result
from data_owner.cli.terminal import can_ask, passphrase_of, progress, say
from data_owner.messages import outcomes
from data_owner.messages.errors import Note
from data_owner.project.transport import RETRY_SECONDS
from data_owner.reading import Reading

RetryOption = Annotated[
    float, typer.Option(metavar="SECONDS", min=0, help="How long to keep trying when the linkage unit is away.")
]


@reads_a_file
def link(
    reading: Reading,
    home: HomeOption,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="Your records. Once they are sent, it may be left out.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where to write the matches or keys, as CSV. Only --dry-run needs none."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be sent.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Go on though the file looks like a wrong one.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="In a standing project, drop the earlier rows that this file lacks.")
    ] = False,
    readmit: Annotated[
        Path | None, typer.Option(metavar="IDS.txt", help="Let these withdrawn people come back with this file.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a report on the links, to pass on.")
    ] = None,
    report_by: Annotated[
        list[str] | None, typer.Option(metavar="HEADER", help="Give link rates by this column too. May be repeated.")
    ] = None,
    overwrite: Overwrite = False,
    wait: Wait = None,
    retry_for: RetryOption = RETRY_SECONDS,
    proxy: Proxy = None,
    no_proxy: NoProxy = False,
) -> None:
    """Encode and upload a file, wait, and write the result. Run again, it carries on where it stopped."""
    if not (out or dry_run):
        raise typer.BadParameter("it is required, unless you give --dry-run.", param_hint="--out")
    passphrase = passphrase_of(home)

    def on_note(note: str) -> None:
        if isinstance(note, Note) and isinstance(plan := note.facts.get("plan"), data_owner.Plan):
            report_plan(plan)  # now, since a stop or a wait may end the command
        say(note)

    with progress() as on_progress:
        result = data_owner.link(
            file,
            out=out,
            home=home,
            **reading,
            dry_run=dry_run,
            yes=yes,
            replace=replace,
            readmit=readmit,
            report=report,
            report_by=report_by or (),
            overwrite=overwrite,
            wait=wait,
            retry_for=retry_for,
            passphrase=passphrase,
            proxy=proxy,
            no_proxy=no_proxy,
            on_note=on_note,
            on_progress=on_progress,
        )
    report_result(result, None if dry_run else out)
    answers.report(dry_run=dry_run, report=None if dry_run else report)
    if dry_run:
        say("This was a dry run, so nothing was sent or written.")
        return
    assert out
    say(link_summary(result, out, has_file=file is not None))
    if report:
        say(f"The report is in {report}.")


def withdraw(
    ids: Annotated[Path, typer.Argument(metavar="IDS.txt", help="A text file with one ID or person value a line.")],
    home: HomeOption,
    wait: Wait = None,
    retry_for: RetryOption = RETRY_SECONDS,
    proxy: Proxy = None,
    no_proxy: NoProxy = False,
) -> None:
    """Erase people from a standing project, and keep them out of later files."""
    passphrase = passphrase_of(home)
    with progress() as on_progress:
        done = data_owner.withdraw(
            ids,
            home=home,
            wait=wait,
            retry_for=retry_for,
            passphrase=passphrase,
            proxy=proxy,
            no_proxy=no_proxy,
            on_note=say,
            on_progress=on_progress,
        )
    answers.report(**answers.fields_of(done))
    if not done.erased:
        say(f"Lines that are kept out: {done.people:,}. Nobody is erased until you link a file of all your rows.")
        return
    say(outcomes.withdrawal(done.people, done.already))
    say(
        "Results and exports that you have written still hold them. For a new result, run `data-owner link` without a "
        "file."
    )


def undo(
    home: HomeOption,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first. A script is never asked.")] = False,
    wait: Wait = None,
    retry_for: RetryOption = RETRY_SECONDS,
    proxy: Proxy = None,
    no_proxy: NoProxy = False,
) -> None:
    """Take back the last file that you linked in a standing project. People get back the keys that they had."""
    access: dict[str, Any] = {"home": home, "passphrase": passphrase_of(home), "proxy": proxy, "no_proxy": no_proxy}
    access |= {"wait": wait, "retry_for": retry_for}
    confirmed = None
    if not yes and can_ask():
        last = data_owner.undo(**access, dry_run=True, on_note=say)
        say(outcomes.undo_ahead(last.number, last.file_name))
        typer.confirm("Take it back?", abort=True, err=True)
        confirmed = last.number
    with progress() as on_progress:
        done = data_owner.undo(**access, submission=confirmed, on_note=say, on_progress=on_progress)
    answers.report(**answers.fields_of(done))
    say(outcomes.undone(done.number, done.file_name))
    say(f"IDs whose key the undo has changed: {done.keys_changed:,}.")
    say("For a new result, run `data-owner link` without a file, or with the right one.")
