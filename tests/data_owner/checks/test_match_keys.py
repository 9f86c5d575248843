"""What `schema`, `check` and `dedupe` make of match keys."""

import polars as pl
import pytest

import data_owner
from data_owner import InputError
from tests.data_owner.checks.crowds import crowd, every

PEOPLE = crowd(120)
FIELDS = {"given_name": {"kind": "name", "required": True}, "surname": "name", "birth_date": "date", "postcode": "code"}
SCHEMA = {"encoding": {"profile": "match-keys"}, "fields": FIELDS}


def codes(lines):
    return [line.code for line in lines]


def test_a_draft_offers_filters_in_a_line_that_works_once_uncommented():
    draft = data_owner.draft_schema(PEOPLE)
    assert "Filter" in data_owner.check(PEOPLE, schema=draft.replace("# encoding.profile", "encoding.profile")).text
    text = data_owner.check(PEOPLE, schema=draft, strict=True).text
    assert "952.3 kB of match keys, for 120 people" in text
    assert "Filter" not in text


def test_rows_without_a_required_field_are_set_aside_and_a_file_without_it_is_refused(tmp_path):
    rows = PEOPLE.with_columns(pl.when(~every(10)).then("given_name"))
    found = data_owner.check(rows, schema=SCHEMA, report=tmp_path / "check.html", shareable=False)
    assert (found.set_aside, found.people, codes(found.warnings)) == (12, 108, ["lacks-required"])
    page = (tmp_path / "check.html").read_text()
    assert all("a required field is missing" in text for text in (found.text, page))
    assert "Tags for each person" in page
    assert data_owner.dedupe(rows, schema=SCHEMA).people == 120

    with pytest.raises(InputError, match="requires given_name") as refusal:
        data_owner.check(rows.drop("given_name"), schema=SCHEMA, without=["given_name"])
    assert refusal.value.code == "without-required"


def test_people_whose_values_others_have_too_are_counted_and_warned_of():
    schema = SCHEMA | {"fields": {"surname": "name", "sex": "category"}}
    rows = PEOPLE.with_columns(surname=pl.when(every(4)).then(pl.lit("Smith")).otherwise("surname"))
    warnings = {warning.code: warning for warning in data_owner.check(rows, schema=schema).warnings}
    assert 28 <= warnings["few-tags"].facts["count"] <= 30


@pytest.mark.parametrize("line", ['profile = "match-keys"', 'encoding.profile = "match-keys"'])
def test_a_profile_at_the_end_of_the_fields_is_shown_its_place(line):
    with pytest.raises(InputError, match=r"put the line \[encoding\]"):
        data_owner.check(PEOPLE, schema=f'[fields]\nsurname = "name"\n{line}\n')
