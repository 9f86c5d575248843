"""The likeliest way to read a file under a schema that somebody else wrote. It is only ever shown for confirmation."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from data_owner.records.inspection.drafting.draft import draft_schema
from data_owner.records.inspection.topics import SHARED_ID, topic_of
from data_owner.records.mapping import MappedTable
from data_owner.records.mapping.table import find_columns
from data_owner.records.reading import Input, ReadOptions
from data_owner.reporting import Note
from protocol.errors import InputError
from protocol.schema import Schema


def suggest_reading(path: Input, schema: Schema, options: ReadOptions, headers: list[str]) -> ReadOptions:
    """With the ID and person columns that a draft would take, and the columns that an error would suggest."""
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
    columns = {
        name: exactly(list(options.columns.get(name, [name]))) or exactly([spec.column or name])
        for name, spec in schema.fields.items()
        if name not in options.without
    }
    return replace(
        options,
        id_column=[*exactly([options.id_column]), ""][0],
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
