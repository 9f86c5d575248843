"""`linkage-bench demo`, and the two hidden commands that its containers run."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer


def demo(
    study: Annotated[
        bool, typer.Option("--study", help="Show five owners, a top-up and a withdrawal instead.")
    ] = False,
) -> None:
    """Run a linkage unit and two owners on this machine, and link the same people as filters and as match keys."""
    from linkage_bench.demo import run_demo, run_study

    with _workspace() as folder:
        typer.echo((run_study if study else run_demo)(folder, _say))


def demo_inviter(server: str, api_key_file: Path, mailbox: Path) -> None:
    """Play the demo's inviter, in its container."""
    from linkage_bench.demo import play_inviter

    with _workspace() as folder:
        typer.echo(play_inviter(folder, mailbox, server, api_key_file.read_text(), _say))


def demo_joiner(mailbox: Path) -> None:
    """Play the demo's joiner, in its container."""
    from linkage_bench.demo import play_joiner

    with _workspace() as folder:
        play_joiner(folder, mailbox, _say)


@contextmanager
def _workspace() -> Iterator[Path]:
    """SIGTERM becomes an exception, so that the children are stopped and the folder is removed then too."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with TemporaryDirectory(prefix="pivotlink-demo-") as folder:
        yield Path(folder).resolve()


def _say(text: str) -> None:
    typer.echo(text, err=True)
