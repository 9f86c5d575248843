"""Encoding 2's tokens and budgets, on encoding 1's hashing. docs/spec/encoding.md specifies them bit for bit."""

from collections.abc import Collection, Iterator
from fractions import Fraction

import numpy as np
import polars as pl

from data_owner.columns.headers import BIRTH, HOUSEHOLD, Attribute, attributes_of
from data_owner.columns.vocabulary import PARTICLES
from data_owner.encoding import filters as v1
from data_owner.encoding.filters import REMEMBERED_HASHES, IndependentDraws, budget, field_key
from data_owner.encoding.scheme import ShortForms
from data_owner.encoding.tokens import Text, Tokeniser, Tokens, digests, pack, padded, texts, tokeniser
from protocol.schema import Kind, Profile, Schema
from protocol.terms import Calibration

# Each field's share of the filter, and what the linkage unit is told of those shares.

# The evidence in the agreement of two values, in half bits. The figures gave the best links in a search over public
# and generated tasks (docs/quality.md). What a household shares counts for less than it would by its rarity.
_BY_KIND = {Kind.NAME: 20, Kind.DATE: 22, Kind.TEXT: 18, Kind.CODE: 20, Kind.CATEGORY: 11, Kind.NUMBER: 10}
_BY_ATTRIBUTE = {Attribute.MIDDLE_NAME: 12, Attribute.POSTCODE: 12, Attribute.PHONE: 14, Attribute.SEX: 8}
# With an address, the likeliest wrong partner is a relative. The surname does not tell them apart, and the date does.
_WITH_AN_ADDRESS = {Attribute.SURNAME: 16, Attribute.BIRTH_DATE: 27}

_COMPLETE_BITS = 275  # 320 draws from 1,024 positions hit that many


def shares_of(schema: Schema) -> dict[str, Fraction]:
    """Each field's evidence times its weight, over the sum for all fields."""
    attributes = attributes_of(schema)
    by_attribute = _BY_ATTRIBUTE | (_WITH_AN_ADDRESS if Attribute.ADDRESS in attributes.values() else {})
    evidence = {
        name: by_attribute.get(attributes[name], _BY_KIND[spec.kind]) * Fraction(str(spec.weight))
        for name, spec in schema.fields.items()
    }
    return {name: own / sum(evidence.values()) for name, own in evidence.items()}


def calibration_of(schema: Schema) -> Calibration | None:
    """None for a folded filter, whose set bits no longer show how much of a record is there."""
    if schema.encoding.fold:
        return None
    shares, attributes = shares_of(schema), attributes_of(schema)

    def share(of: Collection[Attribute]) -> float:
        return float(sum(shares[name] for name in shares if attributes[name] in of))

    half_a_name = share([Attribute.FULL_NAME]) / 2
    twins_differ, namesakes_differ = share([Attribute.GIVEN_NAME]) + half_a_name, share(BIRTH)
    return Calibration(
        complete_bits=_COMPLETE_BITS,
        household_share=round(share(HOUSEHOLD) + half_a_name, 2),
        personal_share=round(min(filter(None, (twins_differ, namesakes_differ)), default=max(shares.values())), 2),
    )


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


# The shorter forms in which another file may have a name: without a middle name, or with one of two surnames.

_PARTICLE = rf"\b((?:{PARTICLES.replace(' ', '|')})) "
# Vietnamese puts one of these before most given names, and many files leave it out.
_BEFORE_A_GIVEN_NAME = r"^(?:thi|van) "
# An initial, a generation or a stray piece of a word is not the name that a person goes by.
_NO_NAME = r"\b(?:[a-z0-9]|jr|sr|jnr|snr|ii|iii|iv)\b"


def short_forms(values: pl.DataFrame, schema: Schema) -> ShortForms:
    """Up to two more records for each row that has a name of several words.

    Both have the first given name. One has the first surname and one the last, so `José Manuel, López Romero` also
    goes as `José, López` and `José, Romero`. A full name keeps its first word, and its last or its last but one.
    """
    named = {Attribute.GIVEN_NAME: (0, 0), Attribute.SURNAME: (0, -1), Attribute.FULL_NAME: (-1, -2)}
    fields = {name: attribute for name, attribute in attributes_of(schema).items() if attribute in named}
    has_words = pl.any_horizontal(pl.lit(False), *(pl.col(name).str.contains(" ", literal=True) for name in fields))
    rows = values.select(pl.arg_where(has_words)).to_series()
    whole = values[rows]
    forms = [
        whole.with_columns(_shortened(name, attribute, named[attribute][form]) for name, attribute in fields.items())
        for form in (0, 1)
    ]
    is_new = [_differs(forms[0], whole), _differs(forms[1], whole) & _differs(forms[1], forms[0])]
    return ShortForms(
        pl.concat([rows.filter(new) for new in is_new]), pl.concat(map(pl.DataFrame.filter, forms, is_new))
    )


def _shortened(name: str, attribute: Attribute, place: int) -> pl.Expr:
    value = pl.col(name)
    if attribute is not Attribute.SURNAME:
        value = value.str.replace(_BEFORE_A_GIVEN_NAME, "")
    words = value.str.replace_all(_PARTICLE, "${1}").str.replace_all(_NO_NAME, "").str.extract_all("[a-z0-9]+")
    kept = words.list.get(place, null_on_oob=True)
    if attribute is Attribute.FULL_NAME:
        kept = pl.when(words.list.len() > -place).then(words.list.first() + " " + kept)
    return kept.fill_null(pl.col(name)).alias(name)


def _differs(one: pl.DataFrame, other: pl.DataFrame) -> pl.Series:
    """Spaces do not count, since van Berg and vanberg set the same bits."""
    first, second = (frame.select(pl.all().str.replace_all(" ", "", literal=True)) for frame in (one, other))
    return pl.select(pl.any_horizontal(first[name].ne_missing(second[name]) for name in one.columns)).to_series()
