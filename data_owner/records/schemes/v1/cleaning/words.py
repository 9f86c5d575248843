"""Names, free text, codes and categories, each levelled to lower-case ASCII letters and digits."""

import re
from decimal import Decimal

from data_owner.records.schemes.v1.cleaning.vocabulary import CATEGORY_SYNONYMS
from protocol.text import to_ascii

_WORD = re.compile(r"[a-z0-9]+")
_APOSTROPHES = re.compile(r"['`]")
_ZERO_FRACTION = re.compile(r"(?![0-9]{1,3}[.,]000$)([0-9]+)[.,]0+")  # but 4,000 is four thousand
_SCIENTIFIC = re.compile(r"([0-9](?:[.,][0-9]+)?)e\+([0-9]{1,2})")
_ROUNDED_FROM_EXPONENT = 11  # Excel saves a number of twelve digits or more as it shows it: 1.23457E+11


def words(value: str) -> list[str]:
    """The runs of letters and digits. An apostrophe parts no word: King's is `kings`."""
    return _WORD.findall(_APOSTROPHES.sub("", to_ascii(value)))


def without_zero_fraction(value: str) -> str:
    """Undo what a pass through a floating-point column does to a whole number."""
    return whole[1] if (whole := _ZERO_FRACTION.fullmatch(value)) else value


def clean_name(value: str) -> str:
    """Word breaks go too, since Anne-Marie, Anne Marie and ANNEMARIE are one name."""
    return "".join(_WORD.findall(to_ascii(value)))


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
