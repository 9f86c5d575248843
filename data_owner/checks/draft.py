"""A draft: a schema that reads a file as it stands, the options that go with it, and its text.

For a schema that somebody else wrote, `suggest_reading` gives the options alone.
"""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from data_owner.checks.draft_columns import (
    Column,
    RowId,
    choose_id,
    judge_columns,
    open_sampled,
    personal_numbers,
    plain,
    schema_of,
)
from data_owner.checks.expectations import state_expectations
from data_owner.checks.person_column import MANY_REPEATS, find_repeats, ids_are_people
from data_owner.checks.sample import Sample, nameable
from data_owner.columns.headers import SHARED_ID, Attribute, attributes_of, topic_of
from data_owner.columns.mapping import MappedTable, find_columns
from data_owner.columns.patients import patient_columns
from data_owner.encoding.files import Preparation
from data_owner.messages.errors import Caution, Note, printable
from data_owner.reading import Input, ReadOptions
from protocol.errors import InputError
from protocol.schema import Expectations, FieldSpec, Schema
from protocol.text import header_key

_PREAMBLE = """\
# A draft. Keep the fields that both owners hold, and agree on it before you invite.
# Kinds: name, date, text, code, category, number.
# Values that stand for "no value" go above [fields], as in: missing = ["refused"]"""

# A dotted key, since a line [encoding] would take in whatever the owner writes below it.
_ON_THE_PROFILE = """\
# People are sent as match keys. A field can have required = true: no link is made unless it agrees.
# On the given name, that parts twins.
# Bloom filters are only for a linkage unit that you would trust with the names; see docs/guide.md.
# With them, weight = 2 makes a field count for more.
# encoding.profile = "filters\""""
_ON_NUMBERS = """\
# Each of these looks like a personal number, which is the best field to link on.
# If the other owner holds the very same numbers, remove the # before it. Your own patient numbers are of no use."""
_ON_EXPECTATIONS = """\
# A file that contradicts `expect` is stopped before anything is sent. The other owner sees it, so read it and edit it.
# In a shape, N is a digit, A a letter, and 0 a leading zero."""


@dataclass(frozen=True, repr=False)
class Drafted:
    """`options` read the file under `schema`. `left_out` are the other columns, and `notes` go into the comments."""

    schema: Schema
    options: ReadOptions
    guessed: list[str]
    left_out: list[Column]
    notes: list[Note]

    def as_toml(self, advise: Callable[[str], str], command: str) -> str:
        """The text of a schema.toml. `advise` completes the notes, and `command` is the one that checks the file."""
        fields = self.schema.fields
        lines = [_PREAMBLE, *([_ON_EXPECTATIONS] if any(f.expect != Expectations() for f in fields.values()) else [])]
        lines += ["", _ON_THE_PROFILE, "", "[fields]"]
        lines += [
            _entry(name, spec) + "  # guessed from its values" * (name in self.guessed) for name, spec in fields.items()
        ]
        if numbers := [column for column in self.left_out if column.is_personal]:
            lines += ["", _ON_NUMBERS, *(f"# {_entry(column.name, column.spec)}" for column in numbers)]
        if addable := [column for column in self.left_out if not (column.is_barred or column.is_personal)]:
            lines += ["", "# Left out. To link on one, remove the # before it."]
            lines += [f"# {_entry(column.name, column.spec)}  # {column.why_not}" for column in addable]
        if barred := [column for column in self.left_out if column.is_barred]:
            lines += ["", "# Left out, and of no use as they stand.", *(f"# {c.name}: {c.why_not}" for c in barred)]
        comments = [*map(advise, self.notes), "Save this as schema.toml, and check the file with:", command]
        return "\n".join([*lines, "", *(f"# {printable(comment)}" for comment in comments)]) + "\n"


