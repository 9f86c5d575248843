"""How a study's first file was read, so that every later one is read in the same way."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from data_owner.records.mapping.table import has_columns
from data_owner.records.reading import Input, Precedent, ReadOptions, open_table
from data_owner.records.reading.text import detect_encoding
from data_owner.reporting import Note
from protocol.errors import InputError
from protocol.schema import Schema
from protocol.text import header_key


class Following(NamedTuple):
    """The options to read a top-up with, and what the owner should be told of them."""

    options: ReadOptions
    notes: list[str]


def following(first: ReadOptions, given: ReadOptions, path: Input, schema: Schema, *, is_whole: bool) -> Following:
    """The given options, with the first file's for whatever is left out and still fits this file.

    `is_whole` says that the file replaces all earlier rows, and so may bring a person column where there was none.
    """
    options = replace(given, encoding=given.encoding or _encoding(first, path), precedent=first.precedent)
    named = [header for one in (first, given) for headers in one.columns.values() for header in headers]
    expected = [*schema.fields, *named, *(column for one in (first, given) for column in _id_columns(one) if column)]
    table = None
    if first.sheet and not given.sheet:
        with suppress(InputError):  # each quarter's sheet may have a name of its own
            table = open_table(path, replace(options, sheet=first.sheet), expected)
            options = replace(options, sheet=first.sheet)
    headers = (table or open_table(path, options, expected)).headers

    notes: list[str] = []
    id_column = _same_column(
        "ID", first.id_column, given.id_column if given.id_column != "id" else None, headers, notes
    )
    person_column = given.person_column
    if first.person_column:
        person_column = _same_column("person", first.person_column, given.person_column, headers, notes)
    elif person_column and not is_whole:
        raise InputError(
            "Your earlier files had no person column, so their rows could not join the people of this one.",
            code="person-column-added",
        )
    stated = set(map(header_key, [*given.columns, *given.without]))
    recoded = set(map(header_key, given.recode))
    columns = {
        field: names
        for field, names in first.columns.items()
        if header_key(field) not in stated and has_columns(names, headers)
    }
    options = replace(
        options,
        id_column=id_column,
        person_column=person_column,
        columns={**columns, **given.columns},
        recode={**{name: to for name, to in first.recode.items() if header_key(name) not in recoded}, **given.recode},
        without=[*(field for field in first.without if header_key(field) not in stated), *given.without],
        accept=[*first.accept, *given.accept],
    )
    if first.person_column and ids_are_people(first) != ids_are_people(options) and not is_whole:
        raise InputError(
            f"Your first file had its IDs in the column {first.id_column!r} and its person values in "
            f"{first.person_column!r}. This one must have the same, or its rows would not find their earlier selves.",
            code="id-columns-differ",
        )
    if any(getattr(options, name) != getattr(given, name) for name in _TOLD):
        notes.append(Note("The file is read with your first file's options, where you gave none.", code="as-first"))
    return Following(options, notes)


_TOLD = ("id_column", "person_column", "columns", "recode", "without", "accept", "encoding", "sheet")


def remembering(first: ReadOptions | None, used: ReadOptions, found: Mapping[str, Precedent]) -> ReadOptions:
    """What later files follow: the first file's options and decisions, and whatever only a later file has settled."""
    if first is None:
        return replace(used, precedent=found)
    if used.person_column and not first.person_column:
        first = replace(first, person_column=used.person_column)
    return replace(first, precedent={field: old.completed_by(found[field]) for field, old in first.precedent.items()})


def ids_are_people(options: ReadOptions) -> bool:
    """Whether the ID column is the person column too."""
    return header_key(options.id_column) == header_key(options.person_column or "")


def _id_columns(options: ReadOptions) -> tuple[str, str | None]:
    return options.id_column, options.person_column


def _encoding(first: ReadOptions, path: Input) -> str | None:
    """UTF-8 and UTF-16 show themselves, and only a legacy encoding has to be named."""
    with suppress(InputError):
        if first.encoding and isinstance(path, Path) and detect_encoding(path).startswith("utf"):
            return None
    return first.encoding


def _same_column(role: str, first: str, given: str | None, headers: list[str], notes: list[str]) -> str:
    """Another header is believed only if the first one is gone, as when an export has renamed the column."""
    is_there = has_columns([first], headers)
    if given is None or header_key(given) == header_key(first):
        if is_there:
            return given or first
        raise InputError(
            f"This file lacks the {role} column of your first file, {first!r}, by which its rows find the earlier "
            "ones. Export it with that column, under that header.",
            code="first-column-missing",
            header=first,
        )
    if is_there:
        raise InputError(
            f"The {role} column of your first file was {first!r}. With {given!r} in its place, people would be split "
            "or confused.",
            code="column-changed",
            header=first,
        )
    notes.append(Note(f"The {role} column {given!r} is taken to hold the same values as {first!r} did before."))
    return given
