"""A FHIR R4 Patient resource: the elements that are read, and the cells that they give (hl7.org/fhir/R4/patient.html).

A resource is one row, with its present name and address. Its other names and addresses give the row further *forms*.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, product
from typing import Annotated, NamedTuple

from pydantic import ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

_MOST_FORMS = 16  # twice the variants that are sent of a person

# The uses that are read, the best first. An anonymous name is invented, a work address is many people's, and an old
# identifier may never have been this person's.
_NAME_USES = ("official", "usual", None, "nickname", "maiden", "old", "temp")
_ADDRESS_USES = ("home", None, "temp", "billing", "old")
_TELECOM_USES = ("home", "mobile", None, "temp", "work")
_IDENTIFIER_USES = ("official", "usual", None, "secondary", "temp")
_NEVER_READ = ("anonymous", "work", "old")

# The numbers that a country gives a person, each under its usual header, with its systems. All others may be local.
NATIONAL_NUMBERS = {
    "ssn": ("http://hl7.org/fhir/sid/us-ssn", "urn:oid:2.16.840.1.113883.4.1"),
    "nhs_number": ("https://fhir.nhs.uk/Id/nhs-number", "urn:oid:2.16.840.1.113883.2.1.4.1"),
    "ihi": ("http://ns.electronichealth.net.au/id/hi/ihi/1.0",),
    "nhi": ("https://standards.digital.health.nz/ns/nhi-id",),
    "bsn": ("http://fhir.nl/fhir/NamingSystem/bsn", "urn:oid:2.16.840.1.113883.2.4.6.3"),
    "kvnr": ("http://fhir.de/sid/gkv/kvid-10", "http://fhir.de/NamingSystem/gkv/kvid-10"),
    "ahv": ("urn:oid:2.16.756.5.32",),
    "cpr": ("urn:oid:1.2.208.176.1.2",),
    "fodselsnummer": ("urn:oid:2.16.578.1.12.4.1.4.1",),
    "personnummer": ("http://electronichealth.se/identifier/personnummer", "urn:oid:1.2.752.129.2.1.3.1"),
}

_REFERENCE = re.compile(r"(?:(?:.*/)?Patient/|urn:uuid:)?([^/#?:]+)(?:/_history/[^/]+)?")
_HOUSE_NUMBER = re.compile(r"^(\d[\w/-]*),? +| +(\d[\w/-]*)$")  # 12 High Street, or Hauptstraße 12


class _Period(TypedDict, total=False):
    end: str | None


class _Part(TypedDict, total=False):
    """A HumanName, an Address, an Identifier or a ContactPoint. A text that has only an extension is null in a list."""

    use: str | None
    period: _Period | None
    text: str | None
    family: str | None
    given: list[str | None] | None
    line: list[str | None] | None
    city: str | None
    state: str | None
    postalCode: str | None
    country: str | None
    system: str | None
    value: str | None


class _Reference(TypedDict, total=False):
    reference: str | None


class _Link(TypedDict, total=False):
    type: str | None
    other: _Reference | None


class Resource(TypedDict):
    """Any resource. A type such as `patient` is an error, so that its person is not passed over as something else."""

    resourceType: Annotated[str, Field(pattern="^[A-Z][a-z][A-Za-z]+$")]


@with_config(ConfigDict(coerce_numbers_to_str=True))
class Patient(Resource, total=False):
    """The specification forbids nulls, and numbers in place of texts, but exports from warehouses have both."""

    id: str | None
    identifier: list[_Part] | None
    name: list[_Part] | None
    telecom: list[_Part] | None
    gender: str | None
    birthDate: str | None
    deceasedDateTime: str | None
    address: list[_Part] | None
    link: list[_Link] | None


RESOURCE, PATIENT = TypeAdapter(Resource), TypeAdapter(Patient)


class Form(NamedTuple):
    """A patient under one name, at one address."""

    patient: Patient
    given: list[str]
    family: str | None
    lines: list[str]
    address: _Part


Cell = Callable[[Form], str | None]

CELLS: dict[str, Cell] = {
    "given_name": lambda form: " ".join(form.given),
    "surname": lambda form: form.family,
    "birth_date": lambda form: form.patient.get("birthDate"),
    "sex": lambda form: None if (gender := form.patient.get("gender")) == "unknown" else gender,
    "address": lambda form: " ".join(form.lines),
    "city": lambda form: form.address.get("city"),
    "postcode": lambda form: form.address.get("postalCode"),
    "state": lambda form: form.address.get("state"),
    "country": lambda form: form.address.get("country"),
    "phone": lambda form: _value(form.patient.get("telecom"), ["phone", "sms"], _TELECOM_USES),
    "email": lambda form: _value(form.patient.get("telecom"), ["email"], _TELECOM_USES),
    "death_date": lambda form: (form.patient.get("deceasedDateTime") or "")[:10],
}
# Pieces of those, for a schema that divides them otherwise.
PIECES: dict[str, Cell] = {
    "first_given_name": lambda form: " ".join(form.given[:1]),
    "middle_name": lambda form: " ".join(form.given[1:]),
    "middle_initial": lambda form: "".join(form.given[1:])[:1],
    "birth_year": lambda form: (form.patient.get("birthDate") or "")[:4],
    "birth_month": lambda form: (form.patient.get("birthDate") or "")[5:7],
    "birth_day": lambda form: (form.patient.get("birthDate") or "")[8:10],
    "address_line_1": lambda form: " ".join(form.lines[:1]),
    "address_line_2": lambda form: " ".join(form.lines[1:]),
    "house_number": lambda form: "".join(*_HOUSE_NUMBER.findall(" ".join(form.lines[:1]))[:1] or [""]),
    "street_name": lambda form: _HOUSE_NUMBER.sub("", " ".join(form.lines[:1]), count=1),
}


def identifier_in(systems: Sequence[str]) -> Cell:
    """The cell of a patient's present identifier in any of these systems."""
    return lambda form: _value(form.patient.get("identifier"), systems, _IDENTIFIER_USES)


