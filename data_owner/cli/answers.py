"""What a script is told: the exit status, and the one object that `--json` prints. docs/commands.md has both.

A command gives its part with `report`. Only counts, names, paths and terms belong there: no cell, key or token.
"""

import io
import json
import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, field, fields, is_dataclass
from functools import wraps
from inspect import Parameter, signature
from pathlib import PurePath
from typing import Annotated, Any

import typer
from pydantic_core import to_jsonable_python

from data_owner.messages.errors import Caution, Note, StoppedError
from protocol.errors import PivotlinkError, RefusedError

_VERSION = 1  # keys may be added within a version
FAILED, WRONG_USAGE, STOPPED, NOT_YET = 1, 2, 3, 4

# Time alone may cure these. A wrong certificate, a full disk or a file that is open in Excel needs a person.
_PASSING = {"home-busy", "large-request-lost", "unit-away", "unit-away-by-proxy", "wait-ran-out"}
# The command line is wrong in itself, whatever the files and the home hold.
_MISUSES = {
    "bad-choice",
    "bad-flag",
    "bad-party-name",
    "bad-recoding",
    "bad-url",
    "bad-wait",
    "column-and-without",
    "no-recipient",
    "no-report-asked",
    "not-kept",
    "nothing-kept",
    "profile-with-bits",
    "proxy-and-none",
    "schema-or-bits",
    "schema-or-home",
    "terms-faults",
}
# The file could be read, and a check of its contents refused it, as with every `StoppedError`.
_FINDINGS = {
    "all-set-aside",
    "date-order-differs",
    "date-order-undecided",
    "day-numbers-differ",
    "day-numbers-undecided",
    "decimal-mark-undecided",
    "has-warnings",
    "impossible-dates",
    "impossible-in-order",
    "late-timestamps",
    "over-max-records",
    "person-values-differ",
    "repeated-id",
    "six-digits-undecided",
    "unreadable-field",
}

_Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, for results and errors alike. Never ask.")]


def exit_status(error: PivotlinkError) -> int:
    """Only `NOT_YET` means "try again". Every other status means "look at this"."""
    if isinstance(error, RefusedError):  # its code is the server's
        return FAILED
    if error.code in _PASSING or error.facts.get("because") in _PASSING:
        return NOT_YET
    if isinstance(error, StoppedError) or error.code in _FINDINGS or error.facts.get("is_stop"):
        return STOPPED
    return WRONG_USAGE if error.code in _MISUSES else FAILED


@dataclass
class Answer:
    """What the running command has found so far. It is printed only if it `is_wanted`."""

    is_wanted: bool = False
    result: dict[str, object] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def write(self, command: str | None, status: int, error: PivotlinkError | None) -> None:
        """One line of ASCII, which reads the same in every code page."""
        answer = {
            "version": _VERSION,
            "command": command,
            "ok": status == 0,
            "exit_code": status,
            "result": self.result or None,
            "error": error and {"code": error.code, "message": str(error), "parts": _parts(error)},
            "notes": list(map(_as_object, self.notes)),
        }
        sys.stdout.write(json.dumps(to_jsonable_python(_plain(answer), inf_nan_mode="null")) + "\n")


ANSWER = Answer()


def report(**result: object) -> None:
    """Add these keys to the `result`. They stay if the command then fails."""
    ANSWER.result.update(result)


def fields_of(found: Any, *but: str) -> dict[str, object]:
    """A dataclass of the Python API, without the fields that its repr hides because they hold a file's values."""
    return {each.name: getattr(found, each.name) for each in fields(found) if each.repr and each.name not in but}


def _as_object(note: str) -> dict[str, object]:
    code = note.code if isinstance(note, Note) else "note"
    return {"code": code, "message": str(note), "warning": isinstance(note, Caution)}


def with_json_flag(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command `--json`, under which whatever else it prints on standard output is dropped."""

    @wraps(command)
    def run(*, as_json: bool, **values: Any) -> None:
        ANSWER.is_wanted = as_json
        with redirect_stdout(io.StringIO()) if as_json else nullcontext():
            command(**values)

    own = signature(command)
    flag = Parameter("as_json", Parameter.KEYWORD_ONLY, default=False, annotation=_Json)
    vars(run)["__signature__"] = own.replace(parameters=[*own.parameters.values(), flag])
    return run


def _plain(value: object) -> object:
    """Dataclasses at any depth lose their hidden fields, and text that is no Unicode, as a path may be, is escaped."""
    if isinstance(value, str | PurePath):
        return str(value).encode(errors="backslashreplace").decode()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return _plain(fields_of(value)) if is_dataclass(value) else value


def _parts(error: PivotlinkError) -> list[dict[str, object]]:
    parts = error.facts.get("parts")
    return list(map(_as_object, parts)) if isinstance(parts, list | tuple) else []
