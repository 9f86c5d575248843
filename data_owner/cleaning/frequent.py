"""Values that more people share than can be true: the placeholders of one file, which no list has."""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from difflib import SequenceMatcher

import polars as pl

from data_owner.cleaning.dates import is_possible
from data_owner.cleaning.placeholders import whole_name
from data_owner.columns.headers import Attribute, attributes_of
from protocol.schema import Kind, Schema
from protocol.text import header_key

_STANDS_OUT = 10  # times the tenth commonest value; Smith is about three times the tenth surname
_USUAL_RANK = 10
_FEWEST_PEOPLE = 10  # a large family may share a telephone or an insurance number
_FEWEST_NAMESAKES = 20
_INSTITUTION, _INSTITUTION_SHARE = 200, 0.1  # few care homes are larger, and fewer still a tenth of a file
_ROWS_A_VALUE = 4  # a column with more distinct rows to each value holds groups, such as clinics, and no identifier
_OWN_WORD = 0.75  # Mohammed Khan may be common, but most Mohammeds are not Khans, nor most Khans Mohammeds
_COMPARED = 60  # so many rows are compared pair by pair
_NEAR = 0.7  # of their characters; two mistyped copies of one value still have that much in common


def find_frequent(values: pl.DataFrame, schema: Schema) -> dict[str, frozenset[str]]:
    """For each field, its implausibly frequent values among these cleaned rows.

    Categories, numbers, postcodes, towns and single names are never judged: Nguyen or Leeds can be half of a file.
    """
    values = values.unique(maintain_order=True)
    names = frozenset(_names(values, schema))
    found = {}
    for field, attribute in attributes_of(schema).items():
        kind = schema.fields[field].kind
        if kind is Kind.NAME:
            found[field] = names
        elif kind is Kind.DATE:
            found[field] = frozenset(_dates(values, schema, field))
        elif (kind is Kind.CODE and attribute in (Attribute.OTHER, Attribute.PHONE)) or "mail" in header_key(field):
            found[field] = frozenset(_identifiers(values, schema, field, _FEWEST_PEOPLE))
        elif kind is Kind.TEXT and attribute is Attribute.ADDRESS and _has_house_numbers(values[field]):
            fewest = max(_INSTITUTION, _INSTITUTION_SHARE * values.height)
            found[field] = frozenset(_identifiers(values, schema, field, fewest))
    return found


def count_people(rows: pl.DataFrame, schema: Schema, shared: list[str]) -> float:
    """About how many people these distinct rows are, judged by their fields other than the `shared` ones.

    One person's rows differ by slips and moves. So two rows are one person if most of their names, dates and numbers
    are nearly equal, and also if there is nothing to compare.
    """
    attributes = attributes_of(schema)
    others = [name for name, spec in schema.fields.items() if spec.kind is not Kind.CATEGORY and name not in shared]
    moving = (Attribute.ADDRESS, Attribute.POSTCODE, Attribute.PHONE)
    compared = rows.select([name for name in others if attributes[name] not in moving] or others).head(_COMPARED)
    people: list[tuple[str | None, ...]] = []
    for row in compared.iter_rows():
        if not any(_is_same_person(row, other) for other in people):
            people.append(row)
    return rows.height * len(people) / compared.height if people else min(1, rows.height)


def _is_same_person(one: tuple[str | None, ...], other: tuple[str | None, ...]) -> bool:
    near = [_likeness(ours, theirs) >= _NEAR for ours, theirs in zip(one, other, strict=True) if ours and theirs]
    return not near or 2 * sum(near) > len(near)


def _likeness(one: str, other: str) -> float:
    if one.isdigit() and len(one) == len(other):
        return sum(map(str.__eq__, one, other)) / len(one)
    return SequenceMatcher(None, one, other).ratio()


def _outstanding(
    values: pl.DataFrame, column: pl.Series, schema: Schema, shared: list[str], fewest: float
) -> list[str]:
    """The values of the column that at least `fewest` people have, and far more than have a usual one."""
    counts = column.drop_nulls().rename("value").value_counts(sort=True).head(_USUAL_RANK)
    fewest = max(fewest, _STANDS_OUT * (counts["count"][-1] if counts.height == _USUAL_RANK else 1))
    return [
        value
        for value, rows in counts.iter_rows()
        if rows >= fewest and count_people(values.filter(column == value), schema, shared) >= fewest
    ]


def _identifiers(values: pl.DataFrame, schema: Schema, field: str, fewest: float) -> list[str]:
    found = _outstanding(values, values[field], schema, [field], fewest)
    rest = values[field].filter(~values[field].is_in(found)).drop_nulls()
    return found if rest.n_unique() >= max(_USUAL_RANK, len(rest) / _ROWS_A_VALUE) else []


def _has_house_numbers(column: pl.Series) -> bool:
    distinct = column.drop_nulls().unique()
    return 2 * distinct.str.contains("[0-9]").sum() > len(distinct)


def _dates(values: pl.DataFrame, schema: Schema, field: str) -> Iterator[str]:
    """In a birth cohort the days beside a frequent one are frequent too, or it is the only day."""
    column = values[field].set(values[field].str.ends_with("00").fill_null(False), None)
    if column.n_unique() < _USUAL_RANK:
        return
    for value in _outstanding(values, column, schema, [field], _FEWEST_PEOPLE):
        beside = [f"{date.fromisoformat(value) + timedelta(step):%Y%m%d}" for step in (-1, 1) if is_possible(value)]
        if (column == value).sum() >= _STANDS_OUT * column.is_in(beside).sum() / 2:
            yield value


def _names(values: pl.DataFrame, schema: Schema) -> Iterator[str]:
    """Whole names of several words, one of which is seldom found in any other name."""
    fields = [name for name, spec in schema.fields.items() if spec.kind is Kind.NAME]
    if not fields:
        return
    column = values.with_columns(whole_name(schema).alias(fields[0]))[fields[0]].replace("", None)
    for name in _outstanding(values, column, schema, fields, _FEWEST_NAMESAKES):
        rarest = min(int(column.str.contains(rf"\b{re.escape(word)}\b").sum()) for word in name.split())
        if " " in name and (column == name).sum() >= _OWN_WORD * rarest:
            yield name
