"""The `data-owner` command. Standard output carries results alone."""

import warnings
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from data_owner.cli.terminal import say
from data_owner.messages.catalogue import COMMAND_LINE
from data_owner.messages.errors import StoppedError, UnreachableError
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
    "export": "export",
    "status": "project",
    "receipt": "project",
    "set-passphrase": "project",
    "delete": "project",
}
_SETTINGS: dict[str, Any] = {"add_completion": False, "pretty_exceptions_enable": False}
_FAILED, _STOPPED, _NOT_YET = 1, 3, 4  # exit statuses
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
        alone.command(cls=vars(module).get("Parser"))(getattr(module, cmd_name.replace("-", "_")))
        return typer.main.get_command(alone)


app = typer.Typer(cls=_LoadedOnDemand, no_args_is_help=True, **_SETTINGS)


@app.callback()
def _about() -> None:
    """Link your records with those of other organisations, without showing anyone a name."""


def main() -> None:
    """Run the command, and end any failure with one line of cause and advice."""
    write_any_text()
    warnings.filterwarnings("error", _OLD_CPU, RuntimeWarning)
    try:
        with COMMAND_LINE.advising():
            app(prog_name="data-owner")
    except (PivotlinkError, OSError) as error:
        say(f"Error: {error}")
        raise SystemExit(_exit_status(error)) from None
    except RuntimeWarning as warning:
        if not str(warning).startswith(_OLD_CPU):
            raise
        raise SystemExit(
            "Error: This processor lacks instructions, such as AVX2, that the usual build of polars needs. "
            'Install its compatible build, and run the same command again: pip install "polars[rtcompat]"'
        ) from None


def _exit_status(error: PivotlinkError | OSError) -> int:
    """A wrong certificate or address is no better later, so only a linkage unit that is away gives `_NOT_YET`."""
    if isinstance(error, UnreachableError) and error.code in ("unit-away", "unit-away-by-proxy"):
        return _NOT_YET
    return _STOPPED if isinstance(error, StoppedError) else _FAILED
