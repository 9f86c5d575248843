"""How the command line and Python word a remedy: with flags and commands, or with arguments and functions."""

import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from data_owner.messages.errors import Note
from data_owner.messages.remedies import Action, Catalogue, Command, Facts, Option, remedies_for
from protocol.errors import PivotlinkError, RefusedError

# What no shell acts on: a path or a word, FIELD=HEADER, FIELD:FROM=TO, or a plain URL.
_NEEDS_NO_QUOTES = re.compile(r"[\w./-]*(=HEADER|:\w+=\w+|://[\w:@]+)?")
_ACTS_WITHIN_DOUBLE_QUOTES = re.compile(r'["$`!]|\\$')


@dataclass(frozen=True)
class Face:
    """A way of using Pivotlink by typing, and how it spells an option with its values, and a command."""

    catalogue: Catalogue
    option: Callable[[str, Sequence[str]], str]
    command: Callable[[str], str]

    def advice(self, code: str, facts: Mapping[str, Any]) -> str:
        """The remedies of a message, in sentences. Empty where the cause says all that is needed."""
        parts = map(self.note, facts.get("parts") or ())  # several faults at once, each with a remedy of its own
        own = (
            remedy.words.format(*(self._spell(action, facts) for action in remedy.actions), **facts)
            for remedy in remedies_for(self.catalogue, code, facts)
            if remedy.words
        )
        return " ".join([*parts, *own])

    def note(self, note: str) -> str:
        """The note with this face's advice, in place of any other's."""
        if not isinstance(note, Note):
            return note
        return type(note)(note.cause, self.advice(note.code, note.facts), code=note.code, **note.facts)

    def notes(self, on_note: Callable[[str], None]) -> Callable[[str], None]:
        """A callback that passes each note on with its advice."""
        return lambda note: on_note(self.note(note))

    @contextmanager
    def advising(self) -> Iterator[None]:
        """Give this face's advice to any error that leaves the block. It also serves as a decorator."""
        try:
            yield
        except PivotlinkError as error:
            if not isinstance(error, RefusedError):  # that has the server's code, and the server's own advice
                error.advice = self.advice(error.code, error.facts)
            raise

    def _spell(self, action: Action, facts: Facts) -> str:
        if isinstance(action, Command):
            return self.command(action.name)
        if isinstance(action, Option):
            return self.option(action.name, action.values(facts))
        return " ".join(self._spell(option, facts) for option in action)


def as_flags(name: str, values: Sequence[str]) -> str:
    """`--without sex --without postcode`, or the bare flag if there are no values."""
    flag = f"--{name.replace('_', '-')}"
    return " ".join(f"{flag} {_quoted(value)}" for value in values) or flag


def as_command(name: str) -> str:
    """`data-owner set-passphrase`, in backticks."""
    return f"`data-owner {name.replace('_', '-')}`"


def as_argument(name: str, values: Sequence[str]) -> str:
    """`without="sex" (--without sex)`. The flag follows, because the manual describes each option under that name."""
    keyword = "columns" if name == "column" else name
    value: object
    if name == "column":
        value = dict(mapping.partition("=")[::2] for mapping in values)
    else:
        value = list(values) if name in ("recode", "disclose") else "\n".join(values)
    argument = f"{keyword}={json.dumps(value, ensure_ascii=False)}" if values else f"`{keyword}`"
    return f"{argument} ({as_flags(name, values)})"


def as_function(name: str) -> str:
    """`data_owner.set_passphrase`, in backticks."""
    return f"`data_owner.{name}`"


def check_command(file: str, reading: Mapping[str, Any]) -> str:
    """The command line that checks a file, with a flag for each of these reading options."""
    return " ".join(["data-owner check", _quoted(file), "--schema schema.toml", *_reading_flags(reading)])


def link_command(file: str, home: str, reading: Mapping[str, Any]) -> str:
    """The command line that links a file with these reading options."""
    return " ".join(
        ["data-owner link", _quoted(file), "--out result.csv", as_flags("home", [home]), *_reading_flags(reading)]
    )


def _reading_flags(reading: Mapping[str, Any]) -> list[str]:
    columns, recode = reading.get("columns", {}), reading.get("recode", {})
    given = {name: value for name, value in reading.items() if name != "columns"}
    given["column"] = [f"{field}={header}" for field in columns for header in columns[field]]
    given["recode"] = [f"{field}:{old}={new}" for field in recode for old, new in recode[field].items()]
    return [as_flags(name, [value] if isinstance(value, str) else value) for name, value in given.items() if value]


def _quoted(text: str) -> str:
    """Double quotes are the only ones that every shell takes, Windows's included, so they are used where they do."""
    if _NEEDS_NO_QUOTES.fullmatch(text):
        return text
    return shlex.quote(text) if _ACTS_WITHIN_DOUBLE_QUOTES.search(text) else f'"{text}"'
