"""From an owner's file to the people and filters that are fit to upload. Plaintext is held one batch at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.cleaning import Cleaned, Fault, survey_file
from data_owner.columns.mapping import MappedTable
from data_owner.encoding import Filters, encoding_of
from data_owner.encoding.gold import GoldField, tags_for, tags_of
from data_owner.messages.errors import Caution, Note
from data_owner.people.grouping import People, group_rows, refuse_ids_of_two
from data_owner.people.screening import MISPLACED, Reason, can_identify, judge_filters, judge_rows
from data_owner.people.sketches import sketch
from data_owner.people.variants import choose_variants
from data_owner.reading import Conventions, Input, RawBatch, ReadOptions, load_clks
from protocol.errors import InputError
from protocol.schema import Kind, Schema
from protocol.terms import Terms

_ROWS_NAMED = 5
_STRAY_SHARE = 0.01  # of the rows; a sound register has a few under the wrong number, and they link on their own

_SLIPS = 5  # so many unreadable cells never stop a run, however short the file
_MANY_LACKING = 0.05  # of the rows; beyond this, requiring a field costs more links than it usually saves
_REMEDIES = {Kind.DATE: "Export it as YYYY-MM-DD", Kind.NUMBER: "Export it as plain numbers, without units"}


@dataclass(frozen=True, repr=False)
class EncodedRows:
    """A file's `rows` as `group_rows` takes them, and the `conventions` that it sets for later files.

    `filters` has one for each row without a `reason`, and then the short and the former forms. `short_sources` gives
    the place in `filters` of each such form's row. A person is to have at most `max_variants` of them. With a gold
    field, `gold_numbers` has its cleaned values, and `rows` has their tags as `gold`.
    """

    path: Input
    rows: pl.DataFrame
    filters: Filters
    notes: list[str]
    max_variants: int = 1
    short_sources: NDArray[np.uint32] = field(default_factory=lambda: np.zeros(0, np.uint32))
    conventions: Mapping[str, Conventions] = field(default_factory=dict)
    gold_numbers: pl.DataFrame | None = None
    ends_short: bool = False  # the last row has fewer cells than the header


@dataclass(frozen=True, repr=False)
class EncodedFile:
    """A file's people, numbered from 0, and their variants.

    The IDs are distinct. `row_people[i]` is the person of `ids[i]`, and `id_rows[i]` counts the rows with that ID.
    `people[i]` is the person of `filters[i]`, and never decreases. `labels[p]` is what the ref of person p is made
    from. `rows` counts the rows that were read, and `set_aside` has the columns row and reason. No note holds a cell
    value. With a gold field, `gold[p]` is the tag of person p, or 0.
    """

    ids: pl.Series
    filters: NDArray[np.uint8]
    set_aside: pl.DataFrame
    notes: list[str]
    people: NDArray[np.uint32]
    row_people: NDArray[np.uint32]
    id_rows: pl.Series
    labels: pl.Series
    rows: int
    gold: NDArray[np.uint64] | None


@dataclass
class RowTally:
    """How many rows share some trait, the first few of them, and all their numbers in `parts`."""

    count: int = 0
    first: list[int] = field(default_factory=list)
    parts: list[pl.Series] = field(default_factory=list, repr=False, compare=False)

    def add(self, rows: pl.Series) -> None:
        """Count these row numbers too."""
        self.count += len(rows)
        self.parts.append(rows)
        self.first += rows.head(_ROWS_NAMED - len(self.first)).to_list()

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.first))
        more = f" and {self.count - len(self.first):,} more" if self.count > len(self.first) else ""
        return f"row {listed}" if self.count == 1 else f"rows {listed}{more}"


def encode_file(
    path: Input,
    schema: Schema,
    master: bytes,
    options: ReadOptions,
    on_progress: Callable[[float], None] | None = None,
    max_variants: int | None = None,
) -> EncodedFile:
    """Read, clean and encode a table. Rows that are unfit to link are set aside, never dropped in silence."""
    return as_people(Preparation(path, schema, options).encode_rows(master, on_progress, max_variants=max_variants))


class Preparation:
    """One file on its way to the encoder. Making it surveys the file; `encode_rows`, called once, reads it again."""

    def __init__(self, path: Input, schema: Schema, options: ReadOptions, terms: Terms | None = None) -> None:
        self._path = path
        self._schema = schema
        self.encoding = encoding_of(schema, terms)
        self.columns = MappedTable(path, schema, options)
        self._lacking = {name: RowTally() for name, spec in schema.fields.items() if spec.required}
        for name in self._lacking:
            if name in self.columns.without:
                raise InputError(
                    f"The schema requires {name}, so a file without it cannot be linked.",
                    code="without-required",
                    field=name,
                )
        options = replace(options, accept=self.columns.accepted, without=self.columns.without)
        self.survey = survey_file((batch.cells for batch in self.columns), schema, options)
        if not self.survey.rows:
            raise InputError(
                f"{path} has a header but no records. Export it again with its rows.", code="no-records", path=path
            )
        self.present = Counter[str]()
        self.faults = {name: {fault: RowTally() for fault in Fault} for name in schema.as_read.fields}
        self._gold, self._gold_numbers = GoldField.of(schema), list[pl.DataFrame]()
        self._short_rows = RowTally()
        self._long_rows = RowTally()

    def encode_rows(
        self,
        master: bytes,
        on_progress: Callable[[float], None] | None = None,
        on_values: Callable[[pl.DataFrame], None] | None = None,
        max_variants: int | None = None,
    ) -> EncodedRows:
        """The filters under this key. `on_progress` gets the share that is read, and `on_values` each cleaned batch.

        A person has at most `max_variants` filters, which is by default what the encoding gives a new project.
        """
        most = max_variants or self.encoding.max_variants
        self.encoding.expect(self.survey.rows)
        encoder = self.encoding.encoder(master)
        bounds = self.encoding.set_bit_bounds
        filters = np.empty((self.survey.rows, self.encoding.row_bytes), np.uint8)
        outcomes, read, kept, ends_short = [], 0, 0, False
        short_filters, short_sources = [], []  # each short form, and the place in `filters` of its row
        for batch, values, verdicts in self.screened():
            if (read := read + batch.rows.height) > self.survey.rows:
                break
            encoded = encoder.encode(values)
            verdicts = verdicts.with_columns(pl.col("reason").fill_null(judge_filters(encoded, *bounds)))
            is_kept = verdicts["reason"].is_null()
            start, kept = kept, kept + int(is_kept.sum())
            filters[start:kept] = encoded.compress(is_kept.to_numpy(), axis=0)
            if most > 1:
                places, forms = self._further_forms(batch, values, is_kept)
                if len(places):
                    encoded = encoder.encode(forms)
                    is_fit = judge_filters(encoded, *bounds).is_null().to_numpy()
                    short_filters.append(encoded[is_fit])
                    short_sources.append(start + places.to_numpy()[is_fit])
            outcomes.append(verdicts)
            self._short_rows.add(batch.rows.filter(is_kept, pl.col("spare") < 0)["row"])
            self._long_rows.add(batch.rows.filter(is_kept, "sticks_out")["row"])
            ends_short = batch.rows["spare"][-1] < 0
            if on_values:
                on_values(values)
            if on_progress:
                on_progress(read / self.survey.rows)
        if read != self.survey.rows:
            raise InputError(
                f"{self._path} changed while it was being read. Run again once it is complete.",
                code="file-changed",
                path=self._path,
            )

        rows = pl.concat(outcomes)
        with self.columns.blaming_rounded_ids():
            refuse_ids_of_two(rows)
        # Resized in place, so that the filters are not held twice.
        filters.resize((kept + sum(map(len, short_filters)), filters.shape[1]), refcheck=False)
        np.concatenate([filters[:0], *short_filters], out=filters[kept:])
        sources = np.concatenate([np.zeros(0, np.uint32), *short_sources])
        notes, numbers = self.notes(), None
        if self._gold:
            name, numbers = self._gold.name, pl.concat(self._gold_numbers)
            rows = rows.with_columns(tags_of(numbers[name], master))
            cause = f"{name}: {numbers[name].count():,} rows have this gold number, which only measures the links."
            notes.append(Note(cause, code="gold-numbers", field=name))
        return EncodedRows(
            self._path, rows, filters, notes, most, sources, self.survey.conventions, numbers, ends_short
        )

    def former_values(self, batch: RawBatch) -> tuple[pl.Series, pl.DataFrame]:
        """The rows under former names and addresses, where those can identify: each one's place, and its values."""
        values = self.survey.clean(batch.former_cells).values
        is_fit = can_identify(values, self._schema)
        return batch.former_places.filter(is_fit), values.filter(is_fit)

    def _further_forms(self, batch: RawBatch, values: pl.DataFrame, kept: pl.Series) -> tuple[pl.Series, pl.DataFrame]:
        """The short and the former forms of the kept rows, each with its row's place among those."""
        places, forms = self.encoding.short_forms(values.filter(kept))
        if batch.former_places.is_empty():
            return places, forms
        rows, former = self.former_values(batch)
        is_wanted = kept.gather(rows)
        rows, former = kept.cum_sum().gather(rows.filter(is_wanted)) - 1, former.filter(is_wanted)
        at, shortened = self.encoding.short_forms(former)
        return pl.concat([places, rows, rows.gather(at)]), pl.concat([forms, former, shortened])

    def screened(self) -> Iterator[tuple[RawBatch, pl.DataFrame, pl.DataFrame]]:
        """Read the file, once: each batch, its cleaned values, and its rows as `group_rows` takes them.

        After the last batch, it raises if most of a field could not be read.
        """
        for batch in self.columns:
            if batch.rows.is_empty():
                continue
            cleaned = self.survey.clean(batch.cells)
            has_enough = can_identify(cleaned.values, self._schema)
            verdicts = judge_rows(batch, cleaned.values, has_enough, self.columns, list(self._lacking))
            self._count_cells(cleaned, verdicts)
            for name, tally in self._lacking.items():
                tally.add(verdicts.filter(cleaned.values[name].is_null(), reason=Reason.NO_REQUIRED.value)["row"])
            if self._gold:
                self._count_cells(gold := self._gold.clean(batch.cells), verdicts)
                self._gold_numbers.append(gold.values)
            if "person" in batch.rows.columns:
                verdicts = verdicts.with_columns(batch.rows["person"], *sketch(cleaned.values, self._schema, batch))
            yield batch, cleaned.values, verdicts
        self._refuse_unreadable_fields()

    def _count_cells(self, cleaned: Cleaned, verdicts: pl.DataFrame) -> None:
        is_in_place = ~verdicts["reason"].is_in([reason.value for reason in MISPLACED]).fill_null(False)
        for name in cleaned.values.columns:
            self.present[name] += cleaned.values[name].count()
            for fault, tally in self.faults[name].items():
                tally.add(verdicts["row"].filter(is_in_place & (cleaned.faults[name] == fault.value)))

    def _refuse_unreadable_fields(self) -> None:
        """A few bad cells are slips. A column of them is the wrong column, or a form that would be misread."""
        for name, spec in self._schema.as_read.fields.items():
            unreadable = self.faults[name][Fault.UNREADABLE]
            if unreadable.count > max(self.present[name], _SLIPS):
                remedy = _REMEDIES.get(spec.kind, "Export it as text: a spreadsheet has rounded its long numbers")
                raise InputError(
                    f"Most values of {name} cannot be read as a {spec.kind} ({unreadable}). {remedy}.",
                    code="unreadable-field",
                    field=name,
                    rows=unreadable.first,
                )

    def faulty_rows(self) -> Iterator[tuple[str, str, RowTally]]:
        """Each column's header, or none for the whole row, with a fault and the rows that have it."""
        for name, faults in self.faults.items():
            header = " + ".join(self.columns.headers_of(name))
            yield header, "unreadable, and taken as missing", faults[Fault.UNREADABLE]
            yield header, "impossible, and encoded as written", faults[Fault.IMPOSSIBLE]
        yield "", "fewer cells than the header", self._short_rows
        yield "", "more cells than other rows", self._long_rows

    def notes(self) -> list[str]:
        """What is said of the columns and cells, once the file has been read."""
        notes = [*self.columns.notes, *self.survey.notes]
        for name, faults in self.faults.items():
            if (tally := faults[Fault.UNREADABLE]).count:
                notes.append(Note(f"{name}: {tally.count:,} unreadable, and taken as missing ({tally}).", field=name))
            if (tally := faults[Fault.IMPOSSIBLE]).count:
                notes.append(Note(f"{name}: {tally.count:,} impossible, and encoded as written ({tally}).", field=name))
        for name, tally in self._lacking.items():
            if tally.count:
                kind = Caution if tally.count > _MANY_LACKING * self.survey.rows else Note
                cause = f"Rows set aside for lack of {name}, which the schema requires: {tally.count:,} ({tally})."
                notes.append(kind(cause, code="lacks-required", field=name, count=tally.count))
        if self._short_rows.count:
            notes.append(f"Fewer cells than the header, so the last ones are taken as missing: {self._short_rows}.")
        if self._long_rows.count:
            notes.append(
                f"More cells than other rows, ending in a blank: {self._long_rows}. "
                "If an unquoted separator has shifted the values, put its cell in quotation marks."
            )
        return notes


