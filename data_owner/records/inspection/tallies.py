"""Coarse counts of a file's cleaned values: what a draft states as expectations, and what they are held against."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from data_owner.records.schemes.v1.cleaning.dates import YEARS
from protocol.schema import Kind, Schema

# More classes than a column of the right kind has. Those of a wrong column, such as IDs, are not all kept.
_MAX_CLASSES = 1_000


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


_SHAPE = dict.fromkeys("0123456789", "N") | dict.fromkeys("abcdefghijklmnopqrstuvwxyz", "A")
