"""The start of a file, with the columns that the schema does not use, for what only those can show."""

from functools import cached_property

import polars as pl

from data_owner.records.inspection.topics import BIRTH_DATE, EVENT_DATE, header_words, topic_of
from data_owner.records.mapping import MappedTable
from data_owner.records.reading import Table
from protocol.errors import InputError
from protocol.text import header_key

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
        """The same rows as the file has them, with every column that an option could name, under its header."""
        return first_cells(self.columns.table, nameable(self.columns.table))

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
                is_earlier = years < own
                found[header] = is_earlier.sum() > _MOSTLY * is_earlier.count()
        return found


def first_cells(table: Table, positions: dict[str, int]) -> dict[str, pl.Series]:
    """The first batch of these columns, but for any that is not text, such as one of images: nobody asked for it."""
    try:
        batch = next((batch for batch in table.read(list(positions.values()), ()) if batch.height), None)
    except InputError:
        alone = [first_cells(table, {header: at}) for header, at in positions.items() if len(positions) > 1]
        return {header: cells for column in alone for header, cells in column.items()}
    return {} if batch is None else {header: batch[str(at)] for header, at in positions.items()}


def nameable(table: Table) -> dict[str, int]:
    """The position of each column that has a header of its own."""
    return {
        header: at for at, header in enumerate(table.headers) if header_key(header) and table.headers.count(header) == 1
    }
