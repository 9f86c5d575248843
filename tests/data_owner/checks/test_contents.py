"""Columns that hold something else than their field, under a schema that expects nothing."""

import base64
import hashlib
import random
import uuid
from datetime import date

import polars as pl
import pytest
from faker import Faker

from data_owner import StoppedError, check, draft_schema
from data_owner.cleaning import survey_file
from data_owner.reading import Conventions, ReadOptions
from protocol.schema import parse_schema
from tests.data_owner.checks.crowds import admissions, crowd, every, flags, run, saved

FIELDS = {"given_name": "name", "surname": "name", "birth_date": "date", "sex": "category", "address": "text"}
SCHEMA = {"fields": FIELDS | {"postcode": "code"}}
EXCHANGED = {"given_name": pl.col("surname"), "surname": pl.col("given_name")}


def people_of(locale, count=300):
    fake = Faker(locale)
    fake.seed_instance(1)
    rows = crowd(count)
    sexes = [{"F": "female", "M": "male"}[sex] for sex in rows["sex"]]
    return rows.with_columns(
        given_name=pl.Series([getattr(fake, f"first_name_{sex}")() for sex in sexes]),
        surname=pl.Series([getattr(fake, f"last_name_{sex}")() for sex in sexes]),
        address=pl.Series([fake.street_address() for _ in sexes]),
    )


PEOPLE = people_of("en_US")


def hashed(spell):
    return pl.Series([spell(hashlib.sha256(name.encode()).digest()) for name in PEOPLE["surname"]])


def drawn(*values):
    return pl.Series(random.Random(0).choices(values, k=PEOPLE.height))


def stops(rows, schema=SCHEMA, **reading):
    with pytest.raises(StoppedError) as caught:
        check(rows, schema=schema, **reading)
    return [(part.code, part.facts["field"]) for part in caught.value.facts["parts"]]


@pytest.mark.parametrize(
    ("field", "cells", "code"),
    [
        ("surname", hashed(bytes.hex), "names-are-digests"),
        ("surname", hashed(lambda digest: base64.b64encode(digest).decode()), "names-are-digests"),
        ("given_name", hashed(lambda digest: str(uuid.UUID(bytes=digest[:16]))), "names-are-digests"),
        ("surname", hashed(lambda digest: base64.b64encode(digest).decode()[:6]), "wrong-contents"),
        ("surname", pl.col("address"), "wrong-contents"),
        ("surname", pl.col("given_name"), "wrong-contents"),
        ("sex", pl.col("sex").replace("F", "2"), "sex-not-letters"),
        ("given_name", drawn("C50.9", "I10", "2C60", "250.00"), "wrong-contents"),
        ("surname", drawn("Pneumonie", "Diabetes", "Gicht"), "wrong-contents"),
        ("address", drawn("C50.9", "I10"), "wrong-contents"),
        ("address", drawn("Breast cancer", "Type 2 diabetes", "Gout"), "wrong-contents"),
        ("address", drawn("Rintasyöpä", "Keuhkokuume", "Kaihi", "Kihti"), "wrong-contents"),
        ("birth_date", pl.col("admitted"), "recent-births"),
    ],
)
def test_something_else_is_stopped_until_it_is_accepted(field, cells, code):
    rows = PEOPLE.with_columns(**{field: cells})
    assert stops(rows) == [(code, field)]
    check(rows, schema=SCHEMA, accept=field)


@pytest.mark.parametrize("gold", [False, True])
def test_personal_numbers_that_are_rounded_or_are_words_are_stopped_and_lost_zeros_are_named(gold):
    schema, numbers = {"fields": FIELDS | {"health_no": {"kind": "code", "gold": gold}}}, PEOPLE["health_no"].cast(int)
    rounded = PEOPLE.with_columns(health_no=pl.Series([f"{number:.2E}" for number in numbers]))
    assert stops(rounded, schema) == [("rounded-numbers", "health_no")]
    check(rounded, schema=schema, accept="health_no")
    assert stops(PEOPLE.with_columns(health_no=PEOPLE["surname"].reverse()), schema) == [
        ("wrong-contents", "health_no")
    ]
    assert "leading zeros" in check(PEOPLE.with_columns(health_no=numbers - 4 * 10**9), schema=schema).text
    assert "leading zeros" not in check(PEOPLE, schema=schema).text


