"""One vocabulary serves drafts, suggestions and attributes."""

import pytest

from data_owner.columns.headers import VOCABULARY, Attribute, attributes_of, is_familiar, means, topic_of
from data_owner.columns.missing import familiar_columns
from protocol.schema import Schema

PERSON = Schema(fields={"given_name": "name", "surname": "name", "birth_date": "date", "address": "text"})


def test_no_key_is_hidden_by_an_earlier_term():
    for term in VOCABULARY:
        for key in f"{term.anywhere} {term.alone}".split():
            assert topic_of(key) is term.topic, key


def test_whatever_a_draft_knows_for_an_attribute_is_offered_for_it():
    headers = ["Ulica", "Data urodzenia", "Nazwisko", "Imię"]
    assert all(topic_of(header).kind for header in headers)
    assert familiar_columns(PERSON, list(PERSON.fields), headers) == {
        "given_name": ["Imię"],
        "surname": ["Nazwisko"],
        "birth_date": ["Data urodzenia"],
        "address": ["Ulica"],
    }


@pytest.mark.parametrize("whose", ["mother", "mothers", "father", "gp", "doctor", "nextofkin", "spouse"])
def test_nobody_elses_column_is_offered(whose):
    keys = [key for term in VOCABULARY for key in term.keys if is_familiar(key)]
    assert means("patientlastname", Attribute.SURNAME)
    assert not [key for key in keys if is_familiar(whose + key) or is_familiar(key + whose)]


@pytest.mark.parametrize("header", ["maiden name", "CAP", "initials", "email", "house no", "birthplace", "town"])
def test_a_header_with_another_sense_is_not_offered(header):
    schema = Schema(fields={**PERSON.fields, "middle_name": "name", "postcode": "code"})
    assert topic_of(header).kind
    assert not familiar_columns(schema, list(schema.fields), [header])


@pytest.mark.parametrize(
    ("field", "kind", "attribute"),
    [
        ("middle_or_first", "name", Attribute.MIDDLE_NAME),
        ("first_and_last", "name", Attribute.GIVEN_NAME),
        ("initial_sex", "category", Attribute.MIDDLE_NAME),
        ("sex_this_year", "category", Attribute.SEX),
        ("year_month", "code", Attribute.BIRTH_YEAR),
        ("birth_postcode", "text", Attribute.POSTCODE),
        ("house_phone", "code", Attribute.PHONE),
        ("street_name", "text", Attribute.OTHER),
    ],
)
def test_a_field_that_fits_two_attributes_keeps_the_released_one(field, kind, attribute):
    assert attributes_of(Schema(fields={field: kind, "born": "date"}))[field] is attribute