def read_clks(path: Path, terms: Terms) -> EncodedRows:
    """The file has no IDs, so a filter's ID and row are its position from 0, as anonlink reports it."""
    filters = load_clks(path, terms)
    reasons = judge_filters(filters, terms.min_set_bits, terms.max_set_bits)
    rows = reasons.to_frame("reason").with_row_index("row").with_columns(id=pl.col("row").cast(pl.String))
    return EncodedRows(path, rows, filters[reasons.is_null().to_numpy()], [])


def as_people(encoded: EncodedRows, *, is_part: bool = False) -> EncodedFile:
    """Group a file's rows as `group_rows` does, and choose each person's variants."""
    people, filters, most = group_rows(encoded.rows, is_part=is_part), encoded.filters, encoded.max_variants
    if people.labels.is_empty():
        refuse_all_set_aside(encoded.path, people.rows["reason"])
    owners = people.of_rows(encoded.rows["reason"].is_null())
    whole, owners = len(owners), np.concatenate([owners, owners[encoded.short_sources]])
    chosen, with_too_many = choose_variants(filters, owners, whole, most)
    if not np.array_equal(chosen, np.arange(len(filters))):
        filters = filters.take(chosen, axis=0)
    notes = [*encoded.notes, *notes_on_people(people, with_too_many if most == 1 else 0)]
    gold = None
    if "gold" in encoded.rows.columns:
        numbers = pl.int_range(len(people.labels), dtype=pl.UInt32, eager=True).alias("person")
        gold = tags_for(numbers, people.rows.with_columns(encoded.rows["gold"]))
    return _encoded_file(people, filters, owners[chosen], notes, gold)