def forms_of(patient: Patient) -> Iterator[Form]:
    """The present name at the present address, and then the other names and addresses in all combinations."""
    ranked = [name for name in _ranked(patient.get("name"), _NAME_USES) if any(_name(name))]
    lasting = [name for name in ranked if name.get("use") != "temp"]  # a newborn's, or an unknown casualty's
    names = list(map(_name, lasting or ranked)) or [([], None)]
    # A maiden name often has only the surname, and a nickname only the given name.
    given = next((given for given, _ in names if given), [])
    family = next((family for _, family in names if family), None)
    addresses = _ranked(patient.get("address"), _ADDRESS_USES) or [_Part()]
    places = product(range(len(names[:_MOST_FORMS])), range(len(addresses[:_MOST_FORMS])))
    for name_at, address_at in islice(sorted(places, key=sum), _MOST_FORMS):
        (own_given, own_family), address = names[name_at], addresses[address_at]
        lines = _filled(address.get("line")) or ([] if address.get("city") else _filled([address.get("text")]))
        yield Form(patient, own_given or given, own_family or family, lines, address)


def replacements(patient: Patient) -> Iterator[tuple[str | None, str | None]]:
    """The IDs of a replaced resource and of its successor, for each link that says so. None is one that is not named.

    The links `refer` and `seealso` leave both resources in use, and may point to a RelatedPerson.
    """
    for link in patient.get("link") or ():
        if (kind := link.get("type")) in ("replaced-by", "replaces"):
            found = _REFERENCE.fullmatch((link.get("other") or _Reference()).get("reference") or "")
            own, other = patient.get("id"), found[1] if found else None
            yield (own, other) if kind == "replaced-by" else (other, own)


def _name(name: _Part) -> tuple[list[str], str | None]:
    """The given names and the surname. A name that is only a text is `Smith, Ann` or `Ann Smith`."""
    given, family = _filled(name.get("given")), name.get("family")
    if given or family:
        return given, family
    text = (name.get("text") or "").strip()
    family, _, rest = text.partition(",") if "," in text else text.rpartition(" ")[::-1]
    return rest.split(), family


def _filled(texts: Iterable[str | None] | None) -> list[str]:
    return [text for text in texts or () if text]


def _ranked(parts: list[_Part] | None, uses: Sequence[str | None]) -> list[_Part]:
    """Those in use, by the order of `uses`, and then those that have ended, the latest first."""

    def merit(part: _Part) -> tuple[bool, str, int]:
        use, end = part.get("use"), (part.get("period") or _Period()).get("end") or ""
        is_former = use in ("old", "maiden")
        return not (end or is_former), end, -uses.index(use if use in uses else None)

    read = [part for part in parts or () if part.get("use") in uses or part.get("use") not in _NEVER_READ]
    return sorted(read, key=merit, reverse=True) if len(read) > 1 else read


def _value(parts: list[_Part] | None, systems: Sequence[str], uses: Sequence[str | None]) -> str | None:
    fitting = _ranked([part for part in parts or () if part.get("system") in systems and part.get("value")], uses)
    return fitting[0].get("value") if fitting else None
