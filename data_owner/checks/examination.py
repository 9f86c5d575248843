"""Everything that linking would do with a file short of sending it, and the findings."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from data_owner.checks.encodings import Measures
from data_owner.checks.population import Population
from data_owner.checks.review import Frequent, Review
from data_owner.cleaning import Fault
from data_owner.encoding import SchemaEncoding
from data_owner.encoding.files import EncodedFile, EncodedRows, Preparation, RowTally, as_people
from data_owner.messages.errors import Caution, Note, ignore
from data_owner.reading import Input, ReadOptions, Table
from protocol.errors import InputError
from protocol.schema import Kind, Schema
from protocol.terms import Terms

# These encodings never leave the process, so their key needs no secrecy, and a fixed one gives repeatable figures.
_KEY = bytes(32)
_FIRST_ROWS = 3


@dataclass(frozen=True, repr=False)
class FieldFindings:
    """How one field was read: from which columns, and with how many cells of each fault. `first` are cleaned values."""

    name: str
    kind: Kind
    headers: list[str]
    date_order: str | None
    missing: int
    unreadable: int
    impossible: int
    commonest: list[Frequent]
    first: list[str | None]


@dataclass(frozen=True, repr=False)
class Examination:
    """`stop` is why `link` would refuse a file that can be read, and each of the `warnings` is a `Caution`.

    `measures` are the figures of the encoding. The commonest values and the `population` are plaintext, for the
    owner's eyes only. Notes and warnings hold none. Nor does `to_correct`, which has a `row`, a `column` and a `fault`
    in each line.
    """

    path: Input
    format: str
    id_header: str
    rows: int
    people: int
    set_aside: dict[str, RowTally]
    to_correct: pl.DataFrame
    fields: list[FieldFindings]
    measures: Measures
    notes: list[str]
    warnings: list[str]
    stop: InputError | None
    schema: Schema
    encoding: SchemaEncoding
    table: Table
    population: Population

    @property
    def rows_set_aside(self) -> int:
        """For all reasons together."""
        return sum(tally.count for tally in self.set_aside.values())


def examine(
    path: Input,
    schema: Schema,
    options: ReadOptions,
    terms: Terms | None = None,
    group: Callable[[EncodedRows], EncodedFile] = as_people,
    key: bytes = _KEY,
    on_progress: Callable[[float], None] | None = None,
    on_values: Callable[[pl.DataFrame], None] = ignore,
) -> Examination:
    """Raises whatever `link` would in reading the file. A top-up is grouped with earlier rows, under their key."""
    review = Review(path, schema, options, terms, is_thorough=True, on_values=on_values)
    encoded_rows = review.encode(key, on_progress)
    encoded, preparation = group(encoded_rows), review.preparation
    assert review.traits
    set_aside: dict[str, RowTally] = {}
    for (reason,), rows in encoded.set_aside.group_by("reason", maintain_order=True):
        set_aside.setdefault(reason, RowTally()).add(rows["row"])
    measures = review.checks.measure(encoded, preparation.encoding, key)
    warnings: list[str] = [*(note for note in encoded.notes if isinstance(note, Caution)), *measures.warnings()]
    return Examination(
        path=path,
        format=preparation.columns.table.description,
        id_header=preparation.columns.id_header,
        rows=preparation.survey.rows,
        people=len(encoded.labels),
        set_aside=set_aside,
        to_correct=_to_correct(preparation, set_aside, encoded.notes),
        fields=[_findings(review, name, spec.kind) for name, spec in schema.fields.items()],
        measures=measures,
        notes=[note for note in encoded.notes if not isinstance(note, Caution)],
        warnings=warnings,
        stop=review.stop,
        schema=schema,
        encoding=preparation.encoding,
        table=preparation.columns.table,
        population=review.traits.of_people(encoded_rows.rows, encoded),
    )


def _to_correct(preparation: Preparation, set_aside: dict[str, RowTally], notes: list[str]) -> pl.DataFrame:
    faults = [*(("", f"set aside: {reason}", tally) for reason, tally in set_aside.items()), *preparation.faulty_rows()]
    faults += [
        (preparation.columns.person_header or "", "a placeholder, or shared with somebody plainly different", tally)
        for note in notes
        if isinstance(note, Note)
        and note.code == "not-one-person"
        and isinstance(tally := note.facts["tally"], RowTally)
    ]
    lists = [
        rows.cast(pl.Int64).to_frame("row").with_columns(column=pl.lit(header), fault=pl.lit(fault))
        for header, fault, tally in faults
        for rows in tally.parts
        if len(rows)
    ]
    return pl.concat(lists).sort("row", maintain_order=True) if lists else pl.DataFrame()


def _findings(review: Review, name: str, kind: Kind) -> FieldFindings:
    assert review.sample
    preparation = review.preparation
    faults = preparation.faults[name]
    return FieldFindings(
        name=name,
        kind=kind,
        headers=preparation.columns.headers_of(name),
        date_order=preparation.survey.date_orders[name],
        missing=preparation.survey.rows - preparation.present[name] - faults[Fault.UNREADABLE].count,
        unreadable=faults[Fault.UNREADABLE].count,
        impossible=faults[Fault.IMPOSSIBLE].count,
        commonest=review.counts[name].commonest(),
        first=review.sample.values[name].head(_FIRST_ROWS).to_list(),
    )
