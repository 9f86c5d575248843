"""`data-owner withdraw`."""

from pathlib import Path
from typing import Annotated

import typer

import data_owner
from data_owner.cli.link import RetryOption
from data_owner.cli.network import NoProxy, Proxy
from data_owner.cli.project import HomeOption
from data_owner.cli.terminal import passphrase_of, progress, say
from data_owner.client.transport import RETRY_SECONDS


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
