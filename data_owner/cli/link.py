"""`data-owner link`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import data_owner
from data_owner.cli import wording
from data_owner.cli.options import NoProxy, Overwrite, Proxy
from data_owner.cli.project import HomeOption
from data_owner.cli.reading import reads_a_file
from data_owner.cli.terminal import passphrase_of, progress, say
from data_owner.messages.errors import Caution
from data_owner.output.tables import changes_path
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
    if result.run is None:
        say(f"{wording.summary(result)}\nThe matches are in {out}.")
    else:
        say(_study_summary(result, out, has_file=file is not None))
    if report:
        say(f"The report is in {report}.")


def _say_or_ask(note: str) -> None:
    """Somebody at a terminal can still stop a file that withdraws most people. A script is only warned."""
    say(note)
    if isinstance(note, Caution) and note.code == "withdraws-most" and sys.stdin.isatty() and sys.stderr.isatty():
        say("Nothing is sent yet. Type y to go on, or n to stop.")
        typer.confirm("", abort=True, err=True)


def _study_summary(result: data_owner.Result, out: Path, *, has_file: bool) -> str:
    """No count here says who, or how many, were linked."""
    lines = []
    if has_file:
        dropped = f" People withdrawn: {result.people_withdrawn:,}." if result.people_withdrawn else ""
        counted = "added or corrected" if result.terms.match_keys and result.terms.standing else "sent"
        sent = f"People {counted}: {result.records_sent:,}.{dropped}"
        lines.append(f"Rows read: {result.rows_read:,}. Rows set aside: {result.set_aside:,}. {sent}")
    lines.append(wording.decision(result.outcome, result.terms, result.field_agreement))
    run = f", from run {result.run}" if result.terms.standing else ""
    lines.append(f"IDs with a person key: {len(result.rows):,}. The keys are in {out}{run}.")
    if result.changes is not None and len(result.changes):
        lines.append(
            f"IDs whose key has changed since your last result: {result.keys_changed:,}. "
            f"Every change so far is in {changes_path(out)}."
        )
    return "\n".join(lines)


# `data-owner withdraw`.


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
    already = f" Withdrawn before: {done.already:,}." if done.already else ""
    say(
        f"People withdrawn: {done.people:,}.{already} The linkage unit has erased them, and later files leave them "
        "out.\n"
        "Results and exports that you have written still hold them. For a new result, run `data-owner link` without a "
        "file."
    )
