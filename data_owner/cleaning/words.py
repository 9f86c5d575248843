"""Names, text, codes and categories as lower-case ASCII letters and digits, and numbers as plain decimals."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Literal

from data_owner.columns.headers import Attribute
from data_owner.columns.vocabulary import GENERATIONS, LEADING_TITLES, TITLES, WORD, without_zero_fraction, words
from protocol.text import to_ascii

DecimalMark = Literal[".", ","]

_SCIENTIFIC = re.compile(r"([0-9](?:[.,][0-9]+)?)e\+([0-9]{1,2})")
_ROUNDED_FROM_EXPONENT = 11  # Excel saves a number of twelve digits or more as it shows it: 1.23457E+11

_MAX_NUMBER_LENGTH = 40
_DECORATION = re.compile(r"[\s$£€¥%]")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")  # as accountants write it: (5) or 5-


def run_together(value: str) -> str:
    """The letters and digits alone: Anne-Marie, Anne Marie and ANNEMARIE are all `annemarie`."""
    return "".join(WORD.findall(to_ascii(value)))


def clean_name(value: str, attribute: Attribute) -> str:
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
    return run_together(value)


def clean_category(value: str, synonyms: Mapping[str, str]) -> str:
    """A code without leading zeros, or the one spelling that `synonyms` has for a word: `06` and `June` are `6`."""
    code = clean_code(value)
    if code.isdigit():
        return code.lstrip("0") or "0"
    return synonyms.get(code, code)


def _grammar(decimal: str, group: str) -> re.Pattern[str]:
    """A number with these marks. Groups have three digits, or two as in India: 1,234,567.5 and 12,34,567.5."""
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:[{group}'][0-9]{{2,3}})*[{group}'][0-9]{{3}}"
    return re.compile(rf"[+-]?(?=[{decimal}]?[0-9])(?:{whole})(?:[{decimal}][0-9]*)?(?:e[+-]?0?[0-9]{{1,2}})?")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}


def read_number(value: str, mark: DecimalMark) -> str:
    """A plain decimal such as -1234.5. Empty if the value is no number with this decimal mark."""
    value = to_ascii(_DECORATION.sub("", value))
    if negative := _NEGATIVE.fullmatch(value):
        value = "-" + (negative[1] or negative[2])
    if len(value) > _MAX_NUMBER_LENGTH or not _GRAMMARS[mark].fullmatch(value):
        return ""
    number = Decimal(re.sub(rf"[^0-9e+\-{mark}]", "", value).replace(",", "."))
    return f"{number.normalize():f}" if number else "0"


def clean_number(value: str, mark: DecimalMark) -> str:
    """The column's decimal mark decides only for a value such as 1,234, which can be read with both."""
    return read_number(value, mark) or read_number(value, "," if mark == "." else ".")
