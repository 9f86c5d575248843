"""Reads an invitation that is pasted at a prompt.

It is read key by key, since a terminal cuts a line that is longer than its buffer: 512 characters on Windows, and
1,024 on macOS. A paste is taken whole, so that the end of a mail is not left for the shell to run.
"""

import io
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from data_owner.cli.terminal import say
from data_owner.project.invitation import MAX_INVITATION_BYTES, is_complete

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
