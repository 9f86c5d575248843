"""The `data-owner` command. Standard output carries results alone."""

import signal
import sys
import warnings
from importlib import import_module
from itertools import takewhile
from typing import Any

import typer
from typer.core import TyperGroup

from data_owner.cli.answers import ANSWER, WRONG_USAGE, exit_status, with_json_flag
from data_owner.cli.terminal import say
from data_owner.messages.catalogue import COMMAND_LINE
from data_owner.messages.errors import as_told
from plumbing.streams import write_any_text
from protocol.errors import PivotlinkError

# Each command, and the module here that has its function and, if it needs one, its own `Parser`.
_COMMANDS = {
    "ui": "ui",
    "schema": "inspect",
    "check": "inspect",
    "dedupe": "inspect",
    "invite": "project",
    "join": "project",
    "link": "link",
    "withdraw": "link",
    "undo": "link",
    "amend": "amend",
    "accept": "amend",
    "correct": "correct",
    "export": "export",
    "status": "project",
    "receipt": "project",
    "set-passphrase": "project",
    "delete": "project",
}
_SETTINGS: dict[str, Any] = {"add_completion": False, "pretty_exceptions_enable": False}
_SIGNALLED = 128  # and the number of the signal, as shells count
# polars warns with these words as it is imported, and then dies of an illegal instruction.
_OLD_CPU = "Missing required CPU features"


class _LoadedOnDemand(TyperGroup):
    """The table library is half of the start-up time, and only commands that read a file need it."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _COMMANDS:
            return None
        alone = typer.Typer(**_SETTINGS)
        module = import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
        command = getattr(module, cmd_name.replace("-", "_"))
        alone.command(cls=vars(module).get("Parser"))(command if cmd_name == "ui" else with_json_flag(command))
        return typer.main.get_command(alone)


app = typer.Typer(cls=_LoadedOnDemand, no_args_is_help=True, **_SETTINGS)


@app.callback()
def _about() -> None:
    """Link your records with those of other organisations, without showing anyone a name."""


def main() -> None:
    """Run the command, and end any failure with one line of cause and advice."""
    write_any_text()
    warnings.filterwarnings("error", _OLD_CPU, RuntimeWarning)
    words = list(takewhile("--".__ne__, sys.argv[1:]))
    if "--json" in words and "--help" not in words:  # seen here, since the parser may refuse the other words
        ANSWER.is_wanted = True
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNALLED + number))  # a scheduler's time limit
    status, error = _run()
    if ANSWER.is_wanted:
        ANSWER.write(next(filter(_COMMANDS.__contains__, words), None), status, error)
    raise SystemExit(status)


def _run() -> tuple[int, PivotlinkError | None]:
    try:
        with COMMAND_LINE.advising():
            app(prog_name="data-owner")
    except KeyboardInterrupt:
        return _ended(_SIGNALLED + signal.SIGINT)
    except SystemExit as end:
        return _ended(int(end.code or 0))
    except BaseException as fault:  # a panic in the table library is no Exception
        error = _old_cpu() if isinstance(fault, RuntimeWarning) and str(fault).startswith(_OLD_CPU) else as_told(fault)
        say(f"Error: {error}")
        return exit_status(error), error
    return 0, None


def _ended(status: int) -> tuple[int, PivotlinkError | None]:
    """The parser's own words are not repeated, since they quote what was typed, which may be a secret."""
    if status == WRONG_USAGE:
        return status, PivotlinkError("The command was used wrongly. Standard error says how.", code="wrong-usage")
    cause = "The command was stopped. Run it again, and it carries on."
    return status, PivotlinkError(cause, code="interrupted") if status else None


def _old_cpu() -> PivotlinkError:
    return PivotlinkError(
        "This processor lacks instructions, such as AVX2, that the usual build of polars needs. "
        'Install its compatible build, and run the same command again: pip install "polars[rtcompat]"',
        code="old-processor",
    )
