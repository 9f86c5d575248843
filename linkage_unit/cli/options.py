"""Turns the fields of `Settings` into the flags and variables of a command, and gives a command --json."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic_core import to_json

from linkage_unit.cli.advice import advise
from linkage_unit.settings import Settings
from protocol.errors import PivotlinkError

Command = Callable[..., None]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object, for a result or an error.")]


def print_json(error: dict[str, str] | None = None, **result: object) -> None:
    """The one object of a command that was given --json. It is laid out as the owners' is."""
    typer.echo(to_json({"version": 1, "ok": not error, "result": result or None, "error": error}).decode())


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Gives a command an option for each of the named settings, or for all, and passes it them as its first argument.

    The setting `data_dir` becomes the flag --data-dir and the variable PIVOTLINK_DATA_DIR.
    """
    options = [option for option in _options() if option.name in names or not names]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**values: Any) -> None:
            try:
                command(Settings(**{option.name: values.pop(option.name) for option in options}), **values)
            except (PivotlinkError, OSError) as error:
                if values.get("as_json"):
                    _print_error(error)
                raise

        _, *own = signature(command).parameters.values()
        vars(run)["__signature__"] = Signature([*own, *options])  # which is all that typer reads
        return run

    return decorate


def _print_error(error: PivotlinkError | OSError) -> None:
    if isinstance(error, PivotlinkError):
        advise(error)
    code = error.code if isinstance(error, PivotlinkError) else "failed"
    print_json(error={"code": code, "message": str(error)})


def _options() -> list[Parameter]:
    options = []
    for setting in fields(Settings):
        if get_origin(setting.type) is Annotated:
            kind, about = get_args(setting.type)
            flag, variable = "--" + setting.name.replace("_", "-"), "PIVOTLINK_" + setting.name.upper()
            option = typer.Option(flag, envvar=variable, help=about.description, **about.bounds)
            annotation = Annotated[kind, option]  # type: ignore[valid-type]
            options.append(
                Parameter(setting.name, Parameter.KEYWORD_ONLY, default=setting.default, annotation=annotation)
            )
    return options
