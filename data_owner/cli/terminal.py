"""Notes, progress and prompts, on standard error. Whatever is shown passes through `printable`, and is never markup."""

import getpass
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from data_owner.cli.answers import ANSWER
from data_owner.messages.catalogue import COMMAND_LINE
from data_owner.messages.errors import Caution, Note, printable
from data_owner.project.home import Home
from data_owner.project.passphrase import refuse_if_weak
from protocol.errors import InputError


def say(text: str) -> None:
    """Tell the user. A note gets the command line's advice."""
    label = "Warning: " if isinstance(text, Caution) else ""
    if isinstance(text := COMMAND_LINE.note(text), Note):
        ANSWER.notes.append(text)
    sys.stderr.write(label + shown(text) + "\n")  # rich stands in for sys.stderr while it draws bars


def can_ask() -> bool:
    """Whether somebody is there to answer a question."""
    return not ANSWER.is_wanted and sys.stdin.isatty() and sys.stderr.isatty()


def shown(text: str) -> str:
    """The text with its line breaks, and with every other control character escaped."""
    return "\n".join(map(printable, text.split("\n")))


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """A bar for each step on a terminal; in a log, a line for each quarter."""
    if not sys.stderr.isatty():
        yield _progress_lines()
        return

    from rich.console import Console
    from rich.progress import Progress, TaskID

    with Progress(console=Console(stderr=True), redirect_stdout=False) as bars:
        tasks: dict[str, TaskID] = {}

        def update(step: str, share: float) -> None:
            if step not in tasks:
                tasks[step] = bars.add_task(step, total=1)
            bars.update(tasks[step], completed=share)

        yield update


def _progress_lines() -> Callable[[str, float], None]:
    quarters: dict[str, int] = {}

    def update(step: str, share: float) -> None:
        if (quarter := int(share * 4)) > quarters.get(step, 0):
            quarters[step] = quarter
            say(f"{step}: {share:.0%}")

    return update


def passphrase_of(home: Path | None) -> str | None:
    """The passphrase that opens a home, from PIVOTLINK_PASSPHRASE or a prompt. A home without one needs none."""
    if home is None or not Home(home).is_protected:
        return None
    return os.environ.get("PIVOTLINK_PASSPHRASE") or _asked(f"The passphrase of {home}: ")


def new_passphrase(variable: str) -> str:
    """A passphrase to encrypt a home under, from this environment variable or typed twice."""
    if given := os.environ.get(variable):
        return given
    if (typed := _asked("Choose a passphrase. Nobody can recover it for you: ")) is None:
        raise InputError(f"There is no terminal to ask for a passphrase on. Set {variable}.", code="no-terminal")
    refuse_if_weak(typed)  # before it is typed a second time
    if typed != _asked("Type it again: "):
        raise InputError("The two passphrases differ. Nothing was changed.", code="passphrases-differ")
    return typed


def _asked(prompt: str) -> str | None:
    # getpass reads from the terminal itself, so standard input may be an invitation.
    return getpass.getpass(shown(prompt)) if sys.stderr.isatty() and not ANSWER.is_wanted else None
