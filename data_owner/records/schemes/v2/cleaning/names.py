"""A name as its words, without titles, and with the given names first."""

from data_owner.records.schemes.v1.cleaning.words import words
from data_owner.records.schemes.v2.attributes import Attribute
from data_owner.records.schemes.v2.cleaning.vocabulary import GENERATIONS, LEADING_TITLES, TITLES
from protocol.text import to_ascii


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
