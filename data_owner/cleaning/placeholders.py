"""Cleaned values that stand for nobody become missing. Most show it alone; John Doe is judged by his row."""

from collections.abc import Iterable, Mapping
from itertools import product

import polars as pl

from data_owner.columns import vocabulary as words
from data_owner.columns.headers import BIRTH, Attribute, attributes_of
from data_owner.reading import Conventions
from protocol.schema import Kind, Schema


def _any(entries: Iterable[str]) -> str:
    return f"(?:{'|'.join(sorted(entries, key=len, reverse=True))})"


_UNKNOWN_CODE = _any(entry.replace(" ", "") for entry in words.UNKNOWN)
_NO_CODE = rf"{_UNKNOWN_CODE}|x{{3,}}|0{{3,}}"
# Shorter runs of one digit are real postcodes and serial numbers.
_NO_NUMBER = rf"{_NO_CODE}|{_any(f'{digit}{{7,}}' for digit in range(1, 10))}|0?1234567890?|9876543210?"
_BY_ATTRIBUTE = {
    Attribute.POSTCODE: rf"{_NO_CODE}|0|9{{4,}}|zz99.*|nfa",
    Attribute.PHONE: rf"{_NO_NUMBER}|0|[0-9]{{1,4}}(?:0{{8,}}|9{{8,}})",
    Attribute.SEX: rf"{_UNKNOWN_CODE}|u|9",
    Attribute.BIRTH_YEAR: rf"{_UNKNOWN_CODE}|0{{4}}|9999",
    Attribute.BIRTH_MONTH: rf"{_UNKNOWN_CODE}|0+|99",
    Attribute.BIRTH_DAY: rf"{_UNKNOWN_CODE}|0+|99",
}
_BY_KIND = {
    Kind.DATE: rf"{_any(words.NO_DATES)}|(?:0000|9999).*",
    Kind.CODE: _NO_NUMBER,
    Kind.TEXT: rf"(?:{_any(words.UNKNOWN + words.NO_ADDRESSES)}(?: |$))+|(?:.* )?no fixed (?:abode|address)(?: .*)?"
    r"|(?:unknown|test) (?:address|street)|test|x{3,}|0+|(?:no ?e?mail|none|unknown|test) .*\b(?:com|org|net)",
}

_NO_NAME = rf"\b(?:{_any(words.UNKNOWN + words.NO_NAMES)}|x{{2,}}|z{{3,}}[a-z]*)\b"
_NEWBORN = rf"\b{_any(words.NEWBORNS)}\b"
_MAYBE_NEWBORN = rf"^{_any(words.MAYBE_NEWBORNS)}(?: [a-z0-9])?\b"  # Baby, or Baby A
_WORD = _any(words.DESCRIPTIONS)
_FILLER = rf"(?:{_WORD}|{_NO_NAME}|{_any(words.LINKING_WORDS)}|[0-9]+)"
# Test Patient, Lady of the House and Unknown Male, but not the surname Test or the given name Man In.
_DESCRIPTION = (
    rf"^(?:{_FILLER} )*(?:{_NO_NAME}[0-9]*|{_WORD} (?:{_FILLER} )*(?:{_WORD}|of|the)|{_WORD} ?[0-9]+"
    rf"|(?:of|the) {_WORD})(?: {_FILLER})*$"
)
_STOCK_NAME = "^{}$".format(
    _any(form for name in words.STOCK_NAMES for form in (name, " ".join(reversed(name.split(" ", 1)))))
)
_SUSPECT = rf"{_NO_NAME}|{_NEWBORN}|\b{_WORD}[0-9]*\b|\b{_any(name.split()[-1] for name in words.STOCK_NAMES)}\b"
_JUDGED = 2_000  # cells
_BORN_LATELY = "2000"  # one who was born earlier and is still registered as Baby is called that


def whole_name(schema: Schema) -> pl.Expr:
    """A row's given names, surnames and full names as one text, in that order. Empty if it has none."""
    names = _fields(schema, Attribute.GIVEN_NAME, Attribute.SURNAME, Attribute.FULL_NAME)
    return pl.concat_str(pl.lit(None, pl.String), *names, separator=" ", ignore_nulls=True)


def are_numbered(cells: pl.Series) -> bool:
    """Whether most of a column's raw names end in digits, as Anna974 does. Mann158 is then no `Patient 158`."""
    names = cells.drop_nulls().head(_JUDGED).str.strip_chars().str.to_lowercase()
    return 2 * (names.str.contains(r"\p{L}[0-9]+$") & ~names.str.contains(_DESCRIPTION)).sum() > len(names)


def without_known(values: pl.DataFrame, schema: Schema, conventions: Mapping[str, Conventions]) -> pl.DataFrame:
    """The values without the placeholders that are the same in every file."""
    attributes = attributes_of(schema)
    patterns = {
        name: _BY_ATTRIBUTE.get(attributes[name], _BY_KIND.get(spec.kind)) for name, spec in schema.fields.items()
    }
    values = values.with_columns(
        _unless(name, pl.col(name).str.contains(f"^(?:{pattern})$")) for name, pattern in patterns.items() if pattern
    )
    parts = [_fields(schema, part) for part in (Attribute.BIRTH_YEAR, Attribute.BIRTH_MONTH, Attribute.BIRTH_DAY)]
    if all(parts):
        year, month, day = (pl.col(names[0]) for names in parts)
        is_no_date = (year + month.str.zfill(2) + day.str.zfill(2)).is_in(words.NO_DATES)
        values = values.with_columns(_unless(names[0], is_no_date) for names in parts)

    # Few rows have a suspect word, so only those go through the many rules for names.
    names = [name for name, spec in schema.fields.items() if spec.kind is Kind.NAME]
    is_suspect = pl.any_horizontal(pl.lit(False), *(pl.col(name).str.contains(_SUSPECT) for name in names))
    if (rows := values.select(pl.arg_where(is_suspect)).to_series()).is_empty():
        return values
    suspects, numbered = values[rows], [name for name in names if conventions[name].numbered]
    bare = suspects.with_columns(pl.col(numbered).str.replace_all(r"([a-z])[0-9]+\b", "$1"))
    judged = _without_false_names(bare, schema)
    judged = judged.with_columns(
        pl.when(judged[name] == bare[name]).then(suspects[name]).otherwise(name).alias(name) for name in numbered
    )
    return pl.DataFrame(column.clone().scatter(rows, judged[column.name]) for column in values)


