"""Names, free text, codes and categories, each levelled to lower-case ASCII letters and digits."""

import re
from decimal import Decimal
from typing import Literal

from data_owner.columns.headers import Attribute
from data_owner.columns.vocabulary import (
    CATEGORY_SYNONYMS,
    GENERATIONS,
    LEADING_TITLES,
    TITLES,
    WORD,
    without_zero_fraction,
    words,
)
from protocol.text import to_ascii

_SCIENTIFIC = re.compile(r"([0-9](?:[.,][0-9]+)?)e\+([0-9]{1,2})")
_ROUNDED_FROM_EXPONENT = 11  # Excel saves a number of twelve digits or more as it shows it: 1.23457E+11


def clean_name(value: str) -> str:
    """Word breaks go too, since Anne-Marie, Anne Marie and ANNEMARIE are one name."""
    return "".join(WORD.findall(to_ascii(value)))


def clean_text(value: str) -> str:
    """The words, with one space between them."""
    return " ".join(words(value))


def clean_code(value: str) -> str:
    """Empty for a code whose last digits a spreadsheet has rounded away: many people would share what is left."""
    value = without_zero_fraction(to_ascii(value))
    if scientific := _SCIENTIFIC.fullmatch(value):
        mantissa, exponent = scientific[1].replace(",", "."), int(scientific[2])
        if exponent >= _ROUNDED_FROM_EXPONENT and len(mantissa) - 2 < exponent:
            return ""
        value = without_zero_fraction(f"{Decimal(mantissa).scaleb(exponent):f}")
    return clean_name(value)


def clean_category(value: str) -> str:
    """A code without leading zeros, with one spelling for each month, each sex, yes and no."""
    code = clean_code(value)
    if code.isdigit():
        return code.lstrip("0") or "0"
    return CATEGORY_SYNONYMS.get(code, code)


# A name as its words, without titles, and with the given names first.


def clean_personal_name(value: str, attribute: Attribute) -> str:
    """`Dr Anne-Marie` is `anne marie`, and as a full name `O'BRIEN, Mrs Zoë` is `zoe obrien`. Empty for a title."""
    if attribute is not Attribute.FULL_NAME:
        return " ".join(_without_titles(words(value)))
    first, *others = map(words, to_ascii(value).split(","))
    others = [part for part in others if part and part != ["md"]]  # the degree; before a name, Md is Muhammad
    generation = others.pop() if others and " ".join(others[-1]) in GENERATIONS else []
    given = _without_titles([word for part in others for word in part])
    return " ".join([*given, *_without_titles(first), *generation])


def _without_titles(name: list[str]) -> list[str]:
    name = [word for word in name if word not in TITLES]
    while len(name) > 1 and name[0] in LEADING_TITLES:
        name = name[1:]
    return name


# Numbers, with either decimal mark and any grouping, as canonical decimals such as -1234.5.

DecimalMark = Literal[".", ","]

_MAX_LENGTH = 40
_DECORATION = re.compile(r"[\s$£€¥%]")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")


def _grammar(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{group}'][0-9]{{2,3}})*[{group}'][0-9]{{3}}"
    return re.compile(rf"[+-]?(?=[{decimal}]?[0-9])(?:{whole})(?:[{decimal}][0-9]*)?(?:e[+-]?0?[0-9]{{1,2}})?")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def read_number(value: str, mark: DecimalMark) -> str:
    """Empty if the value is no number with this decimal mark."""
    value = to_ascii(_DECORATION.sub("", value))
    if negative := _NEGATIVE.fullmatch(value):
        value = "-" + (negative[1] or negative[2])
    if len(value) > _MAX_LENGTH or not _GRAMMARS[mark].fullmatch(value):
        return ""
    number = Decimal(re.sub(rf"[^0-9e+\-{mark}]", "", value).replace(",", "."))
    return f"{number.normalize():f}" if number else "0"


def clean_number(value: str, mark: DecimalMark) -> str:
    """The column's decimal mark decides only for a value such as 1,234, which can be read with both."""
    return read_number(value, mark) or read_number(value, "," if mark == "." else ".")
