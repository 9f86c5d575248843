"""The start of a file, with the columns that the schema does not use, for what only those can show."""

from collections import Counter
from functools import cached_property

import polars as pl

from data_owner.cleaning.evidence import SLIPS
from data_owner.columns.headers import (
    BIRTH_DATE,
    EVENT_DATE,
    SHARED_ID,
    Attribute,
    attributes_of,
    header_words,
    means,
    topic_of,
)
from data_owner.columns.mapping import MappedTable
from data_owner.reading import Table
from data_owner.reading.limits import BATCH_BYTES, CELL_BYTES
from protocol.errors import InputError
from protocol.schema import Kind, Schema
from protocol.text import header_key

SEX = ""  # a column of `Sample.people`. No field has this name

_MARK = "#"
_SAMPLE_BYTES = 4 * BATCH_BYTES
_SAMPLE_COLUMNS = 500  # of a wider table, those with familiar headers come first
_DATED_ROWS = 2_000  # enough to tell which of two columns has the earlier years
_MOSTLY = 0.7  # the others may be newborns, whose birth and admission have one year
_YEARS_APART = 2  # a pregnancy's dates may lie in the year before the birth
_ENOUGH_REPEATS, _MANY_REPEATS = 20, 0.1  # of the rows; more than the sons who live with a father of their name
_CHANGED = 0.6  # of the repeats; more than people move or clerks mistype
_OF_A_PARENT = {"mother", "mothers", "maternal", "mum", "mom", "father", "fathers", "parent", "mutter", "mere", "madre"}
_YEAR = r"(?:^|\D)((?:18|19|20)\d\d)(?:$|\D|[01]\d[0-3]\d$)"


class Sample:
    """`values` are the cleaned fields of the first batch. Its other cells are read only if they are asked for."""

    def __init__(self, columns: MappedTable, values: pl.DataFrame, schema: Schema) -> None:
        self.columns = columns
        self.schema = schema
        self.values = values

    @cached_property
    def cells(self) -> dict[str, pl.Series]:
        """The same rows, or the first of them, as the file has them: the columns that an option could name."""
        positions = nameable(self.columns.table)
        chosen = set(sorted(positions, key=lambda header: topic_of(header) is None)[:_SAMPLE_COLUMNS])
        positions = {header: at for header, at in positions.items() if header in chosen}
        return first_cells(self.columns.table, positions, self.values.height)

    @cached_property
    def people(self) -> pl.DataFrame:
        """About one row for each person, in no order of the file's. `SEX` is there if the schema or the file has it.

        Rows count as one person if they agree in a birth date and any name. Without a birth date, in every name.
        """
        rows, birth = self.values, field_with(self.schema, Attribute.BIRTH_DATE)
        headers = [header for header in self.columns.table.headers if means(header_key(header), Attribute.SEX)]
        if sex := field_with(self.schema, Attribute.SEX):
            rows = rows.with_columns(rows[sex].alias(SEX))
        elif headers and (cells := self.cells.get(headers[0])) is not None:
            rows = rows.head(len(cells)).with_columns(cells.alias(SEX))
        names = _names(self.schema)
        for key in [[name, birth] for name in names] if birth else [names] if names else []:
            rows = rows.filter(pl.struct(key).is_first_distinct() | pl.any_horizontal(pl.col(key).is_null()))
        return rows.sample(fraction=1, shuffle=True, seed=0)

    def changes_within_people(self, field: str) -> bool:
        """Whether many rows repeat a person, and most of those have another value in this field.

        A person is the same names with the same street address, birth date, personal number or person value.
        """
        schema, names = self.schema, _names(self.schema)
        numbers = [name for name in schema.fields if topic_of(name) is SHARED_ID]
        others = {street_field(schema), field_with(schema, Attribute.BIRTH_DATE), *numbers} - {field}
        marks = [self.values[other] for other in others if other]
        if (header := self.columns.person_header) and header in self.cells:
            marks.append(self.cells[header])
        for mark in marks if names else ():
            rows = self.values.head(len(mark)).select(*names, field, mark.alias(_MARK)).drop_nulls()
            rows = rows.filter(pl.col(_MARK).str.contains("[0-9]"))  # a street without a number has namesakes
            repeats = rows.height - rows.drop(field).n_unique()
            changes = repeats - (rows.height - rows.n_unique())
            if repeats >= max(_ENOUGH_REPEATS, _MANY_REPEATS * rows.height) and changes > _CHANGED * repeats:
                return True
        return False

    def other_dates(self, field: str) -> dict[str, int]:
        """Each other column of the person's own dates: -1 if it mostly has earlier years, 1 if later ones, or 0."""
        own = self.values[field].head(_DATED_ROWS).str.head(4).cast(pl.Int32, strict=False)
        is_headed = all(topic_of(header) is BIRTH_DATE for header in self.columns.headers_of(field))
        found = {}
        for header in self.cells:
            topic, cells = topic_of(header), self.cells[header].head(_DATED_ROWS)
            if header in self.columns.headers_of(field) or topic not in (BIRTH_DATE, EVENT_DATE, None):
                continue
            years = cells.str.extract(_YEAR).set(cells.str.len_chars().fill_null(0) < len("1.1.1950"), None)
            # Beside the column DOB, one headed MatDOB is a relative's.
            is_of_another = topic is BIRTH_DATE and is_headed and not means(header_key(header), Attribute.BIRTH_DATE)
            if is_of_another or _OF_A_PARENT.intersection(header_words(header)):
                continue
            if 2 * years.count() > cells.count():
                gaps = years.cast(pl.Int32, strict=False) - own.head(len(years))
                gaps = gaps.filter(cells.is_first_distinct()).drop_nulls()  # the living may all have died in 1900
                is_earlier = (gaps <= -_YEARS_APART).sum() > max(SLIPS, _MOSTLY * len(gaps))
                found[header] = -1 if is_earlier else int((gaps > 0).sum() > (1 - _MOSTLY) * len(gaps))
        return found


def field_with(schema: Schema, attribute: Attribute) -> str | None:
    """The first field that has this attribute."""
    return next((name for name, found in attributes_of(schema).items() if found is attribute), None)


def street_field(schema: Schema) -> str | None:
    """Any text has the attribute of an address, so this goes by the field's whole name."""
    texts = (name for name, spec in schema.fields.items() if spec.kind is Kind.TEXT)
    return next((name for name in texts if means(header_key(name), Attribute.ADDRESS)), None)


def _names(schema: Schema) -> list[str]:
    attributes = attributes_of(schema)
    names = (name for name, spec in schema.fields.items() if spec.kind is Kind.NAME)
    return [name for name in names if attributes[name] is not Attribute.MIDDLE_NAME]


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
