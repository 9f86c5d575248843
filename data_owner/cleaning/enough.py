"""Whether a row says enough to identify a person."""

from collections.abc import Iterable

import polars as pl

from data_owner.cleaning.rules import RULES
from data_owner.columns.headers import BIRTH, HOUSEHOLD, Attribute, attributes_of
from protocol.schema import Kind, Schema


def has_enough(values: pl.DataFrame, schema: Schema) -> pl.Series:
    """True for a row with two telling values. A schema that has less to give is asked for less.

    One value would match everybody who shares it, and a category adds too little: Anna, female.
    """
    if RULES[schema.version].tells_by_attribute:
        telling, second_words = _telling_by_attribute(schema)
    else:
        telling = [pl.col(name).is_not_null() for name, spec in schema.fields.items() if spec.kind is not Kind.CATEGORY]
        second_words = pl.lit(0)
    has_two_values = _present(schema.fields) + second_words >= min(2, len(schema.fields))
    has_two_telling = _count(telling) + second_words >= min(2, len(telling))
    return values.select(has_two_values & has_two_telling).to_series()


def _telling_by_attribute(schema: Schema) -> tuple[list[pl.Expr], pl.Expr]:
    """Whether a row has each telling value, and how many of its full names count twice for having several words.

    An address, its postcode and a telephone are one telling value, and so are the parts of a birth date. A category,
    a middle initial or a year of birth is none.
    """
    attributes = attributes_of(schema)
    household = [name for name in schema.fields if attributes[name] in HOUSEHOLD]
    place = [name for name in household if attributes[name] is not Attribute.SURNAME]
    birth_parts = [name for name in schema.fields if attributes[name] in BIRTH - {Attribute.BIRTH_DATE}]
    singles = [
        name
        for name, spec in schema.fields.items()
        if spec.kind is not Kind.CATEGORY and attributes[name] is not Attribute.SEX and name not in place + birth_parts
    ]
    full_names = [name for name in singles if attributes[name] is Attribute.FULL_NAME]
    second_words = _count(pl.col(name).str.contains(" ", literal=True) for name in full_names)

    # With two telling fields or fewer there is nothing to fall back on, so a year or an initial has to do.
    is_lenient = len(singles) + bool(place) + (len(birth_parts) > 1) <= 2
    telling = [pl.col(name).is_not_null() if is_lenient else _tells(name, attributes[name]) for name in singles]
    if place:
        telling.append(_present(place) > 0)
    if len(birth_parts) > 1:
        telling.append(_present(birth_parts) > 1)
    return telling, second_words


def _tells(name: str, attribute: Attribute) -> pl.Expr:
    if attribute is Attribute.BIRTH_DATE:
        return ~pl.col(name).str.ends_with("0000")
    return pl.col(name).str.len_bytes() > (attribute is Attribute.MIDDLE_NAME)


def _present(names: Iterable[str]) -> pl.Expr:
    return _count(pl.col(name).is_not_null() for name in names)


def _count(conditions: Iterable[pl.Expr]) -> pl.Expr:
    return pl.sum_horizontal(pl.lit(0), *conditions)
