"""Splitting one column of full names between the fields for a given name, a middle name and a surname."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import polars as pl

from data_owner.columns.headers import Attribute, attributes_of
from data_owner.columns.vocabulary import GENERATIONS, LEADING_TITLES, MISSING, PARTICLES, TITLES
from data_owner.messages.errors import Note
from protocol.schema import Schema
from protocol.text import header_key, to_ascii

PARTS = (Attribute.GIVEN_NAME, Attribute.MIDDLE_NAME, Attribute.SURNAME)

_PARTICLES = frozenset(PARTICLES.split())
_NEVER_GIVEN_NAMES = frozenset({"de", "den", "der", "ten", "ter", "von"})  # unlike the particles Ben, Di and Van
# Cleaning's lists cannot grow, since they decide bits. So it keeps Mstr, and Sr for Señor or Sister.
_TITLES = frozenset({*TITLES, *LEADING_TITLES, "mstr", "sr"})
_ALSO_SURNAMES = frozenset({"doctor", "dott", "master", "mister", "senor", "signor"})
_ALSO_GIVEN_NAMES = frozenset({"dame", "master", "senora", "signora"})
_SUFFIXES = frozenset({*GENERATIONS, "2nd", "3rd", "md", "phd", "esq"}) - {"junior", "senior"}  # which are names
_SURE_SUFFIXES = frozenset({"jr", "sr", "jnr", "snr"})  # even as the second of two words, where Ii or Md is a name
_WORD = re.compile(r"[^\s,，]+")
_COMMA = re.compile("[,，]")
_GLUED_TITLE = re.compile(r"\b(Mrs?|Ms|Dr|Prof)\.(?=\w)", re.IGNORECASE)
_SMALL_LETTERS_AMONG_CAPITALS = re.compile(r"^(Ma?c|[dl]['’])|ß")
_INITIALS = re.compile(r"\w\.?|(\w\.-?)+\w?|(?!NG)[A-Z][B-DF-HJ-NP-TV-XZ]")  # J, J.P. and JP, but not LI or NG


class Layout(StrEnum):
    """How a full name showed which part is the surname, as the owner reads it."""

    COMMA = "before a comma"
    CARETS = "before a caret"
    CAPITALS = "the part in capitals"
    INITIALS = "before the initials"
    LAST = "the last word"
    ALONE = "the only word"


class FullName(NamedTuple):
    """The words of the given names, middle ones included, and those of the surname."""

    given: list[str]
    surname: list[str]
    layout: Layout


def split_name(name: str) -> FullName:
    """Titles and suffixes are dropped: `Dr Jan P. van der Berg Jr` has the given names Jan and P."""
    if "^" in name:  # HL7 and DICOM: surname, given, middle, suffix, title. A tilde starts the next name.
        surname, *others = name.partition("~")[0].split("^")
        return FullName(" ".join(others[:2]).split(), surname.partition("&")[0].split(), Layout.CARETS)
    first, *rest = map(_WORD.findall, _COMMA.split(_GLUED_TITLE.sub(r"\1 ", name)))
    words = _without_title_and_suffix(first)
    given = [word for part in rest for word in _given_names(part, is_first_part=part is rest[0])]
    if not given and (not rest or (any(rest) and len(words) > 1)):  # as in `John Smith, Jr`
        return _split_words(words)
    end = len(given)
    while end > 1 and _key(given[end - 1]) in _PARTICLES:  # Berg, Jan van der
        end -= 1
    if given[end:] and (_key(given[-1]) in _NEVER_GIVEN_NAMES or (given[-1].islower() and not name.islower())):
        given, words = given[:end], given[end:] + words
    return FullName(given, words, Layout.COMMA)


def _key(word: str) -> str:
    return word.lower().replace(".", "").replace("ñ", "n").strip("()")


def _given_names(words: list[str], *, is_first_part: bool) -> list[str]:
    """The words after a comma, without titles and suffixes. In `Diop, Dame` the title is the given name."""
    given = [word for word in words if _key(word) not in _TITLES and (_key(word) not in _SUFFIXES or word == "Md")]
    return given + [word for word in words[-1:] if is_first_part and _key(word) in _ALSO_GIVEN_NAMES]


def _starts_with_a_title(words: list[str]) -> bool:
    """Master is one in `Master Tom Lee`, but is the surname in `MASTER Tom`, `Master T.` and `Master Jr`."""
    first, *others = words
    if _key(first) not in _ALSO_SURNAMES:
        return _key(first) in _TITLES
    alone_in_capitals = first.isupper() and len(others) == 1 and others[0].istitle()
    return not alone_in_capitals and not all(_INITIALS.fullmatch(word) or _key(word) in _SUFFIXES for word in others)


def _without_title_and_suffix(words: list[str]) -> list[str]:
    while len(words) > 1 and _starts_with_a_title(words):
        words = words[1:]
    while len(words) > 1 and _key(words[-1]) in (_SUFFIXES if len(words) > 2 else _SURE_SUFFIXES):
        words = words[:-1]
    return words


def _split_words(words: list[str]) -> FullName:
    if len(words) < 2:
        return FullName([], words, Layout.ALONE)
    names = [at for at, word in enumerate(words) if not _INITIALS.fullmatch(word)]
    capitals = [at for at in names if _SMALL_LETTERS_AMONG_CAPITALS.sub("", words[at]).isupper()]
    if capitals and any(words[at].istitle() for at in names if at not in capitals):
        start, end = _with_particles(words, capitals[0], 0 if capitals[-1] < names[-1] else 1), capitals[-1] + 1
        return FullName(words[:start] + words[end:], words[start:end], Layout.CAPITALS)
    if names and names[0] == 0 and (end := names[-1] + 1) < len(words) and not "".join(words).isupper():
        return FullName(words[end:], words[:end], Layout.INITIALS)
    # The first word is a given name, as in Van Morrison, unless it alone is in small letters: van der Berg.
    start = _with_particles(words, len(words) - 1, 0 if words[0].islower() and not words[-1].islower() else 1)
    return FullName(words[:start], words[start:], Layout.LAST)


def _with_particles(words: list[str], start: int, earliest: int) -> int:
    while start > earliest and words[start - 1].lower().replace("st.", "st") in _PARTICLES:
        start -= 1
    return start


def name_parts(fields: Sequence[str], schema: Schema) -> dict[str, Attribute]:
    """Which part of a full name each of these fields takes. Empty unless they are names, each with a part of its own.

    Fields whose names say nothing take the given name and the surname, as far as no other field does.
    """
    attributes = attributes_of(schema)
    parts = {field: attributes[field] for field in fields if not re.search("full|whole", header_key(field))}
    unclaimed = [part for part in (Attribute.GIVEN_NAME, Attribute.SURNAME) if part not in parts.values()]
    parts |= dict(zip([field for field in parts if parts[field] is Attribute.FULL_NAME], unclaimed, strict=False))
    is_split = len(fields) > 1 and len(set(parts.values()).intersection(PARTS)) == len(parts)
    return parts if is_split and all(attributes[field] in (*PARTS, Attribute.FULL_NAME) for field in fields) else {}


class NameSplit:
    """Splits the batches of one column, and counts how."""

    def __init__(self, parts: dict[str, Attribute], schema: Schema) -> None:
        self.fields = list(parts)
        self._parts = parts
        self._layouts = Counter[Layout]()
        markers = [*schema.missing, *(marker for field in parts for marker in schema.fields[field].missing)]
        self._missing = {*MISSING, *map(to_ascii, markers)}
        self._has_middle = Attribute.MIDDLE_NAME in parts.values()
        # A column for the given and the middle name alone holds forenames.
        self._has_surname = set(parts.values()) != {Attribute.GIVEN_NAME, Attribute.MIDDLE_NAME}

    def __call__(self, names: pl.Series) -> dict[str, pl.Series]:
        """The cells of each field."""
        counts = names.drop_nulls().alias("name").value_counts()
        rows = [self._split(name, count) for name, count in counts.iter_rows()]
        return {
            field: names.replace_strict(
                counts["name"], pl.Series([row[at] or None for row in rows], dtype=pl.String), default=None
            ).cast(pl.String)
            for field, at in zip(self._parts, map(PARTS.index, self._parts.values()), strict=True)
        }

    def _split(self, name: str, count: int) -> tuple[str, str, str]:
        if to_ascii(name) in self._missing:  # or Not Stated would be somebody
            return "", "", ""
        if self._has_surname:
            given, surname, layout = split_name(name)
            self._layouts[layout] += count
        else:
            given, surname = _WORD.findall(name), []
        first = 1 if self._has_middle else len(given)
        return " ".join(given[:first]), " ".join(given[first:]), " ".join(surname)

    def note(self, headers: Sequence[str]) -> Note:
        """How the column was split."""
        ways = ", ".join(f"{layout} ({count:,})" for layout, count in self._layouts.most_common())
        how = f"The surname is {ways}." if ways else "The given name is the first word."
        return Note(
            f"The column {' + '.join(map(repr, headers))} is split into {' and '.join(self.fields)}. {how}",
            code="name-split",
        )
