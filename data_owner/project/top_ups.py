"""One file on its way into a study, as `link` and `check` both read and judge it.

The home remembers how the first file was read, so that every later one is read in the same way.
"""

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from data_owner.checks import encode_reviewed
from data_owner.checks.encodings import TopUpFile
from data_owner.columns.mapping import has_columns
from data_owner.encoding import encoding_of
from data_owner.encoding.files import EncodedFile, EncodedRows, as_people
from data_owner.messages.errors import Note
from data_owner.people.sketches import sketch
from data_owner.project.carriers import Plaintext, with_carriers
from data_owner.project.corrections import ties_of
from data_owner.project.invitation import Agreement
from data_owner.project.keep_out import NAMES, KeepOut
from data_owner.project.revision import Revision, revise
from data_owner.project.selection import as_arrays, select, with_the_rest
from data_owner.project.source import Source
from data_owner.project.study_tables import StudyTables, completed
from data_owner.project.traces import Tracer, joined
from data_owner.reading import Conventions, Input, ReadOptions, open_table
from data_owner.reading.fhir import PERSON
from data_owner.reading.text import detect_encoding
from protocol.errors import InputError
from protocol.schema import Kind, Schema
from protocol.text import header_key

_TOLD = ("id_column", "person_column", "columns", "recode", "without", "accept", "encoding", "sheet")


class TopUp:
    """A file and the tables that it changes, which are empty before the first. `options` are those it is read with.

    `sent_before` says that this very file was sent earlier, and another one since.
    """

    def __init__(
        self,
        source: Source,
        tables: StudyTables,
        agreement: Agreement,
        ref_key: bytes,
        *,
        replaces: bool = False,
        sent_before: bool = False,
        keep_out: KeepOut | None = None,
    ) -> None:
        self._sent_before, self._keep_out = sent_before, keep_out
        self._path, self._tables, self._ref_key, self._replaces = source.path, tables, ref_key, replaces
        self._schema, self._terms = agreement.record_schema, agreement.terms
        self.options, self._notes = source.options, list[str]()
        self._plaintext: Plaintext | None = None
        if tables.first and self._schema:
            self.options, self._notes = following(
                tables.first, source.options, source.path, self._schema, is_whole=replaces
            )

    def encode(self, key: bytes, on_progress: Callable[[float], None], export_key: str | None = None) -> EncodedRows:
        """The file's rows and their filters under this key. With the key of exports, they get their traces."""
        if not (self._schema and export_key):
            return Source(self._path, self.options).encode_rows(self._schema, self._terms, key, on_progress)
        batches: list[pl.DataFrame] = []
        encoded = encode_reviewed(self._path, self._schema, key, self.options, on_progress, self._terms, batches.append)
        return self._traced(encoded, batches, export_key)

    def _traced(self, encoded: EncodedRows, batches: list[pl.DataFrame], export_key: str) -> EncodedRows:
        """The rows with what exports and the search for duplicates need. `batches` have their cleaned values."""
        schema = self._schema
        assert schema
        tracer = Tracer(schema.as_read, bytes.fromhex(export_key))
        self._plaintext = Plaintext(pl.concat(batches), tracer, schema)
        rows = encoded.rows.with_columns(pl.concat(map(tracer.of_values, batches)))
        if not self.options.person_column:  # such rows have theirs already
            rows = rows.hstack(pl.concat(sketch(values, schema) for values in batches))
        if encoded.gold_numbers is not None:
            rows = rows.with_columns(joined(rows["traces"], tracer.of_values(encoded.gold_numbers)))
        if self.options.person_column:
            rows = rows.with_columns(joined(rows["traces"], tracer.of_cells(tracer.person, Kind.CODE, rows["person"])))
        return dataclasses.replace(encoded, rows=rows)

    def revise(self, encoded: EncodedRows) -> Revision:
        """What the file changes, with all that the owner should be told of it. It raises if the terms forbid that."""
        records, absent, rows = self._tables.records, self._tables.absent, completed(encoded.rows, NAMES)
        revision = revise(
            records,
            self._keep_out.recognising(absent, rows) if self._keep_out else absent,
            encoded,
            self._ref_key,
            self._terms,
            replace=self._replaces,
            ids_are_people=ids_are_people(self.options),
            sent_before=self._sent_before,
            corrections=self._tables.corrections,
        )
        if not (self._schema or self._replaces or records.is_empty() or revision.variants.is_empty()):
            raise InputError(
                "A filter that was made elsewhere has its position for an ID, so a later file must list all your "
                "filters, with the earlier ones in their places.",
                code="filters-need-replace",
            )
        if (people := revision.records["ref"].drop_nulls().n_unique()) > self._terms.max_records:
            raise InputError(
                f"With {self._path} you would have {people:,} people, but the terms allow {self._terms.max_records:,}.",
                code="over-max-records",
                records=people,
                limit=self._terms.max_records,
            )
        if self._keep_out:
            revision = replace(revision, absent=self._keep_out.noting(revision.absent, rows, records, revision.records))
        notes = [*self._notes, *encoded.notes, *revision.notes]
        ranks = self._tables.absent.select("ref", "rank").drop_nulls().unique("ref", keep="last")
        ties = ties_of(revision.corrections)
        records = with_carriers(records, revision.records, revision.variants["ref"], ranks, self._plaintext, ties)
        return dataclasses.replace(revision, records=records, notes=notes)

    def as_checked(
        self, encoded: EncodedRows, batches: list[pl.DataFrame], master: bytes, export_key: str
    ) -> EncodedFile:
        """The file's own people, for `check` to describe, with the notes and the set-aside rows of `revise`.

        With match keys a person's tags depend on the others, so then `filters` and `people` are of everybody.
        """
        revision = self.revise(self._traced(encoded, batches, export_key))
        file = dataclasses.replace(as_people(encoded, is_part=True), notes=revision.notes, set_aside=revision.set_aside)
        encoding, most = encoding_of(self._schema, self._terms), self._terms.max_variants
        if not ((encoding.resends_everybody or encoding.needs_roles) and revision.records["ref"].count()):
            return file
        selected = select(self._tables.records, revision.records, revision.variants, encoding, most, master)
        everybody, roles = with_the_rest(*selected, most)
        filters, people, _ = as_arrays(everybody)
        return TopUpFile(**vars(dataclasses.replace(file, filters=filters, people=people)), roles=roles)


