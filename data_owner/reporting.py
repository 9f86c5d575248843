"""How the owner's side tells its caller what is going on, without printing."""

from collections.abc import Callable
from dataclasses import dataclass


def ignore(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Reporter:
    note: Callable[[str], None] = ignore
    progress: Callable[[str, float], None] = ignore


def printable(text: str) -> str:
    """One line that cannot steer a terminal, from text that somebody else wrote."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
