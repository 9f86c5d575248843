"""What each column of a file could be in a draft, a field or the ID, from its header and a sample of its cells."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from data_owner.checks.sample import are_serial_numbers, nameable
from data_owner.cleaning import survey_file
from data_owner.cleaning.dates import WrittenDate, is_possible, parse_date
from data_owner.columns.headers import (
    BIRTH_DATE,
    EVENT_DATE,
    HOUSEHOLD_NUMBER,
    ROW_ID,
    SHARED_ID,
    TOPICS,
    Attribute,
    Topic,
    attributes_of,
    header_words,
    topic_of,
)
from data_owner.columns.vocabulary import MISSING, MISSING_UNLESS_NAME, without_zero_fraction
from data_owner.people.screening import TOTALS_LABEL
from data_owner.reading import DateOrder, Input, ReadOptions, Table, open_table
from data_owner.reading.fhir import repeating_headers
from data_owner.reading.limits import MAX_CELL_CHARACTERS
from protocol.errors import InputError
from protocol.schema import MAX_FIELDS, FieldSpec, Kind, Schema
from protocol.text import header_key, to_ascii

_SAMPLE_ROWS = 2_000  # enough to tell a column's kind, and few enough to judge cell by cell
_SAMPLE_CELLS = 1_000_000  # a very wide table gives fewer rows
_ENOUGH_FIELDS = 3  # two names and a birth date; with that many, no guessed column is needed
_ENOUGH_ROWS = 20  # to say that a column's values are few, or all different
_FEW_NAMES = 10  # as a column of wards or of groups has, though its header says "name"
_MAX_NAME_LENGTH = 100
_FILLED, _FILLED_IF_SHARED_ID = 0.5, 0.2  # of the rows; an identifier settles each pair that has it

_FEWEST_DIGITS = 6  # that vary in a personal number, as in Britain's national insurance number
_LONGEST_NUMBER = 20  # characters; China's and Mexico's have 18
_NO_NUMBER = r"\p{L}{7}|\d\d:\d\d|^-?\d+[.,]\d+$"  # a word, a time or a measurement
_USUAL = 0.8  # of a column's values; the others are mistyped, or of an older form

_FILLED_IDS = 0.9  # of the rows; those without an ID are set aside
_NUMBER_WORDS = {"no", "nr", "num", "number", "nummer", "numero", "ref", "id"}


_CONVENTIONAL = {
    Attribute.GIVEN_NAME: "given_name",
    Attribute.SURNAME: "surname",
    Attribute.BIRTH_DATE: "birth_date",
    Attribute.SEX: "sex",
    Attribute.POSTCODE: "postcode",
}


@dataclass(frozen=True)
class Column:
    """A field that could be read from the column `header`. With `why_not` it is left out, and `is_barred` for good."""

    name: str
    header: str
    kind: Kind
    weight: float = 1
    why_not: str = ""
    is_barred: bool = False
    is_guess: bool = False
    is_personal: bool = False  # it looks like a personal number

    @property
    def spec(self) -> FieldSpec:
        """Its entry in a schema. A field that is not named after its column still finds it."""
        column = None if header_key(self.name) == header_key(self.header) else plain(self.header)
        return FieldSpec(kind=self.kind, weight=self.weight, column=column)


def schema_of(columns: list[Column]) -> Schema:
    """The schema with a field for each."""
    return Schema(fields={column.name: column.spec for column in columns})


def plain(header: str) -> str:
    """The header or, if it has marks that a shell or an option would act on, a spelling of it that has none."""
    return header if re.fullmatch(r"\w[\w .-]*", header) else field_name(header)


def field_name(header: str) -> str:
    """A name for a field that matches this header."""
    return "_".join(header_words(header))


def open_sampled(path: Input, options: ReadOptions) -> tuple[Table, dict[str, list[str]]]:
    """The table, and by header some cells from all over it, since a file may be sorted by any column.

    A column that is not text, such as one of images, has no sample.
    """
    expected = [options.id_column, *(key for topic in TOPICS if topic.kind or topic is ROW_ID for key in topic.keys)]
    table = open_table(path, options, expected)
    # One familiar word may be somebody's surname.
    if is_unfamiliar := sum(topic_of(header) is not None for header in table.headers) < 2:
        table = open_table(path, options)

    positions = [position for position, header in enumerate(table.headers) if header_key(header)]
    try:
        rows = _some_rows(table, positions)
    except InputError as error:
        is_of_a_column = error.code in ("damaged-parquet", "large-page")
        if not is_of_a_column or not (positions := [at for at in positions if _is_text(table, at)]):
            raise
        rows = _some_rows(table, positions)
    if not rows or rows[0].is_empty():
        raise InputError(
            f"{path} has a header but no records. Export it again with its rows.", code="no-records", path=path
        )
    sample = {table.headers[at]: rows[0][str(at)].fill_null("").to_list() for at in positions}
    if _is_a_record(sample, share=0 if is_unfamiliar else 0.25):
        raise InputError(
            f"{path} seems to start with a record. Add a header row that names each column.",
            code="starts-with-a-record",
            path=path,
        )
    return table, sample


def _some_rows(table: Table, positions: list[int]) -> list[pl.DataFrame]:
    rows: list[pl.DataFrame] = []
    most = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(positions))
    for batch in table.glance(positions):
        rows = [pl.concat([*rows, batch]).bottom_k(most, by=pl.col("row").hash())]
    return rows


def _is_text(table: Table, position: int) -> bool:
    try:
        _some_rows(table, [position])
    except InputError:
        return False
    return True


def _is_a_record(sample: dict[str, list[str]], share: float) -> bool:
    """Whether more than this share of the headers look like the cells below them, once digits are blurred."""
    alike = 0
    for header, cells in sample.items():
        shapes = pl.Series([header, *cells]).str.replace_all("[0-9]+", "9")
        alike += topic_of(header) is None and shapes[0] in shapes[1:]
    return alike > share * len(sample)


def judge_columns(table: Table, sample: dict[str, list[str]], options: ReadOptions, own: list[str]) -> list[Column]:
    """A field for every column but the owner's `own` numbers, and for each field that the options name columns for."""
    keys = Counter(map(header_key, table.headers))
    named = [_named(name, list(headers), sample) for name, headers in options.columns.items()]
    taken = {header_key(part) for headers in options.columns.values() for part in re.split("[+,]", "+".join(headers))}
    taken |= set(map(header_key, [*options.columns, *options.without, *repeating_headers(sample)]))
    columns = [
        _judge(header, cells, is_repeated=keys[header_key(header)] > 1)
        for header, cells in sample.items()
        if header_key(header) not in taken and (header not in own or topic_of(header) is SHARED_ID)
    ]
    columns = named + columns
    if sum(not (c.why_not or c.is_guess or c.kind is Kind.CATEGORY) for c in columns) >= _ENOUGH_FIELDS:
        why_not = "its header is not recognised; add it if it tells people apart"
        columns = [replace(c, why_not=c.why_not or why_not) if c.is_guess else c for c in columns]
    used = [column for column in columns if not column.why_not]
    unused = [_addable(column, sample[column.header], options) for column in columns if column.why_not]
    unused += [
        Column(field_name(header), header, Kind.TEXT, why_not="it cannot be read as text", is_barred=True)
        for header in table.headers
        if header_key(header) and header not in sample
    ]
    if used:
        spoken_for = set(map(header_key, [*options.columns, *options.recode, *options.accept]))
        used = _conventional(used[: MAX_FIELDS - 1], sample, spoken_for, set(keys)) + used[MAX_FIELDS - 1 :]
        used = [column for column in used if header_key(column.name) not in map(header_key, options.without)]
    if len(used) >= MAX_FIELDS:
        full = f"a schema has at most {MAX_FIELDS} fields"
        unused = [replace(column, why_not=full, is_barred=True) for column in used[MAX_FIELDS:] + unused]
    return used[:MAX_FIELDS] + unused


