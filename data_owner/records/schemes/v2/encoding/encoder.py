"""Encoding 2's tokens and budgets, on encoding 1's hashing. docs/spec/encoding.md specifies them bit for bit."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np
import polars as pl

from data_owner.records.schemes.v1.encoding import encoder as v1
from data_owner.records.schemes.v1.encoding.positions import REMEMBERED_HASHES, IndependentDraws, budget, field_key
from data_owner.records.schemes.v1.encoding.tokens import (
    Text,
    Tokeniser,
    Tokens,
    digests,
    pack,
    padded,
    texts,
    tokeniser,
)
from data_owner.records.schemes.v2.attributes import Attribute, attributes_of
from data_owner.records.schemes.v2.encoding.shares import shares_of
from protocol.schema import Kind, Profile, Schema


class Encoder(v1.Encoder):
    """Encodes any number of batches, in bounded memory."""

    def _parts(self, schema: Schema, master: bytes) -> Iterator[v1.Part]:
        shares, attributes = shares_of(schema), attributes_of(schema)
        names = [pl.col(name) for name in sorted(schema.fields) if schema.fields[name].kind is Kind.NAME]
        for name, spec in schema.fields.items():
            key = field_key(master, schema, name)
            if spec.kind is Kind.DATE:
                parts = _date_parts(pl.col(name), names)
            elif attributes[name] is Attribute.FULL_NAME:
                parts = [(pl.col(name), word_tokens, Fraction(1))]
            else:
                # Anne-Marie, Anne Marie and ANNEMARIE are one given name.
                value = pl.col(name).str.replace_all(" ", "", literal=True) if spec.kind is Kind.NAME else pl.col(name)
                parts = [(value, tokeniser(spec, Profile.DEFAULT), Fraction(1))]
            for value, tokenise, share in parts:
                draws = IndependentDraws(
                    key, budget(share * shares[name]), REMEMBERED_HASHES // len(shares) // len(parts)
                )
                yield v1.Part(value, v1.FieldEncoder(schema, tokenise, draws))


def word_tokens(values: Text) -> Tokens:
    """A name's tokens for each word apart, so that the order of the words does not matter."""
    text = padded(values)
    within_a_word = text[:, 1:-1] != ord(" ")
    return np.hstack([pack(text[:, :-1], text[:, 1:]), pack(text[:, :-2], text[:, 2:]) * within_a_word])


def _date_parts(date: pl.Expr, names: list[pl.Expr]) -> list[tuple[pl.Expr, Tokeniser, Fraction]]:
    """A date is its year, its month and its day, so that a partial one sets some of the bits of the whole one.

    Registers write 1 January for a birthday that they do not know. So its day and month are no evidence: only the
    year's agreement counts, for six tenths of a date. The other four tenths are tied to the initials as well. So they
    add little between different people, and two namesakes of different years disagree as much as two dates do.
    """
    is_new_year = date.str.slice(4) == "0101"
    has_month = (date.str.slice(4, 2) != "00") & ~is_new_year
    has_day = has_month & (date.str.slice(6) != "00")
    with_initials = pl.concat_str(date.str.head(4), *(name.str.head(1) for name in names), ignore_nulls=True)
    return [
        (date.str.head(4), _year_tokens, Fraction(2, 10)),
        (pl.when(has_month).then(date.str.head(6)), _month_tokens, Fraction(3, 10)),
        (pl.when(has_day).then(date), _day_tokens, Fraction(5, 10)),
        (pl.when(is_new_year).then(date.str.head(4)), _new_year_tokens, Fraction(4, 10)),
        (pl.when(is_new_year).then(with_initials), _whole_value, Fraction(4, 10)),
    ]


def _year_tokens(values: Text) -> Tokens:
    return pack(ord("y"), *values.T)[:, None]


def _new_year_tokens(values: Text) -> Tokens:
    return pack(ord("j"), *values.T)[:, None]


def _whole_value(values: Text) -> Tokens:
    return digests(texts(values))[:, None]


def _month_tokens(values: Text) -> Tokens:
    digits = values.T
    return np.column_stack(_with_year(digits, digits[4:6], b"tup"))


def _day_tokens(values: Text) -> Tokens:
    """A day has the tokens of a month of that number, so a swap of the two changes only the last token.

    Where the two are equal it has others, or the date would set fewer bits than the rest.
    """
    digits = values.T
    month, day = digits[4:6], digits[6:]
    like_month, unlike = (np.column_stack(_with_year(digits, day, labels)) for labels in (b"tup", b"TUP"))
    return np.column_stack(
        [
            np.where((month == day).all(axis=0)[:, None], unlike, like_month),
            np.minimum(pack(ord("s"), *month, *day), pack(ord("s"), *day, *month)),
            pack(ord("m"), *month, *day),
        ]
    )


def _with_year(digits: Tokens, number: Tokens, labels: bytes) -> list[Tokens]:
    """Two digits with the year's decade, with its unit, and alone."""
    return [pack(labels[0], digits[2], *number), pack(labels[1], digits[3], *number), pack(labels[2], *number)]
