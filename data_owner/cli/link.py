"""`data-owner link`."""

from pathlib import Path
from typing import Annotated

import typer

import data_owner
from data_owner.cli import wording
from data_owner.cli.project import HomeOption
from data_owner.cli.reading import reads_a_file
from data_owner.cli.terminal import passphrase_of, progress, say
from data_owner.client.transport import RETRY_SECONDS
from data_owner.records.reading import Reading


@reads_a_file
def link(
    reading: Reading,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the matches, as CSV.")],
    home: HomeOption,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="Your records. Once they are sent, it may be left out.")
    ] = None,
    retry_for: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long to keep trying when the linkage unit is away.")
    ] = RETRY_SECONDS,
) -> None:
    """Encode and upload a file, wait, and write the matches. Run again, it carries on where it stopped."""
    passphrase = passphrase_of(home)
    with progress() as on_progress:
        result = data_owner.link(
            file,
            out=out,
            home=home,
            **reading,
            retry_for=retry_for,
            passphrase=passphrase,
            on_note=say,
            on_progress=on_progress,
        )
    say(f"{wording.summary(result)}\nThe matches are in {out}.")