def draft_schema(path: Input, options: ReadOptions) -> Drafted:
    """Choose the fields, the ID column and the person column, and state what the fields look like."""
    table, sample = open_sampled(path, options)
    row_id = choose_id(table, sample, options)
    own = [header for header in sample if header_key(header) == header_key(options.person_column or "")]
    columns = judge_columns(table, sample, options, [*own, *([row_id.header] if row_id else [])])
    if not (used := [column for column in columns if not column.why_not]):
        raise InputError(
            f"No column of {path} looks like a name, a birth date or an address. "
            'Write the schema by hand: under [fields], a line such as surname = "name" for each column.',
            code="nothing-to-draft",
            path=path,
        )
    schema = schema_of(used)
    split = {c.name: [plain(c.header)] for c in used if sum(c.header == other.header for other in used) > 1}
    options = replace(options, columns={**options.columns, **split}, without=())
    if row_id and not options.numbers_rows:
        options = replace(options, id_column=_spelling(row_id.header, table.headers))

    # Any column will do in place of the IDs, and a field that cannot be read must not keep the others from a draft.
    notes: list[Note] = []
    reading = options if row_id else replace(options, id_column=next(filter(sample.get, nameable(table))))
    preparation, reading = _prepared(path, schema, reading, notes)
    person = _person_column(preparation, schema, row_id, options, notes)
    options, reading = (replace(one, person_column=person) for one in (options, reading))
    if row_id and not row_id.is_unique and header_key(person or "") != header_key(row_id.header):
        notes.append(Caution("No column has a different ID in each row. Add one.", code="draft-repeated-id"))
    if not row_id:
        notes.append(Caution("No column of IDs was found.", code="draft-no-id"))

    guessed = [column.name for column in used if column.is_guess]
    schema = _expecting(path, preparation, schema, reading, guessed)
    numbers = personal_numbers(sample, used, options)
    taken = {*(column.header for column in numbers), person}
    left_out = [*numbers, *(c for c in columns if c.why_not and not taken.intersection([c.header, plain(c.header)]))]
    for column in numbers:
        if plain(column.header) not in (person, options.id_column) and column.header != options.id_column:
            cause = f"The column {column.header!r} looks like a personal number."
            notes.append(Note(cause, code="draft-personal-number", header=column.header))
    return Drafted(schema, options, guessed, left_out, [*notes, *_on_sex(schema)])


def redraft(path: Input, schema: Schema, options: ReadOptions, guessed: Collection[str]) -> tuple[Schema, list[Note]]:
    """A draft whose fields or columns the owner has changed, with the expectations of the file as it is now read."""
    schema = _expecting(path, Preparation(path, schema, options), schema, options, guessed)
    return schema, list(_on_sex(schema))


def _expecting(
    path: Input, preparation: Preparation, schema: Schema, options: ReadOptions, guessed: Collection[str]
) -> Schema:
    batches = (
        (preparation.survey.clean(batch.cells).values, batch.rows["person"] if options.person_column else None)
        for batch in MappedTable(path, schema, options)
        if batch.rows.height
    )
    stated = state_expectations(batches, schema, guessed)
    fields = {
        name: spec.model_copy(update={"expect": stated[name]}) if stated and name not in options.without else spec
        for name, spec in schema.fields.items()
    }
    return schema.model_copy(update={"fields": fields})


def _spelling(header: str, headers: list[str]) -> str:
    """Only the exact spelling tells ID from Id."""
    return header if list(map(header_key, headers)).count(header_key(header)) > 1 else plain(header)


def _prepared(path: Input, schema: Schema, options: ReadOptions, notes: list[Note]) -> tuple[Preparation, ReadOptions]:
    try:
        return Preparation(path, schema, options), options
    except InputError as error:
        field = str(error.facts.get("field"))
        if field not in schema.fields or field in options.without:
            raise
        notes.append(Caution(f"{field} cannot be read as it stands.", code=error.code, **error.facts))
        columns = {name: headers for name, headers in options.columns.items() if header_key(name) != header_key(field)}
        return _prepared(path, schema, replace(options, columns=columns, without=[*options.without, field]), notes)


