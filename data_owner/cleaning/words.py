"""Names, free text, codes and categories, each levelled to lower-case ASCII letters and digits."""

import re
import unicodedata
from decimal import Decimal

from anyascii import anyascii

from data_owner.cleaning.vocabulary import CATEGORY_SYNONYMS

_WORD = re.compile(r"[a-z0-9]+")
_APOSTROPHES = re.compile(r"['`]")
_ZERO_FRACTION = re.compile(r"(?![0-9]{1,3}[.,]000$)([0-9]+)[.,]0+")  # but 4,000 is four thousand
_SCIENTIFIC = re.compile(r"([0-9](?:[.,][0-9]+)?)e\+([0-9]{1,2})")
_ROUNDED_FROM_EXPONENT = 11  # Excel saves a number of twelve digits or more as it shows it: 1.23457E+11


def fold(value: str) -> str:
    """Lower-case ASCII. Case is folded first, because some scripts transliterate their capitals differently."""
    if value.isascii():
        return value.lower()
    value = unicodedata.normalize("NFKC", value.replace("´", "'"))  # NFKC would make this accent a space
    return anyascii(unicodedata.normalize("NFKC", value.casefold())).lower()


def words(value: str) -> list[str]:
    return _WORD.findall(_APOSTROPHES.sub("", fold(value)))


def without_zero_fraction(value: str) -> str:
    """Undo what a pass through a floating-point column does to a whole number."""
    return whole[1] if (whole := _ZERO_FRACTION.fullmatch(value)) else value


def clean_name(value: str) -> str:
    """Word breaks go too, since Anne-Marie, Anne Marie and ANNEMARIE are one name."""
    return "".join(_WORD.findall(fold(value)))


def clean_text(value: str) -> str:
    return " ".join(words(value))


def clean_code(value: str) -> str:
    """Empty for a code whose last digits a spreadsheet has rounded away: many people would share what is left."""
    value = without_zero_fraction(fold(value))
    if scientific := _SCIENTIFIC.fullmatch(value):
        mantissa, exponent = scientific[1].replace(",", "."), int(scientific[2])
        if exponent >= _ROUNDED_FROM_EXPONENT and len(mantissa) - 2 < exponent:
            return ""
        value = without_zero_fraction(f"{Decimal(mantissa).scaleb(exponent):f}")
    return clean_name(value)


def clean_category(value: str) -> str:
    code = clean_code(value)
    if code.isdigit():
        return code.lstrip("0") or "0"
    return CATEGORY_SYNONYMS.get(code, code)
