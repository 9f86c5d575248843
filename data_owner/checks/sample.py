"""The start of a file with the columns that the schema does not use, and the one of them that groups its rows."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

import polars as pl

from data_owner.columns.headers import (
    BIRTH,
    BIRTH_DATE,
    EVENT_DATE,
    HOUSEHOLD,
    ROW_ID,
    SHARED_ID,
    Attribute,
    attributes_of,
    header_words,
    topic_of,
)
from data_owner.columns.mapping import MappedTable
from data_owner.encoding.files import Preparation
from data_owner.reading import Table
from data_owner.reading.limits import BATCH_BYTES, CELL_BYTES
from protocol.errors import InputError
from protocol.schema import Kind, Schema
from protocol.text import header_key

# The start of a file, with the columns that the schema does not use, for what only those can show.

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


# Files with several rows a person, and the column that says which rows are one person.

_SLIPS = 2  # so many repeats say nothing of how a file is laid out
_WORTH_A_LOOK = 0.002  # of the rows: with fewer repeats, the file's other columns are not read
_FOLLOWS = 0.7  # of a person's repeats keep their number; the others were registered twice
_FILLED = 0.5  # of the rows have a value in a person column
# The share of a column's groups that may hold two people, as typing errors make it seem. A header that says "patient"
# is believed more readily than one that could be a household's.
_MIXED_IF_HEADED, _MIXED = 0.1, 0.01
_PERSON_WORDS = {"mrn", "patient", "pat", "patid", "pid", "person", "client", "subject", "member", "usubjid", "urn"}
_IDS_COMPARED = 2_000  # enough to tell whether an ID's rows are one person


class Repeats(NamedTuple):
    """The share of the rows that repeat an earlier row's person, and the header of the likely person column."""

    share: float
    header: str | None


def find_repeats(sample: Sample, schema: Schema) -> Repeats:
    """A person column has one value for the rows with one name and birth date, and no two people under one value."""
    identity = _identity(sample.values, schema)
    repeats = identity.count() - identity.drop_nulls().n_unique()
    share = repeats / len(identity)
    if repeats <= _SLIPS or share < _WORTH_A_LOOK:
        return Repeats(0, None)
    linked_on = {
        header: spec.kind for name, spec in schema.fields.items() for header in sample.columns.headers_of(name)
    }
    merits = {}
    for header, cells in sample.cells.items():
        topic = topic_of(header)
        is_headed = topic in (ROW_ID, SHARED_ID) or bool(_PERSON_WORDS.intersection(header_words(header)))
        if topic not in (ROW_ID, SHARED_ID, EVENT_DATE, None) or linked_on.get(header, Kind.CODE) is not Kind.CODE:
            continue
        if cells.count() < _FILLED * len(cells) or not are_serial_numbers(cells):
            continue
        pairs = pl.DataFrame({"identity": identity.head(len(cells)), "cell": cells}).drop_nulls()
        follows, could = (pairs.height - keys.n_unique() for keys in (pairs, pairs["identity"]))
        mixed = _mixed_share(cells, sample.values.head(len(cells)), schema)
        if follows > max(_SLIPS, _FOLLOWS * could) and mixed <= (_MIXED_IF_HEADED if is_headed else _MIXED):
            # The owner's own number is in every row and has no typing errors, unlike one that is issued elsewhere.
            merits[header] = (header not in linked_on and topic is not SHARED_ID, is_headed, follows * (1 - mixed))
    return Repeats(share, max(merits, key=lambda header: merits[header], default=None))


def ids_are_people(preparation: Preparation, schema: Schema) -> bool:
    """Whether the rows that share an ID look like one person. It reads the file twice more."""
    ids = pl.concat(batch.rows["id"] for batch in preparation.columns).drop_nulls()
    repeated = ids.filter(ids.is_duplicated()).unique(maintain_order=True).head(_IDS_COMPARED).implode()
    groups, cells = [], []
    for batch in preparation.columns:
        is_wanted = batch.rows["id"].is_in(repeated)
        groups.append(batch.rows["id"].filter(is_wanted))
        cells.append(batch.cells.filter(is_wanted))
    values = preparation.survey.clean(pl.concat(cells)).values
    return _mixed_share(pl.concat(groups), values, schema) <= _MIXED_IF_HEADED


def identifying_fields(schema: Schema) -> list[str]:
    """The names and the birth date, which a person's rows agree in. Without both, every field."""
    attributes = attributes_of(schema)
    names = [name for name, spec in schema.fields.items() if spec.kind is Kind.NAME]
    names = [name for name in names if attributes[name] is not Attribute.MIDDLE_NAME]
    births = [name for name in schema.fields if attributes[name] in BIRTH]
    births = [name for name in births if topic_of(name) is not EVENT_DATE]
    return [*names, *births] if names and births else list(schema.fields)


def _identity(values: pl.DataFrame, schema: Schema) -> pl.Series:
    """A hash of the identifying fields, or null where so few have a value that namesakes would share it."""
    fields = [name for name in identifying_fields(schema) if values[name].count()] or values.columns
    present = pl.sum_horizontal(pl.col(fields).is_not_null())
    return values.select(pl.when(present >= min(3, len(fields))).then(pl.struct(fields).hash())).to_series()


def are_serial_numbers(cells: pl.Series) -> bool:
    """Whether most cells could be a number that a system has issued: one word with a digit, and no date."""
    is_number = cells.str.contains(r"^\S*\d\S*$") & ~cells.str.contains(r"^\d{1,4}[-./]\d{1,2}[-./]\d{1,4}($|T)|@")
    return 2 * is_number.sum() > cells.count()


def _mixed_share(groups: pl.Series, values: pl.DataFrame, schema: Schema) -> float:
    """Of the groups of several rows, the share with a row that agrees with the first in nothing personal."""
    attributes = attributes_of(schema)
    telling = [name for name in identifying_fields(schema) if attributes[name] is not Attribute.SEX]
    personal = [name for name in telling if attributes[name] not in HOUSEHOLD] or values.columns
    # A day or a month of birth alone agrees by chance too often, so the parts of a birth date count as one.
    births = [name for name in personal if attributes[name] in BIRTH]
    traits = [pl.col(name) for name in personal if name not in births] + ([pl.concat_str(births)] if births else [])
    frame = values.select(trait.alias(str(at)) for at, trait in enumerate(traits))
    differs = [pl.col(at) != pl.col(at).first(ignore_nulls=True).over("group") for at in frame.columns]
    is_non_match = pl.any_horizontal(differs) & pl.all_horizontal(one.fill_null(True) for one in differs)
    judged = frame.with_columns(group=groups).drop_nulls("group").select("group", non_match=is_non_match)
    mixed = judged.group_by("group").agg(pl.len(), pl.any("non_match")).filter(pl.col("len") > 1)["non_match"]
    return int(mixed.sum()) / len(mixed) if len(mixed) else 1
