"""Text levelled to lower-case ASCII, the same for every party and in every release."""

import lzma
import re
import unicodedata
from functools import cache
from importlib.resources import files

_NOT_ALPHANUMERIC = re.compile(r"[^a-z0-9]+")


def to_ascii(value: str) -> str:
    """Lower-case ASCII: `Strauß` is `strauss`, and `王伟` is `wangwei`. Filters depend on it, so it never changes.

    Case is folded first, because some scripts transliterate their capitals differently.
    """
    if value.isascii():
        return value.lower()
    value = unicodedata.normalize("NFKC", value.replace("´", "'"))  # NFKC would make this accent a space
    return unicodedata.normalize("NFKC", value.casefold()).translate(_transliterations()).lower()


def header_key(header: str) -> str:
    """Headers and field names match if their keys are equal: whatever their case, accents, spaces or punctuation."""
    return _NOT_ALPHANUMERIC.sub("", to_ascii(header))


@cache
def _transliterations() -> list[str]:
    """The ASCII for each code point.

    This is our own copy of AnyAscii 0.3.3's table, because that library revises spellings from release to release.
    The file has the entries from U+0080 on, separated by tabs.
    """
    table = lzma.decompress(files(__package__).joinpath("transliteration.xz").read_bytes())
    return [*map(chr, range(0x80)), *table.decode().split("\t")]
