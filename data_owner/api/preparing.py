"""Getting a file ready by steps, for a face that shows each one. Nothing here sends anything, or is public."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from data_owner.api.inspecting import examine_for
from data_owner.checks import draft_schema, examine
from data_owner.checks.draft import redraft, spelled_out, suggest_reading
from data_owner.checks.draft_columns import Column, open_sampled
from data_owner.checks.sample import first_cells, nameable
from data_owner.project.home import Home
from data_owner.project.study_tables import read_tables
from data_owner.project.top_ups import following
from data_owner.reading import ReadOptions
from data_owner.reports.on_file import FileReport
from protocol.errors import InputError
from protocol.schema import Profile, Schema, parse_schema

_ROWS_SHOWN = 5
_FEW_VALUES = 12  # a column with no more can be translated value by value

OnProgress = Callable[[float], None]


@dataclass(frozen=True, repr=False)
class Glance:
    """How a file was read. `cells` has the first rows by header, and `few_values` those of each column with few."""

    format: str
    cells: dict[str, list[str | None]]
    few_values: dict[str, list[str]]
    notes: tuple[str, ...]

    @property
    def headers(self) -> list[str]:
        return list(self.cells)


class Proposal(NamedTuple):
    """The fields that a file could be linked on, and the `options` that read those without a `why_not`."""

    fields: dict[str, Column]
    options: ReadOptions


def glance(path: Path, options: ReadOptions) -> Glance:
    """Open a file, whatever its columns. Row numbers are none of them."""
    table, sample = open_sampled(path, replace(options, id_column="id") if options.numbers_rows else options)
    cells = first_cells(table, nameable(table), _ROWS_SHOWN)
    counts = {header: Counter(filter(None, own)) for header, own in sample.items()}
    values = {header: sorted(own) for header, own in counts.items() if len(own) <= _FEW_VALUES}
    return Glance(table.description, {header: own.to_list() for header, own in cells.items()}, values, table.notes)


def propose(path: Path, options: ReadOptions, headers: list[str]) -> Proposal:
    """The draft of a schema, field by field."""
    drafted = draft_schema(path, options)
    read = spelled_out(drafted.options, drafted.schema, headers)
    fields = {
        name: Column(name, spec.column or name, spec.kind, spec.weight, is_guess=name in drafted.guessed)
        for name, spec in drafted.schema.fields.items()
    }
    addable = [column for column in drafted.left_out if not column.is_barred and column.header in headers]
    return Proposal(fields | {column.name: column for column in addable if column.name not in fields}, read)


def suggest(path: Path, schema: Schema, options: ReadOptions, headers: list[str], home: Home | None) -> ReadOptions:
    """How to read a file under an agreed schema: as the home's first file was read, or else as seems likeliest."""
    schema = schema.as_read
    if home and (first := read_tables(home, home.load().ledger.slot).first):
        with suppress(InputError):
            return spelled_out(following(first, options, path, schema, is_whole=True).options, schema, headers)
    return spelled_out(suggest_reading(path, schema, options, headers), schema, headers)


def check_proposal(
    path: Path, fields: Mapping[str, Column], profile: Profile, options: ReadOptions, on_progress: OnProgress
) -> FileReport:
    """Check a file under a new schema, which has the fields that the options name columns for."""
    chosen = [
        replace(column, header=options.columns[name][0] if len(options.columns[name]) == 1 else name)
        for name, column in fields.items()
        if name in options.columns
    ]
    if not chosen:
        raise InputError("No field is left to link on. Choose a column for at least one.", code="no-fields-chosen")
    specs = {column.name: column.spec.model_dump(exclude_defaults=True) for column in chosen}
    schema = parse_schema({"fields": specs, "encoding": {"profile": profile}})
    schema, notes = redraft(path, schema, options, [column.name for column in chosen if column.is_guess])
    found = examine(path, schema, options, on_progress=on_progress)
    return FileReport.of(replace(found, notes=[*notes, *found.notes]))


def check_agreed(path: Path, against: Schema | Home, options: ReadOptions, on_progress: OnProgress) -> FileReport:
    """Check a file under a finished schema, or as a project would take it."""
    if isinstance(against, Home):
        return FileReport.of(*examine_for(against, path, options, on_progress))
    return FileReport.of(examine(path, against, options, on_progress=on_progress))
