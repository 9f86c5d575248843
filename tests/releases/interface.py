"""A script that prints, as JSON, the public Python names and the commands of whichever Pivotlink it can import."""

import inspect
import json
import os
import sys
from contextlib import suppress
from enum import EnumType
from importlib.metadata import distribution
from typing import Literal, get_args, get_origin

import typer

import data_owner

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def arguments(function):
    return {
        name: {
            "position": place if argument.kind is argument.POSITIONAL_OR_KEYWORD else None,
            "required": argument.default is argument.empty,
            "default": None if callable(argument.default) else argument.default,  # a callback, or none at all
        }
        for place, (name, argument) in enumerate(inspect.signature(function).parameters.items())
    }


def choices(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [member.value for member in annotation] if isinstance(annotation, EnumType) else []


def flags(command):
    """An option goes by each of its flags, and an argument by its place."""
    found, places = {}, iter(range(len(command.params)))
    for parameter in command.params:
        is_option = parameter.param_type_name == "option"
        default = parameter.default() if callable(parameter.default) else parameter.default
        for name in (*parameter.opts, *parameter.secondary_opts) if is_option else [f"argument {next(places)}"]:
            found[name] = {
                "required": parameter.required,
                "default": "every core" if (name, default) == ("--threads", CORES) else default,
                "variable": parameter.envvar,
                "takes_value": not getattr(parameter, "is_flag", False),
                "repeats": parameter.multiple or parameter.nargs == -1,
                "choices": choices(parameter.type_descriptor.annotation),
            }
    return found


def commands(name, command):
    if hasattr(command, "list_commands"):
        for word in command.list_commands(None):
            yield from commands(f"{name} {word}", command.get_command(None, word))
    elif not command.hidden:
        yield name, flags(command)


public = {name: getattr(data_owner, name) for name in data_owner.__all__}
calls = {name: arguments(value) for name, value in public.items() if inspect.isfunction(value)}
classes = {
    name: [base.__name__ for base in value.__mro__[1:] if base.__name__ in (*public, "Exception")]
    for name, value in public.items()
    if inspect.isclass(value)
}
for script in distribution("pivotlink").entry_points:
    # The command's own start finds its parser, wherever that lives, and hands it over in place of running it.
    typer.Typer.__call__ = lambda app, *_, name=script.name, **__: calls.update(
        commands(name, typer.main.get_command(app))
    )
    with suppress(SystemExit):
        script.load()()
json.dump({"calls": calls, "classes": classes}, sys.stdout, default=str)
