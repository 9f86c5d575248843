"""A sheet, whichever way it is read, and the text of its cells."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from typing import NamedTuple

from data_owner.records.reading.table import PADDING

Rows = Iterator[tuple[int, Sequence[object]]]


class Sheet(NamedTuple):
    """`rows` gives the number of each row that is not empty, and its cells at some positions or, for None, at all."""

    name: str
    is_visible: bool
    rows: Callable[[Sequence[int] | None], Rows]


def is_filled(cell: object) -> bool:
    """Whether a spreadsheet would show anything."""
    return not isinstance(cell, str) or bool(cell.strip(PADDING))


def as_text(cell: object) -> str:
    """The cell as a CSV file would hold it."""
    match cell:
        case float() if cell.is_integer() and abs(cell) < 1e15:  # a workbook keeps fifteen digits
            return str(int(cell))
        case float():
            return f"{cell:.15G}"
        case date():
            return cell.isoformat()
        case _:
            return str(cell)