def _named(name: str, headers: list[str], sample: dict[str, list[str]]) -> Column:
    """The owner has chosen this field, so only its kind is open."""
    first = next((header for header in sample if header_key(header) == header_key(headers[0])), "")
    topic = topic_of(name) or topic_of(first)
    kind = _kind(topic, _values(sample[first]) if first and len(headers) == 1 else [])
    return Column(field_name(name), name, kind, topic.weight if topic else 1)


def _conventional(used: list[Column], sample: dict[str, list[str]], keep: set[str], keys: set[str]) -> list[Column]:
    """The usual names, which the partner knows and the encoding goes by, where one column alone could bear each."""
    attributes = attributes_of(schema_of(used))
    counts = Counter(attributes.values())
    has_one_name = sum(column.kind is Kind.NAME for column in used) - counts[Attribute.MIDDLE_NAME] == 1
    renamed = []
    for column in used:
        attribute, names = attributes[column.name], []
        if attribute is Attribute.FULL_NAME and has_one_name and _are_full_names(sample.get(column.header, [])):
            names = ["given_name", "surname"]
        elif attribute in _CONVENTIONAL and counts[attribute] == 1:
            is_plausible = attribute is not Attribute.BIRTH_DATE or topic_of(column.header) is BIRTH_DATE
            names = [_CONVENTIONAL[attribute]] if is_plausible else []
        others = (keys | keep) - {header_key(column.header)}
        if column.is_guess or header_key(column.name) in keep or others.intersection(map(header_key, names)):
            names = []
        renamed += [replace(column, name=name) for name in names] or [column]
    return renamed