def refuse_all_set_aside(path: Input, reasons: pl.Series) -> None:
    """Stop at a file whose rows are all set aside, for these reasons."""
    counts = "; ".join(f"{reason} ({count:,})" for reason, count in Counter(reasons).most_common())
    raise InputError(
        f"Every row of {path} is set aside: {counts}. Check that it has the agreed content.",
        code="all-set-aside",
        path=path,
    )


def on_separated(people: People, consequence: str) -> Iterator[Note]:
    """A note on the rows whose person value was not believed. It is a warning only if they are many."""
    if count := len(people.separated):
        tally = RowTally()
        tally.add(people.separated)
        yield (Caution if count > _STRAY_SHARE * people.rows.height else Note)(
            f"Rows whose person value is a placeholder, or is shared with somebody plainly different: {count:,} "
            f"({tally}). {consequence} Correct those values, or leave them blank.",
            code="not-one-person",
            tally=tally,
        )


def notes_on_people(people: People, with_one_of_several: int) -> Iterator[str]:
    """What is said of the grouping, and of how many people had several variants where the project takes one."""
    yield from on_separated(people, "Each is taken as a person of its own, or set aside if its ID is shared too.")
    if with_one_of_several:
        yield Note(
            f"People whose rows differ: {with_one_of_several:,}. This project takes one variant of a person, as "
            "encoding 1 does, so only the commonest complete row is sent. Former names and addresses do not count.",
            code="one-variant",
        )


def _encoded_file(
    people: People, filters: Filters, owners: NDArray[np.int64], notes: list[str], gold: NDArray[np.uint64] | None
) -> EncodedFile:
    kept = people.rows.drop_nulls("person").select("id", "person", rows=pl.lit(1, pl.UInt32))
    if kept.height > len(people.labels):  # only the rows of one person can share an ID
        kept = kept.group_by("id", "person", maintain_order=True).sum()
    return EncodedFile(
        ids=kept["id"],
        filters=filters,
        set_aside=people.rows.drop_nulls("reason").select("row", pl.col("reason").cast(pl.String)),
        notes=notes,
        people=owners.astype(np.uint32),
        row_people=kept["person"].cast(pl.UInt32).to_numpy(),
        id_rows=kept["rows"],
        labels=people.labels,
        rows=people.rows.height,
        gold=gold,
    )
