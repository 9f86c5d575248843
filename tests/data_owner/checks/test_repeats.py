"""Noticing several rows a person, and naming the column that groups them."""

import polars as pl
import pytest

from data_owner import InputError, check, draft_schema
from tests.data_owner.checks.crowds import admissions, crowd, flags, run, saved

SCHEMA = {"fields": {"given_name": "name", "surname": "name", "birth_date": "date", "postcode": "code"}}
AT = pl.int_range(pl.len())
# One person in ten lives with the one before.
HOME = AT - (AT % 10 == 1)
PEOPLE = crowd(300).with_columns(pl.col("surname", "postcode").gather(HOME), household_id=HOME, V9=HOME + 5000)


@pytest.mark.parametrize("most", [2, 30])
@pytest.mark.parametrize("header", ["MRN", "patient_no", "V1"])
def test_the_person_column_is_named_and_then_nothing_is_said(header, most):
    rows = admissions(PEOPLE, header, most).drop("health_no")
    (warning,) = check(rows, schema=SCHEMA).warnings
    assert (warning.code, warning.facts["header"]) == ("rows-of-people", header)
    assert f"equal to another in every field: {rows.select(list(SCHEMA['fields'])).is_duplicated().sum():,}." in warning
    assert check(rows, schema=SCHEMA, person_column=header, strict=True).people == 300
    told = []
    assert draft_schema(rows, on_note=told.append).reading == {"person_column": header}
    assert [note.code for note in told] == ["rows-of-people"]


def test_no_household_postcode_or_date_is_blamed():
    assert check(PEOPLE, schema=SCHEMA).warnings == []
    (warning,) = check(admissions(PEOPLE).drop("MRN", "health_no"), schema=SCHEMA).warnings
    assert warning.code == "repeated-people"
    assert "`data_owner.dedupe`" in warning


def test_a_repeated_id_is_offered_as_the_person_column_only_if_it_is_one(tmp_path):
    rows = admissions(PEOPLE, "Case No").drop("id")
    (schema := tmp_path / "schema.toml").write_text(draft_schema(PEOPLE))
    command = ["check", saved(tmp_path, rows), "--schema", schema, "--strict", "--id-column"]
    with pytest.raises(InputError, match=r'repeated ID.* --person-column "Case No"') as caught:
        run(*command, "case_no")
    assert caught.value.code == "repeated-id"
    run(*command, "case_no", *flags(caught.value, "person-column"))
    with pytest.raises(InputError, match="repeated ID") as caught:
        check(PEOPLE, schema=SCHEMA, id_column="household_id")
    assert "look like one person" not in str(caught.value)


def test_an_unused_column_that_is_not_text_stops_nothing(tmp_path):
    admissions(PEOPLE).with_columns(photo=pl.lit(b"\xff\x00")).write_parquet(path := tmp_path / "people")
    assert check(path, schema=SCHEMA).warnings[0].facts["header"] == "MRN"
