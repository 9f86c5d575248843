"""The names of parties. Each also names the file of its invitation, on any system, and an actor in the audit trail."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import AfterValidator

from protocol.errors import InputError

_LONGEST = 60  # characters, of up to four bytes each in a file's name of 255
_SIGNS = ".&'-_()+!@·«»"
# Signs that a word processor puts for those of the keyboard.
_AS_ON_A_KEYBOARD = str.maketrans("‘’ʼ‐‑–—", "'''----")
_RESERVED = re.compile(r"server|operator|(con|prn|aux|nul|com[0-9]|lpt[0-9])(\..*)?")
DEVICE = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9]) *(\..*)?")  # as Windows reads a file's name
# Cyrillic and Greek letters whose capitals look Latin, and Latin ones that look like each other or like digits.
_TWINS = str.maketrans("авекмнорстухјѕіαβεζηικμνορτυχi10", "abekmhopctyxjslabezhlkmnoptyxllo")
# Accents, and the letters and marks that show as nothing.
_FAINT = re.compile("[\u0300-\u036f\u115f\u1160\u17b4\u17b5\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]")


def _fault(name: str) -> str | None:
    if not 0 < len(name) <= _LONGEST:
        return f"should have from 1 to {_LONGEST} characters"
    if "," in name:
        return "should have no comma, which would read as two owners"
    if not all(_is_of_a_word(sign) or sign in f" {_SIGNS}" for sign in name.translate(_AS_ON_A_KEYBOARD)):
        return f"should have only letters, digits, spaces and the signs {' '.join(_SIGNS)}, since it also names a file"
    if not re.match(r"\w", name) or name.endswith(" "):
        return "should begin with a letter or a digit, and not end in a space"
    if _RESERVED.fullmatch(name.casefold()):
        return "is reserved, by the linkage unit or by Windows"
    return None


def _usable(name: str) -> str:
    if fault := _fault(name):
        raise ValueError(fault)
    return name


PartyName = Annotated[str, AfterValidator(_usable)]


def refuse_unfit(new: Iterable[str], taken: Sequence[str] = ()) -> None:
    """For names that a user has just chosen. They are held to more than those of a stored project, which must open."""
    seen = {_look(name): name for name in taken}
    for name in new:
        fault, look = _fault(name), _look(name)
        if not fault and DEVICE.fullmatch(unicodedata.normalize("NFKC", name).casefold()):
            fault = "is reserved by Windows"
        elif not fault and look in (_look("server"), _look("operator"), ""):
            fault = "does not read as an owner's"
        if fault:
            raise InputError(f"The name {name!r} {fault}. Choose another.", code="bad-party-name")
        if (other := seen.get(look)) is not None:
            clash = "is taken" if other == name else f"could be mistaken for {other!r}"
            raise InputError(
                f"The name {name!r} {clash}. Give each owner a name that differs from the others, past and present, "
                "in more than capitals, accents and punctuation.",
                code="bad-party-name",
            )
        seen[look] = name


def spelt_as_in(names: Sequence[str], typed: str) -> str:
    """The one of the names that is meant, whatever the capitals, apostrophes and dashes. Otherwise what was typed."""
    meant = [name for name in names if _plain(name) == _plain(typed)]
    return meant[0] if len(meant) == 1 else typed


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKD", " ".join(name.split())).casefold().translate(_AS_ON_A_KEYBOARD)


def _look(name: str) -> str:
    """Equal for names that a reader, or a file system, could take for one."""
    return "".join(filter(_is_of_a_word, _FAINT.sub("", _plain(name)))).translate(_TWINS)


def _is_of_a_word(sign: str) -> bool:
    """Marks count, since they are the vowels of Indian scripts."""
    return sign.isalnum() or unicodedata.category(sign).startswith("M")
