"""Cleaning by the version that a schema has."""

from collections.abc import Iterable

import polars as pl

from data_owner.cleaning import enough, probes, probes_2, survey_2
from data_owner.cleaning.cleaned import Survey
from data_owner.cleaning.cleaner import Cleaner
from data_owner.cleaning.survey import find_conventions
from data_owner.reading import ReadOptions
from protocol.schema import Kind, Schema


def survey_file(batches: Iterable[pl.DataFrame], schema: Schema, options: ReadOptions) -> Survey:
    """A first pass over a file's raw cells, with a String column for each field."""
    return (_survey if schema.version == 1 else survey_2.survey)(batches, schema, options)


def has_enough(values: pl.DataFrame, schema: Schema) -> pl.Series:
    """Whether each row of cleaned values can identify a person."""
    return (_has_enough if schema.version == 1 else enough.has_enough)(values, schema)


def cleaned_probes(schema: Schema) -> pl.DataFrame:
    """Fixed records that have been through every cleaning rule."""
    return (probes.cleaned_probes if schema.version == 1 else probes_2.cleaned_probes)(schema)


def _survey(batches: Iterable[pl.DataFrame], schema: Schema, options: ReadOptions) -> Survey:
    rows, conventions, notes, precedent = find_conventions(batches, schema, options.date_order, options.precedent)
    date_orders = {field: found.date_order for field, found in conventions.items()}
    return Survey(rows, notes, date_orders, Cleaner(schema, conventions).clean, precedent)


def _has_enough(values: pl.DataFrame, schema: Schema) -> pl.Series:
    """One value would match everybody who shares it, and categories add too little: Anna, female."""
    telling = [name for name, spec in schema.fields.items() if spec.kind is not Kind.CATEGORY] or values.columns
    two_values = (
        pl.sum_horizontal(pl.col(names).is_not_null()) >= min(2, len(names)) for names in (values.columns, telling)
    )
    return values.select(pl.all_horizontal(two_values)).to_series()
