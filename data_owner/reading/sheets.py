"""The choice among the sheets of a workbook, or the members of a SAS transport file."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from data_owner.reading.table import Header
from protocol.errors import InputError

_Content = TypeVar("_Content")


class Sheet(NamedTuple):
    """`place` is its position among all the file's sheets."""

    place: int
    name: str
    is_visible: bool = True


def candidates(path: Path, sheets: Sequence[Sheet], wanted: str | None, noun: str = "sheet") -> list[Sheet]:
    """The named sheet or, without a name, the visible ones."""
    if wanted is None:
        found = [sheet for sheet in sheets if sheet.is_visible]
    else:
        found = [sheet for sheet in sheets if sheet.name.strip().casefold() == wanted.strip().casefold()]
    if not found:
        choices = ", ".join(repr(sheet.name) for sheet in sheets)
        lacking = f"visible {noun}" if wanted is None else f"{noun} {wanted!r}"
        raise InputError(f"{path} has no {lacking}.", code="no-such-sheet", sheets=choices)
    return found


def best_sheet(opened: Iterable[tuple[Sheet, Header, _Content]], noun: str = "sheet") -> tuple[Sheet, Header, _Content]:
    """The one whose header has most of the expected columns. The contents of the others are let go on the way."""
    matches: list[tuple[str, int]] = []

    def merit(candidate: tuple[Sheet, Header, _Content]) -> tuple[int, int]:
        sheet, header, _ = candidate
        matches.append((sheet.name, header.matches))
        return header.merit

    sheet, header, content = max(opened, key=merit)
    equals = [name for name, count in matches if count == header.matches]
    if header.matches and len(equals) > 1:
        raise InputError(
            f"Several {noun}s have the columns: {', '.join(map(repr, equals))}.", code="several-sheets", sheets=equals
        )
    return sheet, header, content
