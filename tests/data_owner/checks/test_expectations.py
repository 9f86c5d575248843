"""What a draft expects, which files that stops, and that each remedy works."""

from datetime import date

import polars as pl
import pytest

import data_owner
from data_owner import InputError, check, draft_schema
from protocol.schema import Expectations, parse_schema
from tests.data_owner.checks.crowds import THIS_YEAR, admissions, crowd, every, flags, run, saved

PARTNER = crowd(seed=1)
AS_NUMBERS = pl.col("sex").replace({"M": "1", "F": "2"})
BY_HAND = {
    "fields": {"given_name": "name", "surname": "name", "birth_date": "date", "sex": "category", "postcode": "code"}
}


@pytest.fixture(scope="module")
def draft():
    return draft_schema(crowd())


def expected(text):
    return {name: spec.expect for name, spec in parse_schema(text).fields.items()}


def codes(findings):
    return [warning.code for warning in findings.warnings]


def test_a_draft_states_coarse_expectations_and_no_name_or_number(draft):
    assert expected(draft) == {
        "given_name": Expectations(max_missing=0.5),
        "surname": Expectations(max_missing=0.5),
        "birth_date": Expectations(years=(1930, 2009), max_missing=0.5),
        "sex": Expectations(values=("F", "M"), max_missing=0.5),
        "postcode": Expectations(shapes=("0NNNN", "NNNNN"), max_missing=0.5),
        "health_no": Expectations(shapes=("N" * 10,), max_missing=0.5),
    }
    assert not [cell for cells in crowd().drop("sex") for cell in cells if cell in draft]


@pytest.mark.parametrize("has_person_column", [True, False])
def test_one_person_with_many_rows_shows_in_no_expectation(has_person_column):
    rare = crowd(1, seed=9, born=(1912, 1912)).with_columns(sex=pl.lit("X"), postcode=pl.lit("AB1"), mrn=pl.lit("1"))
    many = rare[[0] * 200].with_columns(
        pl.col("given_name") + pl.int_range(200).cast(str), id=pl.int_range(200).cast(str)
    )
    rows = pl.concat([crowd().with_columns(mrn="id"), many])
    stated = expected(draft_schema(rows if has_person_column else rows.drop("mrn")))
    assert stated == expected(draft_schema(crowd()))


def test_a_file_of_few_people_gets_no_expectations_however_many_rows_it_has():
    assert set(expected(draft_schema(admissions(crowd(60), most=20))).values()) == {Expectations()}


def test_a_category_of_unknown_meaning_has_no_values_stated():
    rows = crowd().select("id", "surname", V3=pl.col("postcode").str.head(1) + "x")
    assert expected(draft_schema(rows))["v_3"] == Expectations(max_missing=0.5)


def test_expectations_survive_being_stored(draft):
    strict = parse_schema({"fields": {"surname": {"kind": "name", "expect": {"max_missing": 0}}}})
    for schema in (strict, parse_schema(draft)):
        assert type(schema).model_validate_json(schema.model_dump_json()) == schema


@pytest.mark.parametrize(
    ("expect", "fault"),
    [
        ({"years": [2000, 1900]}, "earlier of the two"),
        ({"values": ["F"]}, 'kind "category" can expect values'),
        ({"shapes": ["99999"]}, "N for a digit"),
        ({"max_missing": 50}, "at most 1"),
    ],
)
def test_a_mistaken_expectation_is_named(expect, fault):
    with pytest.raises(InputError, match=fault):
        parse_schema({"fields": {"born": {"kind": "date", "expect": expect}}})


@pytest.mark.parametrize(
    ("change", "options", "field", "remedy"),
    [
        (AS_NUMBERS, [], "sex", "recode"),
        (pl.col("id"), ["--column", "birth_date=admitted"], "birth_date", "column"),
        (pl.col("postcode").cast(int), [], "postcode", "accept"),
        (pl.col("id"), ["--column", "health_no=postcode"], "health_no", "without"),
        (pl.when(every(4)).then("health_no"), [], "health_no", "without"),
        (pl.lit(None, pl.String).alias("postcode"), [], "postcode", "without"),
    ],
)
def test_a_wrong_column_stops_and_its_remedy_works(tmp_path, draft, change, options, field, remedy):
    (schema := tmp_path / "schema.toml").write_text(draft)
    rows = PARTNER.with_columns(change)
    command = ["check", saved(tmp_path, rows), "--schema", schema, "--strict"]
    with pytest.raises(InputError, match="contradicts the schema") as caught:
        run(*command, *options)
    assert caught.value.facts["fields"] == [field]
    message = str(caught.value).replace(str(tmp_path), "")
    assert not [
        cell for cells in rows.cast(pl.String) for cell in cells.drop_nulls() if len(cell) > 4 and cell in message
    ]
    run(*command, *(flag for flag in flags(caught.value, remedy) if "HEADER" not in flag))
    run(*command[:-1], *options, *flags(caught.value, "accept") or flags(caught.value, "without"))


