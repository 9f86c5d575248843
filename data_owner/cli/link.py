"""The commands that send people to the linkage unit, and take them back: `link` and `withdraw`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import data_owner
from data_owner.cli.options import HomeOption, NoProxy, Overwrite, Proxy
from data_owner.cli.reading import reads_a_file
from data_owner.cli.results import link_summary
from data_owner.cli.terminal import passphrase_of, progress, say
from data_owner.messages import outcomes
from data_owner.messages.errors import Caution
from data_owner.project.transport import RETRY_SECONDS
from data_owner.reading import Reading

RetryOption = Annotated[
    float, typer.Option(metavar="SECONDS", min=0, help="How long to keep trying when the linkage unit is away.")
]


@reads_a_file
def link(
    reading: Reading,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the matches or keys, as CSV.")],
    home: HomeOption,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="Your records. Once they are sent, it may be left out.")
    ] = None,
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
    retry_for: RetryOption = RETRY_SECONDS,
    proxy: Proxy = None,
    no_proxy: NoProxy = False,
) -> None:
    """Encode and upload a file, wait, and write the result. Run again, it carries on where it stopped."""
    passphrase = passphrase_of(home)
    with progress() as on_progress:
        result = data_owner.link(
            file,
            out=out,
            home=home,
            **reading,
            replace=replace,
            readmit=readmit,
            report=report,
            report_by=report_by or (),
            overwrite=overwrite,
            retry_for=retry_for,
            passphrase=passphrase,
            proxy=proxy,
            no_proxy=no_proxy,
            on_note=_say_or_ask,
            on_progress=on_progress,
        )
    say(link_summary(result, out, has_file=file is not None))
    if report:
        say(f"The report is in {report}.")


def withdraw(
    ids: Annotated[Path, typer.Argument(metavar="IDS.txt", help="A text file with one ID or person value a line.")],
    home: HomeOption,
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
            retry_for=retry_for,
            passphrase=passphrase,
            proxy=proxy,
            no_proxy=no_proxy,
            on_note=say,
            on_progress=on_progress,
        )
    say(outcomes.withdrawal(done.people, done.already))
    say(
        "Results and exports that you have written still hold them. For a new result, run `data-owner link` without a "
        "file."
    )


def _say_or_ask(note: str) -> None:
    """Somebody at a terminal can still stop a file that withdraws most people. A script is only warned."""
    say(note)
    if isinstance(note, Caution) and note.code == "withdraws-most" and sys.stdin.isatty() and sys.stderr.isatty():
        say("Nothing is sent yet. Type y to go on, or n to stop.")
        typer.confirm("", abort=True, err=True)