def _are_full_names(cells: list[str]) -> bool:
    values = _values(cells)
    return 5 * sum(bool(re.search(r"\w[ ,]+\w", value)) for value in values) > 4 * len(values)


def _addable(column: Column, cells: list[str], options: ReadOptions) -> Column:
    """A column that is left out is offered only if it could be read as its kind."""
    if column.is_barred:
        return column
    schema, raw = schema_of([column]), pl.DataFrame({column.name: [cell or None for cell in cells]}, {column.name: str})
    conventions = ReadOptions(date_order=options.date_order, day_numbers=options.day_numbers)
    try:
        cleaned = survey_file([raw], schema, conventions).clean(raw)
    except InputError:
        is_readable = False
    else:
        is_readable = 2 * cleaned.faults[column.name].count() <= cleaned.values[column.name].count()
    why_not = f"{column.why_not}, and it cannot be read as a {column.kind}"
    return column if is_readable else replace(column, why_not=why_not, is_barred=True)


def _values(cells: list[str]) -> list[str]:
    values = [value for value in map(to_ascii, cells) if re.search("[a-z0-9]", value) and value not in MISSING]
    return [value for value in values if value not in MISSING_UNLESS_NAME]


def _judge(header: str, cells: list[str], is_repeated: bool) -> Column:
    values, topic, name = _values(cells), topic_of(header), field_name(header)
    kind = _kind(topic, values)
    distinct = len(set(values))
    if is_repeated or len(name) > _MAX_NAME_LENGTH or header_key(name) == "id":
        why_not = "to link on it, give its column a short header of its own, other than id"
        return Column(name[:_MAX_NAME_LENGTH], header, kind, why_not=why_not, is_barred=True)

    long = sum(len(cell) > MAX_CELL_CHARACTERS for cell in cells)
    if 2 * long > len(values) or (long and not (topic and topic.kind)):
        return Column(name, header, Kind.TEXT, why_not="its cells are long texts", is_barred=True)

    why_not = ""
    if topic and topic.why_not:
        why_not = topic.why_not
    elif len(values) < (_FILLED_IF_SHARED_ID if topic is SHARED_ID else _FILLED) * len(cells):
        why_not = "most rows have no value"
    elif len(values) >= _ENOUGH_ROWS and distinct == 1:
        why_not = "every row has the same value"
    elif kind is Kind.NAME and distinct <= _FEW_NAMES and len(values) >= _FEW_NAMES * _ENOUGH_ROWS:
        why_not = "it has too few different values to be people's names"
    elif topic is None and kind is Kind.CODE and distinct == len(cells):
        why_not = "it looks like your own IDs; add it only if the partner holds the same ones"
    elif topic is None and kind is Kind.NUMBER:
        why_not = "a measurement, which may differ between the files"
    return Column(name, header, kind, topic.weight if topic else 1, why_not, is_guess=topic is None)