class Following(NamedTuple):
    """The options to read a top-up with, and what the owner should be told of them."""

    options: ReadOptions
    notes: list[str]


def following(first: ReadOptions, given: ReadOptions, path: Input, schema: Schema, *, is_whole: bool) -> Following:
    """The given options, with the first file's for whatever is left out and still fits this file.

    `is_whole` says that the file replaces all earlier rows, and so may bring a person column where there was none.
    """
    options = replace(given, encoding=given.encoding or _encoding(first, path), conventions=first.conventions)
    named = [header for one in (first, given) for headers in one.columns.values() for header in headers]
    expected = [
        *schema.as_read.fields,
        *named,
        *(column for one in (first, given) for column in _id_columns(one) if column),
    ]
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
    # FHIR's own person column is nobody's choice, and is the ID where nothing was merged. So it may come and go.
    chosen = None if person_column == PERSON else person_column
    if first.person_column and (first.person_column != PERSON or chosen):
        person_column = _same_column("person", first.person_column, chosen, headers, notes)
    elif chosen and not is_whole:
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


def remembering(first: ReadOptions | None, used: ReadOptions, found: Mapping[str, Conventions]) -> ReadOptions:
    """What later files follow: the first file's options and decisions, and whatever only a later file has settled."""
    if first is None:
        return replace(used, conventions=found)
    if used.person_column and not first.person_column:
        first = replace(first, person_column=used.person_column)
    return replace(
        first, conventions={field: old.completed_by(found[field]) for field, old in first.conventions.items()}
    )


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
