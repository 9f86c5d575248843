"""What a field says about a person, as far as its kind and its name show. Cleaning and hashing both depend on it."""

import re
from enum import Enum, auto

from protocol.schema import Kind, Schema
from protocol.text import header_key


class Attribute(Enum):
    """A field whose name is not one of the familiar ones is `OTHER` or, for a name, a `FULL_NAME` of any words."""

    GIVEN_NAME = auto()
    MIDDLE_NAME = auto()
    SURNAME = auto()
    FULL_NAME = auto()
    BIRTH_DATE = auto()
    BIRTH_YEAR = auto()
    BIRTH_MONTH = auto()
    BIRTH_DAY = auto()
    SEX = auto()
    ADDRESS = auto()
    POSTCODE = auto()
    PHONE = auto()
    OTHER = auto()


# What the people of one household have in common.
HOUSEHOLD = frozenset({Attribute.SURNAME, Attribute.ADDRESS, Attribute.POSTCODE, Attribute.PHONE})
BIRTH = frozenset({Attribute.BIRTH_DATE, Attribute.BIRTH_YEAR, Attribute.BIRTH_MONTH, Attribute.BIRTH_DAY})

_OF_BIRTH = "birth|born|dob|geb|nais|nac|nasc"
_SHORT = (Kind.CODE, Kind.CATEGORY, Kind.NUMBER)
# The kinds that a rule is for, and a pattern that is searched for in the header key of the field's name. The first
# rule that fits wins: `prenom` is a given name before it is a `nom`.
_RULES = (
    (
        Attribute.MIDDLE_NAME,
        (Kind.NAME, Kind.CATEGORY),
        r"middle|initial|^mi$|^mname|second(given|fore)?name|otchestvo",
    ),
    (
        Attribute.GIVEN_NAME,
        (Kind.NAME,),
        r"given|first|forename|christian|^fname|vorname|prenom|^nombres?$|^nome$|voornaam|fornamn|fornavn|imie|^imya"
        r"|^ming$|^onoma",
    ),
    (
        Attribute.SURNAME,
        (Kind.NAME,),
        r"surname|last|famil|maiden|^[ls]name|nachname|geburtsname|^nom(de|$)|apell?ido|cognome|sobrenome|achternaam"
        r"|efterna|etternavn|nazwisko|^xing$|eponymo",
    ),
    (Attribute.SEX, _SHORT, r"sex|gender|geschlecht|sesso|geslacht|kjonn|^plec|xingbie|^(kon|pol|fylo)$"),
    (Attribute.BIRTH_YEAR, _SHORT, r"year|^yob$|yy$|jahr|annee|^ann?o|jaar"),
    (Attribute.BIRTH_MONTH, _SHORT, r"month|^mob$|dobmon|dobmm|monat|^mois|^mese?(de|di|$)|maand"),
    (Attribute.BIRTH_DAY, _SHORT, r"day|dobdd|geburtstag|^jour|^dia(de|$)|giorno"),
    (Attribute.POSTCODE, (Kind.CODE, Kind.TEXT), r"post|zip|plz|pocztowy|indeks|^(cp|cap|cep|pcode)$"),
    (Attribute.PHONE, (Kind.CODE,), r"phone|tele?f|^tel|mobile"),
    (Attribute.OTHER, (Kind.TEXT,), r"birth|geburt|naissance|nacimiento|nascita|geboorte|mail|name$|title"),
    (Attribute.ADDRESS, (Kind.TEXT,), r""),
    (Attribute.ADDRESS, (Kind.CODE,), r"house|street|haus|huis"),
    (Attribute.BIRTH_DATE, (Kind.DATE,), r""),
    (Attribute.FULL_NAME, (Kind.NAME,), r""),
)


def attributes_of(schema: Schema) -> dict[str, Attribute]:
    """Each field's attribute.

    Beside a given name alone, a field called `name` is the surname, as in German. A date is the birth date, unless it
    stands beside one that is called so.
    """
    found = {name: _attribute(header_key(name), spec.kind) for name, spec in schema.fields.items()}
    unnamed = [name for name, attribute in found.items() if attribute is Attribute.FULL_NAME]
    lacking = {Attribute.GIVEN_NAME, Attribute.SURNAME}.difference(found.values())
    if len(unnamed) == len(lacking) == 1 and header_key(unnamed[0]) in ("name", "naam", "navn", "namn"):
        found[unnamed[0]] = lacking.pop()
    dates = [name for name, attribute in found.items() if attribute is Attribute.BIRTH_DATE]
    if any(re.search(_OF_BIRTH, header_key(name)) for name in dates):
        found |= {name: Attribute.OTHER for name in dates if not re.search(_OF_BIRTH, header_key(name))}
    return found


def _attribute(key: str, kind: Kind) -> Attribute:
    fitting = (attribute for attribute, kinds, pattern in _RULES if kind in kinds and re.search(pattern, key))
    return next(fitting, Attribute.OTHER)
