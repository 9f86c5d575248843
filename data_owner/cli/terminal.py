"""Standard error, where all but results goes. Whatever is shown passes through `printable`, and is never markup."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from data_owner.advice import COMMAND_LINE
from data_owner.reporting import Caution, printable


def say(text: str) -> None:
    """Tell the user. A note gets the command line's advice."""
    label = "Warning: " if isinstance(text, Caution) else ""
    sys.stderr.write(label + shown(COMMAND_LINE.note(text)) + "\n")  # rich stands in for sys.stderr while it draws bars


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
