"""Standard error, where all but results goes. Whatever is shown passes through `printable`, and is never markup."""

import getpass
import io
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from data_owner.messages.catalogue import COMMAND_LINE
from data_owner.messages.errors import Caution, printable
from data_owner.project.home import Home
from data_owner.project.invitation import MAX_INVITATION_BYTES, is_complete
from data_owner.project.passphrase import refuse_if_weak
from protocol.errors import InputError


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
    return getpass.getpass(shown(prompt)) if sys.stderr.isatty() else None


# Reading an invitation that is pasted at a prompt.
#
# It is read key by key, since a terminal cuts a line that is longer than its buffer: 512 characters on Windows, and
# 1,024 on macOS. A paste is taken whole, so that the end of a mail is not left for the shell to run.

_PAUSE_SECONDS = 0.25  # after which a paste is taken to have ended
_ENDS_INPUT = ("\x04", "\x1a")  # Ctrl-D and Ctrl-Z


def has_keyboard() -> bool:
    """Whether standard input is a terminal. Windows says so of NUL too, but opens only a console in its own way."""
    is_device = sys.platform == "win32" and isinstance(getattr(sys.stdin.buffer, "raw", None), io.FileIO)
    return sys.stdin.isatty() and not is_device


def pasted_invitation() -> str:
    """What is pasted, until Enter follows a whole invitation, or is pressed on its own after part of one."""
    pasted = ""
    with _keyboard() as has_more:
        say("Paste the invitation, and press Enter. It is not shown.")
        while len(pasted) <= MAX_INVITATION_BYTES:
            burst = _read_keys()
            while has_more() and (more := _read_keys()):
                burst += more
            is_enter_alone = not burst.strip() and pasted.endswith(("\r", "\n"))
            pasted += burst
            if not burst or burst.endswith(_ENDS_INPUT) or is_enter_alone:
                break
            if burst.endswith(("\r", "\n")):
                if is_complete(pasted):
                    break
                say("That is not a whole invitation. Paste the rest, or press Enter to stop and use --invitation FILE.")
    return pasted


if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def _keyboard() -> Iterator[Callable[[], bool]]:
        """Gives a function that says whether another key comes before a pause."""

        def has_more() -> bool:
            if not msvcrt.kbhit():
                time.sleep(_PAUSE_SECONDS)
            return bool(msvcrt.kbhit())

        yield has_more

    def _read_keys() -> str:
        if (key := msvcrt.getwch()) == "\x03":
            raise KeyboardInterrupt
        return key

else:
    import select
    import termios
    import tty

    @contextmanager
    def _keyboard() -> Iterator[Callable[[], bool]]:
        """Gives a function that says whether another key comes before a pause."""
        before = termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin, termios.TCSANOW)
        try:
            yield lambda: bool(select.select([sys.stdin], [], [], _PAUSE_SECONDS)[0])
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)

    def _read_keys() -> str:
        return os.read(sys.stdin.fileno(), 4096).decode("latin-1")