@pytest.mark.parametrize("locale", ["en_US", "ru_RU", "zh_TW", "ja_JP"])
def test_right_names_pass_and_exchanged_ones_are_put_right_by_the_remedy(tmp_path, locale):
    rows = people_of(locale)
    check(rows, schema=SCHEMA)
    (schema := tmp_path / "schema.toml").write_text("[fields]\n" + "".join(f'{f} = "{k}"\n' for f, k in FIELDS.items()))
    command = ["check", saved(tmp_path, rows.with_columns(**EXCHANGED)), "--schema", schema]
    with pytest.raises(StoppedError, match="exchanged") as caught:
        run(*command)
    run(*command, *flags(caught.value, "column"))


def test_without_a_sex_households_and_headers_show_exchanged_names():
    schema = {"fields": {name: kind for name, kind in FIELDS.items() if name != "sex"}}
    alone = PEOPLE.drop("sex")
    couples = alone.with_columns(pl.col("surname", "address").gather(pl.int_range(pl.len()) // 2))
    check(couples, schema=schema)
    crossed = {"given_name": "surname", "surname": "given_name"}
    for rows, columns in ((couples.with_columns(**EXCHANGED), {}), (alone, crossed)):
        assert stops(rows, schema, columns=columns) == [("names-exchanged", "given_name")]


def test_unusual_people_are_not_stopped():
    is_woman = pl.col("sex") == "F"
    sikhs = crowd(300).with_columns(
        PEOPLE["address"], surname=pl.when(is_woman).then(pl.lit("Kaur")).otherwise(pl.lit("Singh"))
    )
    villages = PEOPLE.with_columns(address=drawn("Kibera", "Gatina", "Mutuini")).with_columns(
        pl.col("postcode").first().over("address")
    )
    born_in_ten_years = crowd(300, born=(1950, 1959))["birth_date"]
    living = PEOPLE.with_columns(
        born_in_ten_years, died=pl.lit("1900-01-01"), MatDOB=crowd(300, born=(1920, 1929))["birth_date"]
    )
    mothers = PEOPLE.filter(is_woman).with_columns(baby_sex=PEOPLE["sex"].head(PEOPLE.filter(is_woman).height))
    for rows in (sikhs, villages, living, mothers):
        assert check(rows, schema=SCHEMA).warnings == []


@pytest.mark.parametrize("profile", ["match-keys", "filters"])
def test_two_sexes_are_not_recoded_to_one(profile):
    rows = PEOPLE.sort("sex").with_columns(pl.col("sex").replace({"M": "1", "F": "2"}))
    assert stops(rows, profile=profile, recode=["sex:1=M", "sex:2=Male"]) == [("sexes-merged", "sex")]
    check(rows, schema=SCHEMA, profile=profile, recode=["sex:1=M", "sex:2=F"], strict=True)


def test_events_of_long_ago_are_not_births():
    long_ago = crowd(750, born=(1990, 1999))["birth_date"]
    rows = admissions(PEOPLE).drop("admitted")
    assert stops(rows.with_columns(DOB="birth_date", birth_date=long_ago)) == [("earlier-dates", "birth_date")]
    assert stops(rows.with_columns(long_ago), person_column="MRN") == [("wrong-contents", "birth_date")]
    once = PEOPLE.drop("birth_date", "admitted").with_columns(AdmissionDate=long_ago.head(300))
    assert stops(once, columns={"birth_date": "AdmissionDate"}) == [("wrong-contents", "birth_date")]


@pytest.mark.parametrize("rows_an_admission", [1, 3])
def test_an_admission_number_is_no_person_column(rows_an_admission):
    rows = admissions(PEOPLE).rename({"id": "Stay"})
    rows = pl.concat([rows] * rows_an_admission).with_row_index("id")
    assert stops(rows, person_column="Stay") == [("person-column-splits", "person_column")]
    with pytest.raises(StoppedError, match="--person-column MRN"):
        check(rows, schema=SCHEMA, person_column="Stay")
    check(rows, schema=SCHEMA, person_column="Stay", accept="person_column")


def test_a_few_people_under_two_patient_numbers_stop_nothing():
    twice = PEOPLE.filter(every(12)).with_columns(id="X" + pl.col("id"))
    check(pl.concat([PEOPLE, twice]), schema=SCHEMA, person_column="id")


@pytest.mark.parametrize(
    ("spell", "said"),
    [
        (lambda day: f"{day.year + 543}-{day:%m-%d}", "Buddhist.* 247. to 254."),
        (lambda day: f"{day:%d%m}{day.year + 543}", "Buddhist"),
        (lambda day: f"{day.year - 621}/{day.month}/{day.day}", "Persian"),
        (lambda day: f"{day.day}.{day.month}.{day.year + 3760}", "Hebrew"),
        (lambda day: f"{day.year - 1911:03}{day:%m%d}", "Minguo"),
        (lambda day: f"昭和{day.year % 60 + 1}年{day.month}月{day.day}日", "Japan"),
    ],
)
def test_another_calendar_is_named(spell, said):
    days = pl.Series([spell(date.fromisoformat(day)) for day in PEOPLE["birth_date"]])
    with pytest.raises(StoppedError, match=f"another calendar.*{said}"):
        check(PEOPLE.with_columns(birth_date=days), schema=SCHEMA)


def test_a_common_marker_of_unknown_dates_is_no_calendar():
    rows = PEOPLE.with_columns(birth_date=pl.when(every(3)).then(pl.lit("0001-01-01")).otherwise("birth_date"))
    assert "calendar" not in " ".join(check(rows, schema=SCHEMA).warnings)


def test_any_default_birthday_is_warned_of_and_a_cohort_of_one_month_is_not():
    year = pl.col("birth_date").str.head(4)
    rows = PEOPLE.with_columns(birth_date=pl.when(every(10)).then(year + "-07-01").otherwise("birth_date"))
    (warning,) = check(rows, schema=SCHEMA).warnings
    assert "10% of the birthdays are 1 July" in warning
    assert not check(
        PEOPLE.with_columns(birth_date=year + "-03" + pl.col("birth_date").str.tail(3)), schema=SCHEMA
    ).warnings


def test_numbered_names_are_judged_without_their_numbers():
    rows = PEOPLE.with_columns(surname=pl.when(every(10)).then(pl.lit("Mann")).otherwise("surname") + "158")
    assert not [note for note in check(rows, schema=SCHEMA, strict=True).notes if note.code == "placeholders"]
    # A study whose first file was read without this rule keeps its bytes.
    earlier = ReadOptions(conventions={"surname": Conventions()})
    assert survey_file([rows], parse_schema(SCHEMA), earlier).clean(rows).values["surname"].null_count() == 30
    rows = PEOPLE.with_columns(surname=pl.when(every(10)).then(pl.lit("Mann158")).otherwise("surname"))
    assert [note for note in check(rows, schema=SCHEMA).notes if note.code == "placeholders"]


@pytest.mark.parametrize("header", ["V7", "Card ID", "Insurer ref", "Versicherungsstatus"])
@pytest.mark.parametrize("nth", [1, 6])
def test_a_draft_offers_a_personal_number_whatever_its_header(header, nth):
    rows = PEOPLE.with_columns(pl.when(every(nth)).then("health_no").alias(header)).drop("health_no")
    rows = admissions(rows).with_columns(stay=pl.int_range(pl.len()).hash() % 10**9 + 10**9)
    draft = draft_schema(rows)
    (offer,) = [line for line in draft.splitlines() if 'kind = "code", weight = 2' in line]
    found = check(rows, schema=draft.replace(offer, offer.removeprefix("# ")), **draft.reading)
    assert header in found.text


@pytest.mark.parametrize("task", ["essnet", "febrl4", "households", "worn"])
def test_no_public_task_is_stopped(shared, task):
    folder = shared / "data/tasks" / task
    check(folder / "right.csv", schema=folder / "schema.toml")
