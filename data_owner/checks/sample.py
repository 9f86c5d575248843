"""The start of a file, with the columns that the schema does not use, for what only those can show."""

from collections import Counter
from functools import cached_property

import polars as pl

from data_owner.columns.headers import (
    BIRTH_DATE,
    EVENT_DATE,
    header_words,
    topic_of,
)
from data_owner.columns.mapping import MappedTable
from data_owner.reading import Table
from data_owner.reading.limits import BATCH_BYTES, CELL_BYTES
from protocol.errors import InputError
from protocol.text import header_key

_SAMPLE_BYTES = 4 * BATCH_BYTES
_SAMPLE_COLUMNS = 500  # of a wider table, those with familiar headers come first
_DATED_ROWS = 2_000  # enough to tell which of two columns has the earlier years
_MOSTLY = 0.7  # the others may be newborns, whose birth and admission have one year
_OF_A_PARENT = {"mother", "mothers", "maternal", "mum", "mom", "father", "fathers", "parent", "mutter", "mere", "madre"}
_YEAR = r"(?:^|\D)((?:18|19|20)\d\d)(?:$|\D|[01]\d[0-3]\d$)"


class Sample:
    """`values` are the cleaned fields of the first batch. Its other cells are read only if they are asked for."""

    def __init__(self, columns: MappedTable, values: pl.DataFrame) -> None:
        self.columns = columns
        self.values = values

    @cached_property
    def cells(self) -> dict[str, pl.Series]:
        """The same rows, or the first of them, as the file has them: the columns that an option could name."""
        positions = nameable(self.columns.table)
        chosen = set(sorted(positions, key=lambda header: topic_of(header) is None)[:_SAMPLE_COLUMNS])
        positions = {header: at for header, at in positions.items() if header in chosen}
        return first_cells(self.columns.table, positions, self.values.height)

    def other_dates(self, field: str) -> dict[str, bool]:
        """Each other column of the person's own dates, and whether its years mostly lie before this field's."""
        own = self.values[field].head(_DATED_ROWS).str.head(4)
        found = {}
        for header in self.cells:
            topic, cells = topic_of(header), self.cells[header].head(_DATED_ROWS)
            if header in self.columns.headers_of(field) or topic not in (BIRTH_DATE, EVENT_DATE, None):
                continue
            years = cells.str.extract(_YEAR).set(cells.str.len_chars().fill_null(0) < len("1.1.1950"), None)
            if 2 * years.count() > cells.count() and not _OF_A_PARENT.intersection(header_words(header)):
                is_earlier = years < own.head(len(years))
                found[header] = is_earlier.sum() > _MOSTLY * is_earlier.count()
        return found


def first_cells(table: Table, positions: dict[str, int], rows: int) -> dict[str, pl.Series]:
    """The first rows of these columns, or fewer if they are large.

    A column that cannot be read, such as one of images, is left out: nobody asked for it.
    """
    batches, size = [], 0
    try:
        for batch in table.glance(list(positions.values())):
            batches.append(batch)
            size += int(batch.estimated_size()) + CELL_BYTES * batch.height * batch.width
            if sum(map(len, batches)) >= rows or size >= _SAMPLE_BYTES:
                break
    except InputError:
        items = list(positions.items())
        halves = [dict(items[: len(items) // 2]), dict(items[len(items) // 2 :])] if len(items) > 1 else []
        rows = min(rows, _SAMPLE_BYTES // (CELL_BYTES * len(items)))
        found = {header: cells for half in halves for header, cells in first_cells(table, half, rows).items()}
        return {header: cells.head(min(map(len, found.values()))) for header, cells in found.items()}
    first = pl.concat(batches).head(rows) if batches else pl.DataFrame()
    return {header: first[str(at)] for header, at in positions.items() if first.height}


def nameable(table: Table) -> dict[str, int]:
    """The position of each column that has a header of its own."""
    counts = Counter(table.headers)
    return {header: at for at, header in enumerate(table.headers) if header_key(header) and counts[header] == 1}


def are_serial_numbers(cells: pl.Series) -> bool:
    """Whether most cells could be a number that a system has issued: one word with a digit, and no date."""
    is_number = cells.str.contains(r"^\S*\d\S*$") & ~cells.str.contains(r"^\d{1,4}[-./]\d{1,2}[-./]\d{1,4}($|T)|@")
    return 2 * is_number.sum() > cells.count()
