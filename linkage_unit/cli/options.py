"""Turns the fields of `Settings` into the flags and variables of a command."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, get_args, get_origin

import typer

from linkage_unit.settings import Settings

Command = Callable[..., None]


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Gives a command an option for each of the named settings, or for all, and passes it them as its first argument.

    The setting `data_dir` becomes the flag --data-dir and the variable PIVOTLINK_DATA_DIR.
    """
    options = [option for option in _options() if option.name in names or not names]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**values: Any) -> None:
            command(Settings(**{option.name: values.pop(option.name) for option in options}), **values)

        _, *own = signature(command).parameters.values()
        vars(run)["__signature__"] = Signature([*own, *options])  # which is all that typer reads
        return run

    return decorate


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
