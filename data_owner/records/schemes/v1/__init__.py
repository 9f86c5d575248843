"""Encoding 1. Projects that began on it stay on it, so nothing in this folder may change a value or a bit."""

from collections.abc import Iterable

import polars as pl

from data_owner.records.reading import ReadOptions
from data_owner.records.schemes.scheme import Scheme, Survey
from data_owner.records.schemes.v1.cleaning.cleaner import Cleaner
from data_owner.records.schemes.v1.cleaning.probes import cleaned_probes
from data_owner.records.schemes.v1.cleaning.survey import find_conventions
from data_owner.records.schemes.v1.encoding.encoder import Encoder, set_bit_bounds
from protocol.schema import Kind, Schema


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


SCHEME = Scheme(
    version=1,
    survey=_survey,
    has_enough=_has_enough,
    encoder=Encoder,
    set_bit_bounds=set_bit_bounds,
    probes=cleaned_probes,
)