def _kind(topic: Topic | None, values: list[str]) -> Kind:
    def mostly(pattern: str) -> bool:
        return 5 * sum(bool(re.fullmatch(pattern, value)) for value in values) > 4 * len(values)

    if topic and topic.kind is Kind.DATE and mostly(r"[0-9]{1,2}(\.0)?|(18|19|20)[0-9]{2}(\.0)?"):
        return Kind.CATEGORY if mostly(r"[0-9]{1,2}(\.0)?") else Kind.CODE  # birth_day, or "born" with years alone
    if topic and topic.kind is Kind.NAME and mostly(r"[a-z]\.?"):
        return Kind.CATEGORY  # an initial
    if topic and topic.kind:
        return topic.kind
    if 2 * sum(map(_is_date, values)) > len(values):
        return Kind.DATE
    if len(values) >= _ENOUGH_ROWS and len(set(values)) <= min(32, len(values) // 4):
        return Kind.CATEGORY
    if mostly(r"-?[0-9]+[.,][0-9]+") and not mostly(r"[0-9]+\.0"):
        return Kind.NUMBER
    if mostly(r"[a-z'.-]+( [a-z'.-]+)?"):
        return Kind.NAME
    return Kind.TEXT if mostly(r".*[a-z]{4}.*") else Kind.CODE


def _is_date(value: str) -> bool:
    written = parse_date(value)
    if not isinstance(written, WrittenDate) or (value.isdigit() and len(value) < 8):
        return False
    return any(is_possible(written.digits(order)) for order in DateOrder)


def personal_numbers(sample: dict[str, list[str]], used: list[Column], options: ReadOptions) -> list[Column]:
    """The unused columns that have a long number of one length for each person, however few people have it.

    They are only offered, since no file shows whether the partner holds the same numbers.
    """
    telling = [sample[c.header] for c in used if c.kind in (Kind.NAME, Kind.DATE) and c.header in sample]
    people = pl.Series(list(map(" ".join, zip(*telling, strict=True))), dtype=pl.String).str.to_lowercase()
    named = [part for headers in options.columns.values() for part in re.split("[+,]", "+".join(headers))]
    taken = {"id", *map(header_key, [*named, *options.without, *(one for c in used for one in (c.name, c.header))])}
    taken.update(map(header_key, repeating_headers(sample)))
    keys = Counter(map(header_key, sample))
    why_not = "the other owner may not hold it, though it looks like a personal number"
    return [
        Column(name, header, Kind.CODE, SHARED_ID.weight, why_not=why_not, is_personal=True)
        for header, cells in sample.items()
        if header_key(header) not in taken and keys[header_key(header)] == 1 and len(used) < MAX_FIELDS
        if len(name := field_name(header)) <= _MAX_NAME_LENGTH and _are_personal(cells, people)
        if (topic := topic_of(header)) is SHARED_ID or not (topic is HOUSEHOLD_NUMBER or (topic and topic.kind))
    ]


def _are_personal(cells: list[str], people: pl.Series) -> bool:
    """`people` has each row's names and birth date. It is empty if the file has neither."""
    written = pl.Series("cell", map(without_zero_fraction, cells), pl.String)
    rows = written.to_frame().with_columns(
        person=people if len(people) else written, number=written.str.replace_all(r"\W", "")
    )
    rows = rows.filter(written.str.contains("[0-9]"))
    lengths = rows["number"].str.len_chars().cast(pl.Int32)
    if rows.height < _ENOUGH_ROWS // 2 or (length := int(lengths.mode().sort()[0])) > _LONGEST_NUMBER:
        return False
    usual = rows.filter((lengths - length).abs() <= 1, ~pl.col("cell").str.contains(_NO_NUMBER))
    places = (usual["number"].str.slice(at, 1) for at in range(length))
    varying = sum(place.filter(place.str.contains("[0-9]")).n_unique() > 1 for place in places)
    pairs = usual.select("person", "number").n_unique()
    is_one_to_one = min(usual["person"].n_unique(), usual["number"].n_unique()) > _USUAL * pairs
    are_dates = sum(map(_is_date, first := usual["cell"].head(_ENOUGH_ROWS))) > _USUAL * len(first)
    return usual.height > _USUAL * rows.height and varying >= _FEWEST_DIGITS and is_one_to_one and not are_dates


class RowId(NamedTuple):
    """A header, and whether no value is repeated under it."""

    header: str
    is_unique: bool


def choose_id(table: Table, sample: dict[str, list[str]], options: ReadOptions) -> RowId | None:
    """The column that the owner named, or else the likeliest of those that have no repeats, or else of the others."""
    positions = {header: at for header, at in nameable(table).items() if header in sample}
    key = header_key(options.id_column)
    named = [header for header in positions if header == options.id_column]
    named = named or [header for header in positions if header_key(header) == key]
    ranks = {header: rank for header in positions if (rank := _rank(header, sample[header]))}
    ranks = dict.fromkeys(named[:1], 4) if named and key != "id" else ranks | dict.fromkeys(named[:1], 4)
    if not ranks:
        return None

    hashes: dict[str, list[pl.Series]] = {header: [] for header in ranks}
    wanted = [positions[header] for header in ranks]
    for batch in table.read(wanted, wanted):
        for header, parts in hashes.items():
            ids = batch[str(positions[header])].drop_nulls()
            parts.append(ids.filter((ids != header) & ~ids.str.contains(TOTALS_LABEL)).hash())
    distinct = {header: pl.concat(parts).n_unique() for header, parts in hashes.items()}
    if unique := [header for header, parts in hashes.items() if distinct[header] == sum(map(len, parts))]:
        return RowId(max(unique, key=lambda header: ranks[header]), is_unique=True)
    headed = [header for header in ranks if ranks[header] >= 3]
    return RowId(max(headed, key=lambda header: distinct[header]), is_unique=False) if headed else None


def _rank(header: str, cells: list[str]) -> int:
    """3 if the header says that it is an ID, 2 if only the values do, 1 for a number that is also linked on, or 0."""
    topic, filled = topic_of(header), pl.Series([cell for cell in cells if cell], dtype=pl.String)
    if len(filled) < min(_FILLED_IDS * len(cells), len(cells) - 1) or filled.is_empty():
        return 0
    if max(map(len, cells)) > MAX_CELL_CHARACTERS:
        return 0
    if topic is SHARED_ID:
        return int(len(filled) == len(cells))
    is_numbered = header_words(header)[-1] in _NUMBER_WORDS
    if topic is ROW_ID or (is_numbered and not (topic and topic.kind) and are_serial_numbers(filled)):
        return 3
    is_measured = filled.str.contains(r"^-?\d+[.,]\d*[1-9]").any()
    could_be = topic in (None, EVENT_DATE) and len(cells) >= _ENOUGH_ROWS and not is_measured
    return 2 if could_be and are_serial_numbers(filled) else 0