def without_frequent(values: pl.DataFrame, schema: Schema, frequent: Mapping[str, frozenset[str]]) -> pl.DataFrame:
    """The values without those that too many people of this file share."""
    return values.with_columns(
        _unless(name, (whole_name(schema) if schema.fields[name].kind is Kind.NAME else pl.col(name)).is_in(shared))
        for name, shared in frequent.items()
        if shared
    )


def _without_false_names(values: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    rest = _RestOfRow(schema)
    whole = whole_name(schema)
    is_stock = whole.str.contains(rf"{_STOCK_NAME}|^{_WORD}$|^test ") & ~rest.is_full
    is_nobody = _either([whole.str.contains(_DESCRIPTION), whole.is_in(words.LONE_DESCRIPTIONS), is_stock])

    names, newborns = [], []
    for name, attribute in attributes_of(schema).items():
        if schema.fields[name].kind is Kind.NAME:
            is_newborn = _is_newborn(pl.col(name), attribute, rest)
            value = pl.col(name).str.replace_all(_NO_NAME, "")
            # Of the full names Baby Boy Hurley and Baby of Ann Hurley, the surname is left.
            surname = value.str.replace_all(_NEWBORN, "").str.extract(r"([a-z0-9]+) *$")
            value = pl.when(is_newborn).then(surname if attribute is Attribute.FULL_NAME else None).otherwise(value)
            value = value.str.replace_all(" +", " ").str.strip_chars().replace("", None)
            names.append(pl.when(~is_nobody & ~pl.col(name).str.contains(_DESCRIPTION)).then(value).alias(name))
            newborns.append(is_newborn)
    # The unnamed babies of a file were born within weeks of each other, so a surname and a date are any of them.
    # An unidentified adult's age is a guess.
    is_any_baby = _either(newborns) & ~rest.can_be_traced
    tells_nothing = is_any_baby | (is_nobody & ~rest.has_birthday)
    return values.with_columns(
        *(pl.when(~is_any_baby).then(name) for name in names),
        *(_unless(name, tells_nothing) for name in _fields(schema, *BIRTH)),
    )


class _RestOfRow:
    """What each row has besides its name.

    A birthday is a day and a month other than 1 January. A street address, a telephone or an identifier can trace a
    person. A full record has two of a birthday, an address and a number, or the only one that the schema has.
    """

    def __init__(self, schema: Schema) -> None:
        dates = _fields(schema, Attribute.BIRTH_DATE)
        parts = product(_fields(schema, Attribute.BIRTH_DAY), _fields(schema, Attribute.BIRTH_MONTH))
        birthdays = [
            *(~pl.col(name).str.contains("(?:00|0101)$") for name in dates),
            *(~pl.concat_str(day, month).str.contains("^0?10?1$") for day, month in parts),
        ]
        others = _fields(schema, Attribute.PHONE, Attribute.OTHER)
        numbers = [pl.col(name).is_not_null() for name in others if schema.fields[name].kind is Kind.CODE]
        streets = [pl.col(name).is_not_null() for name in _fields(schema, Attribute.ADDRESS)]
        postcodes = [pl.col(name).is_not_null() for name in _fields(schema, Attribute.POSTCODE)]
        kinds = [_either(kind) for kind in (birthdays, streets or postcodes, numbers) if kind]

        self.has_birthday = _either(birthdays)
        self.can_be_traced = _either(streets + numbers)
        self.is_full = pl.sum_horizontal(kinds) >= min(2, len(kinds)) if kinds else pl.lit(False)
        self.is_young = _either(pl.col(name) >= _BORN_LATELY for name in dates + _fields(schema, Attribute.BIRTH_YEAR))


def _is_newborn(name: pl.Expr, attribute: Attribute, rest: _RestOfRow) -> pl.Expr:
    signs = [name.str.contains(_NEWBORN)]
    if attribute in (Attribute.GIVEN_NAME, Attribute.FULL_NAME):
        pattern = _MAYBE_NEWBORN + ("$" if attribute is Attribute.GIVEN_NAME else " ")
        signs.append(name.str.contains(pattern) & (rest.is_young | ~rest.is_full))
    return _either(signs)


def _fields(schema: Schema, *wanted: Attribute) -> list[str]:
    attributes = attributes_of(schema)
    return [name for attribute in wanted for name in schema.fields if attributes[name] is attribute]


def _either(conditions: Iterable[pl.Expr]) -> pl.Expr:
    return pl.any_horizontal(pl.lit(False), *conditions).fill_null(False)


def _unless(name: str, is_placeholder: pl.Expr) -> pl.Expr:
    return pl.when(is_placeholder).then(None).otherwise(pl.col(name)).alias(name)