def _person_column(
    preparation: Preparation, schema: Schema, row_id: RowId | None, options: ReadOptions, notes: list[Note]
) -> str | None:
    if options.person_column:
        return options.person_column
    first = next(batch for batch in preparation.columns if batch.rows.height)
    repeats = find_repeats(Sample(preparation.columns, preparation.survey.clean(first.cells).values, schema))
    header = repeats.header
    if row_id and not row_id.is_unique and ids_are_people(preparation, schema):
        header = row_id.header
    if header:
        header = _spelling(header, preparation.columns.table.headers)
        cause = f"The file has several rows a person, and the column {header!r} seems to say which."
        notes.append(Caution(cause, code="rows-of-people", header=header))
    elif repeats.share > MANY_REPEATS:
        notes.append(Caution("Many rows look like the same person as another row.", code="repeated-people"))
    return header


def _on_sex(schema: Schema) -> Iterator[Note]:
    for name, attribute in attributes_of(schema).items():
        if attribute is Attribute.SEX and any(map(str.isdigit, schema.fields[name].expect.values)):
            cause = f"{name} is coded as numbers, and the other owner will have to use the same ones."
            yield Note(cause, code="draft-sex-as-numbers", field=name)


def _entry(name: str, spec: FieldSpec) -> str:
    settings = spec.model_dump(mode="json", exclude_defaults=True)
    return f"{name} = {_toml(settings if len(settings) > 1 else spec.kind)}"


def _toml(value: object) -> str:
    """TOML writes all but a table as JSON does."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(inner)}" for key, inner in value.items()) + " }"
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value, ensure_ascii=False)


def suggest_reading(path: Input, schema: Schema, options: ReadOptions, headers: list[str]) -> ReadOptions:
    """The likeliest way to read a file under this schema. It is only ever shown for confirmation.

    It has the ID and person columns that a draft would take, and the columns that an error would suggest.
    """
    with suppress(InputError):
        drafted = draft_schema(path, options).options
        options = replace(options, id_column=drafted.id_column, person_column=drafted.person_column)
    columns: dict[str, list[str]] = {}
    for part in _lacking(path, schema, options):
        field = str(part.facts.get("field"))
        if part.code == "no-field-column":
            columns[field] = [str(part.facts["suggestion"])]
        elif part.code == "no-name-columns":
            lines = (line.partition("=") for line in str(part.facts["columns"]).splitlines())
            columns |= {name: [header] for name, _, header in lines}
        elif part.code == "no-such-column" and topic_of(field) is SHARED_ID:
            others = [header for header in headers if topic_of(header) is SHARED_ID and header not in schema.fields]
            columns |= {field: others} if len(others) == 1 else {}
    return replace(options, columns=columns)


def spelled_out(options: ReadOptions, schema: Schema, headers: list[str]) -> ReadOptions:
    """Every column under its exact header, and named for each field that has one. An absent ID column is empty."""
    exactly = partial(exact_headers, headers=headers)
    named = {**patient_columns(schema, headers), **options.columns}
    columns = {
        name: exactly(list(named.get(name, [name]))) or exactly([spec.column or name])
        for name, spec in schema.fields.items()
        if name not in options.without
    }
    return replace(
        options,
        id_column=options.id_column if options.numbers_rows else [*exactly([options.id_column]), ""][0],
        person_column=[*exactly([options.person_column or ""]), None][0],
        columns={name: found for name, found in columns.items() if found},
    )


def exact_headers(names: list[str], headers: list[str]) -> list[str]:
    """The headers that an option names, as the file spells them. None, unless each has one column."""
    with suppress(InputError):
        return [headers[at] for at in find_columns(names, headers)]
    return []


def _lacking(path: Input, schema: Schema, options: ReadOptions) -> list[Note]:
    try:
        MappedTable(path, schema, options)
    except InputError as error:
        parts = error.facts.get("parts")
        return parts if isinstance(parts, list) else []
    return []
