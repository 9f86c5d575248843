"""Which columns of a table of FHIR patients a schema's fields are read from. Its headers are our own."""

import re
from collections.abc import Sequence

from data_owner.columns.headers import JUST_NAME, TOWN, Attribute, attributes_of, means
from data_owner.reading.fhir import PERSON
from data_owner.reading.patients import NATIONAL_NUMBERS
from protocol.schema import Kind, Schema
from protocol.text import header_key

_COLUMNS = {
    Attribute.GIVEN_NAME: ["given_name"],
    Attribute.MIDDLE_NAME: ["middle_name"],
    Attribute.SURNAME: ["surname"],
    Attribute.FULL_NAME: ["given_name", "surname"],
    Attribute.BIRTH_DATE: ["birth_date"],
    Attribute.BIRTH_YEAR: ["birth_year"],
    Attribute.BIRTH_MONTH: ["birth_month"],
    Attribute.BIRTH_DAY: ["birth_day"],
    Attribute.SEX: ["sex"],
    Attribute.ADDRESS: ["address"],
    Attribute.POSTCODE: ["postcode"],
    Attribute.PHONE: ["phone"],
}
# Patterns for the whole key of a field that has no attribute of its own.
_NUMBER = "(no|nr|num|number|nummer|id|identifier)?"
_BY_KEY = {
    "address_line_2": "(street)?(addr|address|street)(line)?2",
    "house_number": "(house|street|haus|huis)(no|nr|num|number|nummer)",
    "email": "e?mail(address)?",
    "ssn": f"(us)?(ssn|socsec|socialsecurity){_NUMBER}",
    "kvnr": "kvnr|(kranken)?versichertennummer",
    "nhs_number": f"nhs{_NUMBER}",
}
# A field with one of these vague names takes the national number that the file has, if that is just one of these.
_VAGUE = {
    "national(id|no|number|identifier|idnumber)": (*NATIONAL_NUMBERS,),
    "health(id|no|number)": ("nhs_number", "ihi", "nhi", "kvnr"),
}
# Where a schema has a field for the first column, the second loses that piece, and becomes the third.
_WITHOUT_A_PIECE = (
    ("middle_name", "given_name", "first_given_name"),
    ("middle_initial", "given_name", "first_given_name"),
    ("house_number", "address", "street_name"),
    ("address_line_2", "address", "address_line_1"),
)


def patient_columns(schema: Schema, headers: Sequence[str]) -> dict[str, list[str]]:
    """The headers for each field whose name says what it is. In any other table, no field has any."""
    if PERSON not in headers:
        return {}
    national = [header for header in NATIONAL_NUMBERS if header in headers]
    patterns = {header: header + _NUMBER for header in national} | _BY_KEY
    if len(national) == 1:
        patterns[national[0]] += "".join(f"|{vague}" for vague, meant in _VAGUE.items() if national[0] in meant)
    found = {}
    for field, attribute in attributes_of(schema).items():
        key = header_key(field)
        if named := [header for header, pattern in patterns.items() if re.fullmatch(pattern, key)]:
            found[field] = named[:1]
        elif means(key, TOWN):
            found[field] = ["city"]
        elif attribute in _COLUMNS and (means(key, attribute) or key in JUST_NAME):
            is_initial = attribute is Attribute.MIDDLE_NAME and schema.fields[field].kind is Kind.CATEGORY
            found[field] = ["middle_initial"] if is_initial else _COLUMNS[attribute]
    for piece, whole, rest in _WITHOUT_A_PIECE:
        if [piece] in found.values():
            found = {field: [rest] if own == [whole] else own for field, own in found.items()}
    return {field: own for field, own in found.items() if own[0] in headers}
