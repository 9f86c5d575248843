"""Everything that linking would do with a file short of sending it, and the findings."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from data_owner.records.inspection.exposure import Exposure, measure_exposure
from data_owner.records.inspection.frequent import Frequent, ValueCounts
from data_owner.records.preparation import Preparation, RowTally
from data_owner.records.reading import Input, ReadOptions
from data_owner.records.schemes import Fault
from data_owner.reporting import Note
from protocol.schema import Kind, Profile, Schema

# These filters never leave the process, so their key needs no secrecy, and a fixed one gives repeatable figures.
_KEY = bytes(32)
_MANY_ROWS = 1_000_000  # from here the exact search takes minutes; docs/scale.md has the times
_ENOUGH_FIELDS = 3  # two names alone link namesakes; docs/quality.md has the figures
_MANY_REPEATS = 0.01  # distinct people with three fields are equal far less often than this
_OFTEN_MISSING = 0.2  # twice the share of blanks that costs 0.01 to 0.08 of F1 in docs/quality.md


@dataclass(frozen=True, repr=False)
class FieldFindings:
    """How one field was read: from which columns, and with how many cells of each fault."""

    name: str
    kind: Kind
    headers: list[str]
    date_order: str | None
    missing: int
    unreadable: int
    impossible: int
    commonest: list[Frequent]


@dataclass(frozen=True, repr=False)
class Examination:
    """The commonest values are plaintext, for the owner's eyes only. Notes and warnings hold none."""

    path: Input
    format: str
    id_header: str
    rows: int
    set_aside: dict[str, RowTally]
    fields: list[FieldFindings]
    exposure: Exposure
    notes: list[str]
    warnings: list[str]


def examine(path: Input, schema: Schema, options: ReadOptions) -> Examination:
    """Raises whatever linking the file would raise."""
    counts = {name: ValueCounts(spec.kind) for name, spec in schema.fields.items()}

    def count_values(values: pl.DataFrame) -> None:
        for name, counter in counts.items():
            counter.add(values[name])

    preparation = Preparation(path, schema, options)
    encoded = preparation.encode(_KEY, on_values=count_values)
    set_aside: dict[str, RowTally] = {}
    for (reason,), rows in encoded.set_aside.group_by("reason", maintain_order=True):
        set_aside.setdefault(reason, RowTally()).add(rows["row"])
    fields = [_findings(preparation, name, spec.kind, counts[name]) for name, spec in schema.fields.items()]
    exposure = measure_exposure(encoded.filters, schema.filter_bits)
    return Examination(
        path=path,
        format=preparation.columns.table.description,
        id_header=preparation.columns.id_header,
        rows=preparation.survey.rows,
        set_aside=set_aside,
        fields=fields,
        exposure=exposure,
        notes=[*encoded.notes, *_advice_on_size(preparation.survey.rows)],
        warnings=list(_warnings(schema, fields, preparation.survey.rows, exposure)),
    )


def _findings(preparation: Preparation, name: str, kind: Kind, counts: ValueCounts) -> FieldFindings:
    faults = preparation.faults[name]
    return FieldFindings(
        name=name,
        kind=kind,
        headers=preparation.columns.headers_of(name),
        date_order=preparation.survey.date_orders[name],
        missing=preparation.survey.rows - preparation.present[name] - faults[Fault.UNREADABLE].count,
        unreadable=faults[Fault.UNREADABLE].count,
        impossible=faults[Fault.IMPOSSIBLE].count,
        commonest=counts.commonest(),
    )


def _advice_on_size(rows: int) -> Iterator[str]:
    if rows >= _MANY_ROWS:
        yield Note(
            "If the other file is about as large, the exact search can take minutes, and hours at ten times the size.",
            code="large-file",
        )


def _warnings(schema: Schema, fields: list[FieldFindings], rows: int, exposure: Exposure) -> Iterator[str]:
    telling = sum(field.kind is not Kind.CATEGORY and field.missing < rows for field in fields)
    if telling < _ENOUGH_FIELDS:
        yield (
            f"The schema has too few fields that tell people apart: {telling}, where it should have "
            f"{_ENOUGH_FIELDS} or more. Different people will be linked, and common values can be recognised by "
            "how often their filters occur. Add fields that both owners hold."
        )
    if schema.encoding.profile is Profile.PAPER:
        yield "The paper's profile uses double hashing, which has known attacks. Use it only to reproduce the paper."
    if exposure.repeated > _MANY_REPEATS * exposure.records:
        yield (
            f"{exposure.repeated / exposure.records:.1%} of the records have the same filter as another. The linkage "
            "unit can count such repeats, and cannot tell the records apart. Remove duplicates, or add fields."
        )
    for field in fields:
        if _OFTEN_MISSING * rows < field.missing < rows:
            yield f"{field.name} is missing in {field.missing / rows:.0%} of the rows, which lowers their scores."
        if any(frequent.is_suspicious for frequent in field.commonest):
            yield (
                f"{field.name} has suspiciously frequent values. If they are placeholders, list them under `missing` "
                "in the schema, or they will make different people look alike."
            )