def test_letters_against_numbers_are_recoded_the_other_way(tmp_path):
    (schema := tmp_path / "schema.toml").write_text(draft_schema(crowd().with_columns(AS_NUMBERS)))
    command = ["check", saved(tmp_path, PARTNER), "--schema", schema, "--strict"]
    with pytest.raises(InputError, match="--recode sex:M=1 --recode sex:F=2") as caught:
        run(*command)
    run(*command, *flags(caught.value, "recode"))


@pytest.mark.parametrize("wrong", ["excel", "unix"])
def test_day_numbers_from_another_origin_are_stopped(wrong):
    origin = {"excel": date(1960, 1, 1), "unix": date(1899, 12, 30)}[wrong]
    rows = crowd(seed=1, born=(1965, 2005)).with_columns((pl.col("birth_date").str.to_date() - origin).dt.total_days())
    schema = draft_schema(crowd(born=(1960, 2005)))
    with pytest.raises(InputError, match="--day-numbers sas"):
        check(rows, schema=schema, day_numbers=wrong)
    check(rows, schema=schema, day_numbers="sas" if wrong == "excel" else "excel", strict=True)


def test_events_are_not_taken_for_births_where_the_inviter_has_all_ages():
    schema = draft_schema(crowd(born=(1930, THIS_YEAR - 1)))
    with pytest.raises(InputError, match="last 15 years"):
        check(PARTNER.drop("birth_date").rename({"admitted": "birth_date"}), schema=schema)
    children = crowd(seed=1, born=(THIS_YEAR - 14, THIS_YEAR - 10))
    assert codes(check(children, schema=schema)) == ["recent-births"]


@pytest.mark.parametrize(
    "other",
    [
        crowd(seed=2, born=(1915, 1945)),
        crowd(seed=2, born=(1975, 2005)).with_columns(sex=pl.lit("Female")),
        PARTNER.with_columns(postcode="4" + pl.col("postcode").str.slice(1)),
        PARTNER.with_columns(postcode="0" + pl.col("postcode").str.slice(1)),
        PARTNER.with_columns(pl.when(~every(7)).then("postcode"), pl.when(~every(3)).then("health_no")),
        PARTNER.with_columns(sex=pl.when(every(10)).then(pl.lit("X")).otherwise("sex")),
        PARTNER.head(3),
    ],
)
def test_another_population_passes_whichever_owner_drafts(draft, other):
    check(other, schema=draft, strict=True)
    check(PARTNER, schema=draft_schema(other), strict=True)


def test_an_identifier_that_a_file_never_has_is_only_warned_of(draft):
    rows = PARTNER.with_columns(health_no=pl.lit(None, pl.String))
    assert codes(check(rows, schema=draft)) == ["field-empty"]
    check(rows, schema=draft, without="health_no", strict=True)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("rows", "code"),
    [
        (PARTNER.with_columns(AS_NUMBERS), "sex-as-numbers"),
        (PARTNER.with_columns(pl.col("postcode").cast(int)), "lost-zeros"),
        (crowd(born=(THIS_YEAR - 14, THIS_YEAR - 10)), "recent-births"),
        (crowd(born=(THIS_YEAR - 20, THIS_YEAR + 20)).drop("admitted"), "unexpected-years"),
        (PARTNER.with_columns(pl.when(every(2)).then("postcode")), "often-missing"),
    ],
)
def test_without_expectations_one_file_still_gives_a_caution(version, rows, code):
    schema = {"version": version, **BY_HAND} | ({"encoding": {"profile": "filters"}} if version == 1 else {})
    (warning,) = check(rows, schema=schema).warnings
    assert warning.code == code
    with pytest.raises(data_owner.InputError, match="strict check allows no warning"):
        check(rows, schema=schema, strict=True)
    check(rows, schema=schema, strict=True, accept=warning.facts["field"])


def test_each_file_of_a_region_passes_under_a_draft_from_another(shared):
    folder = shared / "data/tasks/region"
    hospital = {"recode": ["sex:1=M", "sex:2=F"]}
    given = {"registry": {}, "deaths": {}, "hospital_c": hospital}
    drafts = {name: draft_schema(folder / f"{name}.csv", **options) for name, options in given.items()}
    assert [draft.reading.get("person_column") for draft in drafts.values()] == ["patient_no", None, "MRN"]
    columns = {"registry": {}, "deaths": {"birth_date": "date_of_birth"}, "hospital_c": {"birth_date": "DOB"}}
    for name, other in (("registry", "hospital_c"), ("hospital_c", "deaths"), ("deaths", "registry")):
        reading = drafts[name].reading | {"columns": drafts[name].reading.get("columns", {}) | columns[name]}
        check(folder / f"{name}.csv", schema=drafts[other], without=["health_no"] * (name == "deaths"), **reading)


def test_mistyped_years_do_not_widen_the_span():
    rows = crowd().with_columns(
        birth_date=pl.when(every(9)).then("4" + pl.col("birth_date").str.slice(1)).otherwise("birth_date")
    )
    assert expected(draft_schema(rows))["birth_date"].years == (1930, 2009)
