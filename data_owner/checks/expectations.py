"""Coarse counts of a file's cleaned values, and the expectations that a draft states from them.

The partner reads the expectations, so they hold nothing that few people share. contradictions.py holds a file to them.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import polars as pl

from data_owner.cleaning.dates import YEARS
from data_owner.columns.headers import BIRTH, SHARED_ID, Attribute, attributes_of, topic_of
from protocol.schema import Expectations, Kind, Schema

# More classes than a column of the right kind has. Those of a wrong column, such as IDs, are not all kept.
_MAX_CLASSES = 1_000

_SHAPE = dict.fromkeys("0123456789", "N") | dict.fromkeys("abcdefghijklmnopqrstuvwxyz", "A")


_SAMPLED_PEOPLE = 50_000  # so that a class of 1% is counted to within a tenth
_ENOUGH_PEOPLE = 100  # a smaller file gets no expectations
_FEW_PEOPLE, _FEW_SHARE = 20, 0.01  # whatever is stated, more than so many have; twice the usual small-cell limit
_COVERED = 0.9  # of the people: a list that leaves out more would not describe the column
_MAX_SHAPES = 8  # British postcodes have six
_SLACK = 0.5  # so much more of a column may be blank in the partner's file

# Only these categories have their values stated. Any other might be a few postcodes, towns or initials.
_LISTED = (Attribute.SEX, Attribute.BIRTH_MONTH, Attribute.BIRTH_DAY)
_BOTH_SEXES = ({"F", "M"}, {"1", "2"}, {"0", "1"})

_PERSON = ""  # no field has this name


@dataclass(repr=False)
class Tally:
    """One field's values, counted by class: a category's value, a date's year or a code's shape."""

    kind: Kind
    rows: int = 0
    present: int = 0
    classes: Counter[str] = field(default_factory=Counter)

    def add(self, values: pl.Series) -> None:
        """Count one more batch of cleaned values."""
        self.rows += len(values)
        self.present += values.count()
        if self.kind in (Kind.CATEGORY, Kind.DATE, Kind.CODE):
            counts = _classes(values.drop_nulls(), self.kind).rename("class").value_counts()
            self.classes.update(dict(counts.top_k(_MAX_CLASSES, by=["count", "class"]).iter_rows()))
            self.classes = Counter(dict(self.classes.most_common(_MAX_CLASSES)))

    @property
    def missing(self) -> float:
        """The share of the rows that have no value, or none that can be read."""
        return 1 - self.present / self.rows

    @property
    def dated(self) -> int:
        """How many dates have a possible year."""
        return self.classes.total()

    def between(self, first: int, last: int) -> int:
        """How many dates lie in these years."""
        return sum(count for year, count in self.classes.items() if first <= int(year) <= last)

    def span(self, tail: float) -> tuple[int, int]:
        """The first and last year, without so many dates at either end."""
        years = sorted(self.classes)
        totals = pl.Series([self.classes[year] for year in years]).cum_sum()
        tail = min(tail, (totals[-1] - 1) / 2)
        return int(years[int((totals <= tail).sum())]), int(years[int((totals < totals[-1] - tail).sum())])


def tallies_for(schema: Schema) -> dict[str, Tally]:
    """An empty tally for each field."""
    return {name: Tally(spec.kind) for name, spec in schema.fields.items()}


def _classes(values: pl.Series, kind: Kind) -> pl.Series:
    if kind is Kind.DATE:
        years = values.str.head(4)
        return years.filter(years.is_between(pl.lit(str(YEARS[0])), pl.lit(str(YEARS[-1]))))  # the others are slips
    if kind is Kind.CODE:
        # N for a digit and A for a letter. A leading zero stays, since spreadsheets lose it: 02134 is 0NNNN.
        shapes = values.str.replace_many(list(_SHAPE), list(_SHAPE.values()))
        has_zero = values.str.starts_with("0") & (values.str.len_bytes() > 1)
        return pl.select(pl.when(has_zero).then("0" + shapes.str.slice(1)).otherwise(shapes)).to_series()
    return values


def state_expectations(
    batches: Iterable[tuple[pl.DataFrame, pl.Series | None]], schema: Schema, guessed: Collection[str]
) -> dict[str, Expectations]:
    """From batches of cleaned values, each with its person column if there is one."""
    rows, present = 0, Counter[str]()
    sample: list[pl.DataFrame] = []
    for values, people in batches:
        rows += values.height
        present.update(values.count().row(0, named=True))
        marked = values.with_columns(pl.lit(people, pl.String).alias(_PERSON))
        sample = [_some_people(pl.concat([*sample, marked]), schema)]
    people_seen = sample[0]
    for key in _keys(schema):
        people_seen = people_seen.filter(key.is_null() | key.is_first_distinct())
    if people_seen.height < _ENOUGH_PEOPLE:
        return {}

    attributes, stated = attributes_of(schema), {}
    for name, tally in tallies_for(schema).items():
        tally.add(people_seen[name])
        most = round(1 - present[name] / rows + _SLACK, 1)
        is_listed = attributes[name] in _LISTED and name not in guessed
        stated[name] = Expectations(
            values=_values(tally, attributes[name]) if tally.kind is Kind.CATEGORY and is_listed else (),
            years=_years(tally) if tally.kind is Kind.DATE else None,
            shapes=_shapes(tally) if tally.kind is Kind.CODE else (),
            max_missing=most if most < 1 else None,
        )
    return stated


def _some_people(rows: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """Distinct records, chosen by a hash, so that their place in the file does not matter."""
    record = pl.struct(list(schema.fields)).hash()
    return rows.filter(record.is_first_distinct()).bottom_k(_SAMPLED_PEOPLE, by=record).sort(record)


def _keys(schema: Schema) -> list[pl.Expr]:
    """Rows that agree in any of these count as one person. That merges some namesakes, which errs on the safe side."""
    attributes = attributes_of(schema)
    groups = [
        [_PERSON],
        [name for name, spec in schema.fields.items() if spec.kind is Kind.NAME],
        [name for name, spec in schema.fields.items() if spec.kind is Kind.DATE and attributes[name] in BIRTH][:1],
        *([name] for name in schema.fields if topic_of(name) is SHARED_ID),
    ]
    keys = [pl.concat_str(group, separator=" ", ignore_nulls=True) for group in groups if group]
    return [pl.when(key != "").then(key) for key in keys]


def _few(tally: Tally) -> float:
    return max(_FEW_PEOPLE, _FEW_SHARE * tally.present)


def _common(tally: Tally) -> list[str]:
    common = [name for name, people in tally.classes.most_common() if people >= _few(tally)]
    return common if sum(tally.classes[name] for name in common) >= _COVERED * tally.present else []


def _values(tally: Tally, attribute: Attribute) -> tuple[str, ...]:
    values = {value.upper() for value in _common(tally)}
    if attribute is Attribute.SEX and values:  # a register of one sex may be linked with a file of both
        values = next((both for both in _BOTH_SEXES if values <= both), values)
    return tuple(sorted(values, key=lambda value: (len(value), value)))


def _years(tally: Tally) -> tuple[int, int] | None:
    if tally.dated < _ENOUGH_PEOPLE:
        return None
    first, last = tally.span(_few(tally))
    return first // 10 * 10, last // 10 * 10 + 9


def _shapes(tally: Tally) -> tuple[str, ...]:
    shapes = [shape for shape in _common(tally) if set(shape) <= set("0NA")]
    return tuple(sorted(shapes)) if len(shapes) <= _MAX_SHAPES else ()
