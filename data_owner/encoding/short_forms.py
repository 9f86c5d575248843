"""The shorter forms in which another file may have a name: without a middle name, or with one of two surnames."""

import polars as pl

from data_owner.columns.headers import Attribute, attributes_of
from data_owner.columns.vocabulary import PARTICLES
from protocol.schema import Schema

_PARTICLE = rf"\b((?:{PARTICLES.replace(' ', '|')})) "
# Vietnamese puts one of these before most given names, and many files leave it out.
_BEFORE_A_GIVEN_NAME = r"^(?:thi|van) "
_BEFORE_ONE_WORD = r"^(?:thi|van) (\S+)$"
# An initial, a generation or a stray piece of a word is not the name that a person goes by.
_NO_NAME = r"\b(?:[a-z0-9]|jr|sr|jnr|snr|ii|iii|iv)\b"


def short_forms(values: pl.DataFrame, schema: Schema, *, bare_surnames: bool = False) -> tuple[pl.Series, pl.DataFrame]:
    """Up to two variants of each row with a name of several words: the place of each one's row, and its values.

    Both have the first given name. One has the first surname and one the last, so `José Manuel, López Romero` also
    goes as `José, López` and `José, Romero`. A full name keeps its first word, and its last or its last but one.
    With `bare_surnames`, a surname also loses what goes before a given name, since it may be one in the wrong field.
    """
    named = {Attribute.GIVEN_NAME: (0, 0), Attribute.SURNAME: (0, -1), Attribute.FULL_NAME: (-1, -2)}
    fields = {name: attribute for name, attribute in attributes_of(schema).items() if attribute in named}
    has_words = pl.any_horizontal(pl.lit(False), *(pl.col(name).str.contains(" ", literal=True) for name in fields))
    rows = values.select(pl.arg_where(has_words)).to_series()
    whole = values[rows]
    surnames = [name for name, attribute in fields.items() if bare_surnames and attribute is Attribute.SURNAME]
    bare = whole.with_columns(pl.col(surnames).str.replace(_BEFORE_ONE_WORD, "${1}"))
    forms = [
        bare.with_columns(_shortened(name, attribute, named[attribute][form]) for name, attribute in fields.items())
        for form in (0, 1)
    ]
    is_new = [_differs(forms[0], whole), _differs(forms[1], whole) & _differs(forms[1], forms[0])]
    return pl.concat([rows.filter(new) for new in is_new]), pl.concat(map(pl.DataFrame.filter, forms, is_new))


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
