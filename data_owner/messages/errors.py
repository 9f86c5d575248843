"""What goes wrong and what is worth saying, as the owner's side tells its caller without printing.

Here are the failures that only an owner meets. The root of their tree is in `protocol.errors`.
"""

import sys
import time
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Self

from protocol.errors import InputError, PivotlinkError

# How a call sleeps between polls and tries. A face that has no Ctrl-C sets its own, which raises to end the wait.
SLEEP: ContextVar[Callable[[float], None]] = ContextVar("sleep", default=time.sleep)


class UnreachableError(PivotlinkError):
    """The linkage unit gave no usable answer. Nothing is lost, and the same call can be made again."""


class NotYetError(PivotlinkError):
    """The time to wait has run out. Nothing is lost, and the same call carries on."""


class MismatchError(PivotlinkError):
    """The other owner or the linkage unit does not hold to what was agreed. Do not go on with this project."""


class ProjectEndedError(PivotlinkError):
    """The project failed, expired or was deleted. Only a new project can give a result."""


class StoppedError(InputError):
    """A check found that going on would harm people. Nothing was sent or written."""


def as_told(error: BaseException) -> PivotlinkError:
    """A library's message may quote a cell, so only the kind and the place of an unexpected error are told."""
    if isinstance(error, PivotlinkError):
        return error
    if isinstance(error, OSError) and error.strerror:
        return PivotlinkError(f"{error.filename or 'A file'} cannot be used: {error.strerror}.", code="unreadable-file")
    kind = type(error).__name__
    sys.stderr.write("".join([f"Unexpected {kind}:\n", *traceback.format_tb(error.__traceback__)]))
    return PivotlinkError(
        f"Something unexpected went wrong ({kind}). Your projects are safe. If it happens again, report it with the "
        "lines that are shown in the window where Pivotlink was started.",
        code="unexpected",
    )


class Note(str):
    """A message that stops nothing. Like an error, it has a `code` and `facts`, from which a face words its advice."""

    cause: str
    code: str
    facts: dict[str, object]

    def __new__(cls, cause: str, advice: str = "", /, *, code: str = "note", **facts: object) -> Self:
        note = super().__new__(cls, f"{cause} {advice}".rstrip())
        note.cause, note.code, note.facts = cause, code, facts
        return note


class Caution(Note):
    """A warning that links will suffer. A clean file gives none."""


def ignore(*_: object) -> None:
    """The callback of a caller who does not want to be told."""


@dataclass(frozen=True)
class Reporter:
    """A caller's two callbacks. `note` gets each note, and `progress` a step's name and the share that is done."""

    note: Callable[[str], None] = ignore
    progress: Callable[[str, float], None] = ignore


def printable(text: str) -> str:
    """One line that cannot steer a terminal, from text that somebody else wrote."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
