"""A first schema for a file, from its headers and a sample of its cells. No cell value goes into it."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl

from data_owner.records.inspection.topics import ROW_ID, TOPICS, Topic, header_words, topic_of
from data_owner.records.reading import DateOrder, Input, ReadOptions, Table, open_table
from data_owner.records.schemes.v1.cleaning.dates import WrittenDate, is_possible, parse_date
from data_owner.records.schemes.v1.cleaning.vocabulary import MISSING, MISSING_UNLESS_NAME
from data_owner.reporting import Note
from protocol.errors import InputError
from protocol.schema import MAX_FIELDS, Kind
from protocol.text import header_key, to_ascii

_SAMPLE_ROWS = 2_000  # enough to tell a column's kind, and few enough to judge cell by cell
_ENOUGH_FIELDS = 3  # two names and a birth date; with that many, no guessed column is needed
_ENOUGH_ROWS = 20  # to say that a column's values are few, or all different
_MAX_NAME_LENGTH = 100

_PREAMBLE = """\
# A draft. Keep the fields that both owners hold, and agree on it before you invite.
# Kinds: name, date, text, code, category, number. A weight: surname = { kind = "name", weight = 2 }
# Values that stand for "no value" go above [fields], as in: missing = ["refused"]
"""


@dataclass(frozen=True)
class _Column:
    name: str
    kind: Kind
    weight: float = 1
    why_not: str = ""
    is_guess: bool = False

    def __str__(self) -> str:
        spec = f'"{self.kind}"' if self.weight == 1 else f'{{ kind = "{self.kind}", weight = {self.weight} }}'
        if self.why_not:
            return f"# {self.name} = {spec}  # {self.why_not}"
        return f"{self.name} = {spec}" + ("  # guessed from its values" if self.is_guess else "")


def draft_schema(path: Input, options: ReadOptions, advise: Callable[[str], str]) -> str:
    """The text of a schema.toml that reads the file as it stands. `advise` completes the notes in its comments."""
    table, sample = _open(path, options)
    keys = Counter(map(header_key, sample))
    id_header = _id_header(list(sample), options.id_column)
    columns = [
        _judge(header, cells, is_repeated=keys[header_key(header)] > 1 or table.headers.count(header) > 1)
        for header, cells in sample.items()
        if header != id_header
    ]
    if sum(not (c.why_not or c.is_guess or c.kind is Kind.CATEGORY) for c in columns) >= _ENOUGH_FIELDS:
        why_not = "its header is not recognised; add it if it tells people apart"
        columns = [replace(c, why_not=c.why_not or why_not) if c.is_guess else c for c in columns]
    used = [column for column in columns if not column.why_not][:MAX_FIELDS]
    if not used:
        raise InputError(
            f"No column of {path} looks like a name, a birth date or an address. "
            'Write the schema by hand: under [fields], a line such as surname = "name" for each column.',
            code="nothing-to-draft",
            path=path,
        )

    lines = [_PREAMBLE, "[fields]", *map(str, used), "", f"# {advise(_about_ids(id_header))}"]
    if unused := [column for column in columns if column.why_not]:
        lines += ["", "# Left out. To link on one, remove the # before it.", *map(str, unused)]
    return "\n".join(lines) + "\n"


def _open(path: Input, options: ReadOptions) -> tuple[Table, dict[str, list[str]]]:
    expected = [options.id_column, *(key for topic in TOPICS if topic.kind or topic is ROW_ID for key in topic.keys)]
    table = open_table(path, options, expected)
    # One familiar word may be somebody's surname.
    if is_unfamiliar := sum(topic_of(header) is not None for header in table.headers) < 2:
        table = open_table(path, options)

    positions = [position for position, header in enumerate(table.headers) if header_key(header)]
    batch = next((batch for batch in table.read(positions) if batch.height), None)
    if batch is None:
        raise InputError(
            f"{path} has a header but no records. Export it again with its rows.", code="no-records", path=path
        )
    batch = batch.gather_every(-(-batch.height // _SAMPLE_ROWS))
    sample = {table.headers[at]: batch[str(at)].fill_null("").to_list() for at in positions}
    if _is_a_record(sample, share=0 if is_unfamiliar else 0.25):
        raise InputError(
            f"{path} seems to start with a record. Add a header row that names each column.",
            code="starts-with-a-record",
            path=path,
        )
    return table, sample


def _is_a_record(sample: dict[str, list[str]], share: float) -> bool:
    """Whether more than this share of the headers look like the cells below them, once digits are blurred."""
    alike = 0
    for header, cells in sample.items():
        shapes = pl.Series([header, *cells]).str.replace_all("[0-9]+", "9")
        alike += topic_of(header) is None and shapes[0] in shapes[1:]
    return alike > share * len(sample)


def _id_header(headers: list[str], id_column: str) -> str | None:
    named = [header for header in headers if header_key(header) == header_key(id_column)]
    return next(iter(named or [header for header in headers if topic_of(header) is ROW_ID]), None)


def _about_ids(header: str | None) -> str:
    if header is None:
        return Note("No column of IDs was found.", code="draft-no-id")
    if header_key(header) == "id":
        return "The column id holds your own IDs, which are never encoded."
    return Note("Your own IDs are never encoded.", code="draft-other-id", header=_field_name(header))


def _field_name(header: str) -> str:
    return "_".join(header_words(header))


def _judge(header: str, cells: list[str], is_repeated: bool) -> _Column:
    values = [value for value in map(to_ascii, cells) if re.search("[a-z0-9]", value) and value not in MISSING]
    values = [value for value in values if value not in MISSING_UNLESS_NAME]
    topic = topic_of(header)
    kind = _kind(topic, values)
    name = _field_name(header)
    distinct = len(set(values))

    why_not = ""
    if topic and topic.why_not:
        why_not = topic.why_not
    elif is_repeated or len(name) > _MAX_NAME_LENGTH:
        why_not = "give its column a short header of its own first"
    elif 2 * len(values) < len(cells):
        why_not = "most rows have no value"
    elif len(values) >= _ENOUGH_ROWS and distinct == 1:
        why_not = "every row has the same value"
    elif topic is None and kind is Kind.CODE and distinct == len(cells):
        why_not = "it looks like your own IDs; add it only if the partner holds the same ones"
    elif topic is None and kind is Kind.NUMBER:
        why_not = "a measurement, which may differ between the files"
    return _Column(name, kind, topic.weight if topic else 1, why_not, is_guess=topic is None)


def _kind(topic: Topic | None, values: list[str]) -> Kind:
    def mostly(pattern: str) -> bool:
        return 5 * sum(bool(re.fullmatch(pattern, value)) for value in values) > 4 * len(values)

    if topic and topic.kind is Kind.DATE and mostly(r"[0-9]{1,2}(\.0)?|(18|19|20)[0-9]{2}(\.0)?"):
        return Kind.CATEGORY if mostly(r"[0-9]{1,2}(\.0)?") else Kind.CODE  # birth_day, or "born" with years alone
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
