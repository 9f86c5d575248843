"""A first pass over a file, and the cleaner that follows from it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import polars as pl

from data_owner.records.reading import Precedent, ReadOptions
from data_owner.records.schemes.scheme import Cleaned, Survey
from data_owner.records.schemes.v1.cleaning import survey as v1
from data_owner.records.schemes.v1.cleaning.cells import Conventions as V1Conventions
from data_owner.records.schemes.v1.cleaning.cleaner import ColumnCleaner
from data_owner.records.schemes.v2.cleaning.cells import CellRule, Conventions
from data_owner.records.schemes.v2.cleaning.date_survey import date_signs, review_dates, style_of
from data_owner.records.schemes.v2.cleaning.dates import DateStyle
from data_owner.records.schemes.v2.cleaning.frequent import find_frequent
from data_owner.records.schemes.v2.cleaning.placeholders import without_frequent, without_known
from data_owner.records.schemes.v2.cleaning.remarks import on_new_year, on_scripts
from data_owner.reporting import Note
from protocol.schema import Kind, Schema
from protocol.text import header_key

SAMPLED_ROWS = 50_000  # half a batch; enough to see a value that one person in 5,000 has
_HASH = "#"  # no field can have this name


class Sampler:
    """Up to a fixed number of a file's distinct rows, in a random order.

    They are those with the lowest hashes, so neither the order of the file nor the repeats of a row change them.
    """

    def __init__(self, schema: Schema) -> None:
        self._kept = pl.DataFrame(schema={**dict.fromkeys(schema.fields, pl.String), _HASH: pl.UInt64})

    def watch(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Passes the batches on, and samples them on the way."""
        for batch in batches:
            rows = batch.select(pl.col(self._kept.columns[:-1]).cast(pl.String))
            rows = rows.with_columns(rows.hash_rows().alias(_HASH))
            if self._kept.height == SAMPLED_ROWS:
                rows = rows.filter(pl.col(_HASH) < self._kept[_HASH][-1])
            self._kept = pl.concat([self._kept, rows]).unique(_HASH).sort(_HASH).head(SAMPLED_ROWS)
            yield batch

    @property
    def rows(self) -> pl.DataFrame:
        """The raw cells."""
        return self._kept.drop(_HASH)


class Cleaner:
    """Cleans any number of batches, given each field's conventions."""

    def __init__(self, schema: Schema, conventions: Mapping[str, Conventions]) -> None:
        self._schema = schema
        self._frequent = {field: found.frequent for field, found in conventions.items()}
        self._columns = {field: ColumnCleaner(CellRule(schema, field, conventions[field])) for field in schema.fields}

    def clean(self, raw: pl.DataFrame) -> Cleaned:
        """`raw` has a String column for each field. A placeholder is missing, and so has no fault."""
        cells = self.clean_cells(raw)
        values = without_frequent(without_known(cells.values, self._schema), self._schema, self._frequent)
        faults = (
            cells.faults[field].set(values[field].is_null() & cells.values[field].is_not_null(), None)
            for field in self._columns
        )
        return Cleaned(values, pl.DataFrame(faults))

    def clean_cells(self, raw: pl.DataFrame) -> Cleaned:
        """Each cell on its own, with the placeholders still there."""
        values, faults = {}, {}
        for field, column in self._columns.items():
            values[field], faults[field] = column.clean(raw[field])
        return Cleaned(pl.DataFrame(values), pl.DataFrame(faults))


def survey(batches: Iterable[pl.DataFrame], schema: Schema, options: ReadOptions) -> Survey:
    """Reads the batches once, and keeps only counts and a sample. Raises where a column would be misread."""
    accepted = set(map(header_key, options.accept))
    options = replace(options, accept=[field for field in schema.fields if header_key(field) in accepted])
    sample = Sampler(schema)
    rows, signs = v1.count_signs(sample.watch(batches), schema, date_signs)
    styles: dict[str, DateStyle] = {}

    def decide_dates(field: str, notes: list[str]) -> V1Conventions:
        styles[field] = style_of(field, signs[field], sample.rows[field], options, notes)
        return V1Conventions()

    earlier = options.precedent or dict.fromkeys(schema.fields, Precedent())
    _, others, notes, precedent = v1.decide(schema, rows, signs, decide_dates, earlier)
    conventions = {
        field: Conventions(dates=styles.get(field, DateStyle()), decimal_mark=found.decimal_mark, nulls=found.nulls)
        for field, found in others.items()
    }

    cells = Cleaner(schema, conventions).clean_cells(sample.rows)
    values = without_known(cells.values, schema)
    notes += _on_known(cells.values, values)
    frequent = _not_accepted(find_frequent(values, schema), schema, options)
    notes += _on_frequent(frequent, schema)
    known = _not_accepted({field: found.frequent for field, found in earlier.items()}, schema, options)
    frequent |= {field: shared.union(frequent.get(field, ())) for field, shared in known.items()}
    values = without_frequent(values, schema, frequent)
    for field, style in styles.items():
        notes += review_dates(field, values[field], cells.faults[field].set(values[field].is_null(), None), style)
    notes += [*on_new_year(values, schema), *on_scripts(sample.rows, schema, options.accept)]

    conventions |= {field: replace(conventions[field], frequent=shared) for field, shared in frequent.items()}
    orders = {field: found.dates.order for field, found in conventions.items()}
    for field, found in conventions.items():
        precedent[field] = replace(
            precedent[field],
            date_order=found.dates.order,
            day_numbers=found.dates.day_numbers,
            lost_zeros=found.dates.lost_zeros,
            month_layout=found.dates.month_layout,
            day_before=found.dates.day_before,
            frequent=found.frequent,
        )
    return Survey(rows, notes, orders, Cleaner(schema, conventions).clean, precedent)


def _not_accepted(
    frequent: dict[str, frozenset[str]], schema: Schema, options: ReadOptions
) -> dict[str, frozenset[str]]:
    """A frequent name is a whole name, so to accept one name field is to accept them all."""
    names = {field for field, spec in schema.fields.items() if spec.kind is Kind.NAME}
    accepted = set(options.accept) | (names if names.intersection(options.accept) else set())
    return {field: shared for field, shared in frequent.items() if shared and field not in accepted}


def _on_known(before: pl.DataFrame, after: pl.DataFrame) -> Iterator[Note]:
    if fields := [field for field in before.columns if not before[field].equals(after[field])]:
        yield Note(f"{', '.join(fields)}: well-known placeholders are taken as missing.", code="placeholders")


def _on_frequent(frequent: dict[str, frozenset[str]], schema: Schema) -> Iterator[Note]:
    names = [field for field in frequent if schema.fields[field].kind is Kind.NAME]
    for field, shared in frequent.items():
        if field not in names[1:]:
            what = ("whole name" if field in names else "value") + (" is" if len(shared) == 1 else "s are")
            yield Note(
                f"{', '.join(names) if field in names else field}: {len(shared)} {what} shared by implausibly many "
                "people, and taken as missing.",
                code="frequent-values",
                field=field,
            )
