"""What an export refuses to give back, and what it lets through."""

import hashlib
from datetime import date
from random import Random

import pandas as pd
import polars as pl
import pyreadstat
import pytest

from data_owner import StoppedError
from tests.data_owner.exports.homes import LINKAGE_COLUMNS, Study, stays

born, admitted, first, family = (
    pl.col("Born").str.to_date(),
    pl.col("admitted").str.to_date(),
    *map(pl.col, ("first", "family")),
)
age_in_days = (admitted - born).dt.total_days()
age_in_months = (age_in_days // 30.4375).cast(int)
PROSE = "The patient may go home, and will see Dr Smith in June. White count is low. Long stay, a good day, no pain. "
_ONES = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen".split()  # noqa: SIM905
_ONES += ["seventeen", "eighteen", "nineteen"]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]


def spelled(number):
    if number < 20:
        return _ONES[number - 1] if number else ""
    return f"{_TENS[number // 10 - 2]}-{spelled(number % 10)}"


def in_words(day):
    year = f"nineteen {spelled(day.year % 100)}" if day.year < 2000 else f"two thousand and {spelled(day.year % 100)}"
    return f"the {spelled(day.day)} of {day:%B}, {year}"


def seldom(cells, every=100):
    return pl.when(pl.int_range(pl.len()) % every == 7).then(PROSE + cells).otherwise(pl.lit(PROSE))


def days_since(*day):
    return (born - date(*day)).dt.total_days()


# These can be found from the encodings that release 2 kept, too.
PLAIN_COPIES = {
    "surname": family,
    "surname in capitals": family.str.to_uppercase(),
    "full name": first + " " + family,
    "patient number": pl.col("MRN"),
    "patient number without its letter": pl.col("MRN").str.slice(1).str.zfill(12),
    "own ID": "stay " + pl.col("Stay"),
    "street": pl.col("street").str.to_uppercase(),
    "postcode": pl.col("postcode"),
    "name and street in a few notes": seldom(first + " " + family + " of " + pl.col("street")),
    "surname in a few notes": seldom("Mrs " + family + " rang."),
    "birth date in a few notes": seldom(born.dt.strftime("Born %d/%m/%y.")),
    **{form: born.dt.strftime(form) for form in ("%d%b%Y", "%B %-d, %Y", "%m/%d/%y", "%Y%m%d", "%d%m%y-1234")},
    "possessive in a few notes": seldom("Mr " + family + "'s wife rang."),
    "patient number with a visit's": pl.col("MRN") + "01",
    "birth date among a few admissions": pl.when(pl.int_range(pl.len()) % 50 == 0).then(born).otherwise(admitted),
    "SAS days": days_since(1960, 1, 1),
    "Excel days": days_since(1899, 12, 30),
    "birth date in words": born.map_elements(in_words, pl.String),
}
OTHER_COPIES = {
    "street in a few notes": seldom("Lives at " + pl.col("street").str.replace(r"^\d+ ", "")),
    "whole name in one note": seldom(first + " " + family, every=10_000),
    "patient number in a few notes": seldom("See " + pl.col("MRN")),
    "initial and surname": (first.str.head(1) + family).str.to_lowercase() + "@example.org",
    "surnames of other rows": family.shuffle(1),
    "hashed surname": family.map_elements(lambda name: hashlib.sha256(name.encode()).hexdigest(), pl.String),
    "sex recoded": pl.col("sex").replace({"F": "2", "M": "1"}),
    "SPSS seconds": days_since(1582, 10, 14) * 86_400,
    "days from any day": -days_since(2031, 5, 17),
    "moved birth date": born.dt.offset_by("1234d"),
    "month and year of birth": born.dt.strftime("%b%Y"),
    **{form: born.dt.strftime(form) for form in ("%Y%m", "%y%m", "%m/%y", "%Y%j", "%G-W%V-%u")},
    "SAS days, or else 0": pl.when(pl.int_range(pl.len()) % 3 == 0).then(days_since(1960, 1, 1)).otherwise(0),
    "age in years and months": pl.format("{}y {}m", age_in_months // 12, age_in_months % 12),
    "patient numbers of other rows": pl.col("MRN").shuffle(1),
    "birth dates of other rows": born.shuffle(1),
    "birthday": born.dt.strftime("%d %B"),
    "month of birth": born.dt.month(),
    "age in days at admission": age_in_days,
    "age with decimals": (age_in_days / 365.25).round(2),
    "age in months": age_in_months,
}
_RNG = Random(3)
HARMLESS = {
    "age": age_in_days // 365.25,
    "year of birth": born.dt.year(),
    "area": pl.col("postcode").str.head(1),
    "initial": family.str.head(1),
    "notes": pl.lit(PROSE),
    "ethnicity": pl.Series(_RNG.choices(["White", "Black", "Asian", "Other"], [7, 1, 1, 1], k=1200)),
    "doctor": pl.Series(_RNG.choices(["Smith", "Johnson", "Williams", "Brown", "Jones", "Garcia"], k=1200)),
    "cost": pl.Series([_RNG.randrange(10**5) for _ in range(1200)]),
    "weight": pl.Series([round(_RNG.gauss(75, 15), 1) for _ in range(1200)]),
    "ward": pl.col("sex").replace({"F": "St Mary", "M": "St James"}).first(),
    "discharged": admitted.dt.offset_by("9d").dt.strftime("%d.%m.%y"),
    "admitted, some at birth": pl.when(born.dt.year() >= 2017).then(born).otherwise(admitted.dt.offset_by("-4y")),
    "admitted, as Excel counts": (admitted - date(1899, 12, 30)).dt.total_days(),
}


def refused(study, file, *keep, **options):
    with pytest.raises(StoppedError) as refusal:
        study.export(file, *keep, **options)
    assert refusal.value.code == "column-identifies"
    cells = {cell for header in ("family", "Born", "MRN") if header in file.columns for cell in file[header]}
    assert not cells.intersection(str(refusal.value).split())
    return refusal.value.facts["headers"].split("\n")


@pytest.mark.parametrize(
    ("kept", "profile", "is_linked_file", "copies"),
    [
        ("standing", "filters", True, PLAIN_COPIES | OTHER_COPIES),
        ("standing", "match-keys", False, PLAIN_COPIES | OTHER_COPIES),
        ("one-off", "filters", False, PLAIN_COPIES | OTHER_COPIES),
        ("standing, release 2", "filters", False, PLAIN_COPIES),
        ("standing, release 2", "match-keys", False, PLAIN_COPIES),
        ("one-off, release 2", "filters", True, PLAIN_COPIES),
    ],
)
def test_every_copy_is_refused_and_nothing_else(study_of, file, kept, profile, is_linked_file, copies):
    study, columns = study_of(kept, profile), ["Stay", "smoker", "cause", "admitted", *LINKAGE_COLUMNS * is_linked_file]
    names = {f"x{at}": name for at, name in enumerate([*HARMLESS, *copies])}
    table = file.select(*columns, **{header: (HARMLESS | copies)[name] for header, name in names.items()})
    assert {names[header] for header in refused(study, table, "smoker", "cause", "admitted", *names)} == set(copies)


def test_a_disclosed_column_passes_and_a_coarse_one_counts_towards_uniqueness(study_of, file):
    table = file.select("Stay", "smoker", PAT_LNM="family", PID="MRN", age=age_in_days // 365)
    assert refused(study_of(), table, "smoker", "PAT_LNM", "PID") == ["PAT_LNM", "PID"]
    assert refused(study_of(), table, "PAT_LNM", "PID", disclose=["pat lnm"]) == ["PID"]
    assert sorted(study_of().export(table, "PID", disclose=["PID"]).table["PID"]) == sorted(file["MRN"])
    alone = table.select(pl.struct("smoker", "age").is_unique().sum()).item()
    assert (study_of().export(table, "smoker").unique, study_of().export(table, "smoker", "age").unique) == (0, alone)
    assert alone


def test_what_linkage_read_is_refused_by_its_header_too(study_of, file):
    assert refused(study_of(), file, "smoker", "Stay", *LINKAGE_COLUMNS) == ["Stay", *LINKAGE_COLUMNS]
    assert refused(study_of(), file, "smoker", columns={"sex": "smoker"}, without=["sex"]) == ["smoker"]
    assert refused(study_of(), file.with_columns(x=pl.col("PatientName").str.head(5)), "x") == ["x"]


def test_an_age_gives_the_birth_back_only_beside_its_date(study_of, file):
    serial = (admitted - date(1899, 12, 30)).dt.total_days()
    table = file.select(
        "Stay", "admitted", serial=serial, days=age_in_days, y=age_in_months // 12, m=age_in_months % 12
    )
    assert refused(study_of(), table, "days", "admitted") == ["days"]
    assert refused(study_of(), table, "days", "serial") == ["days"]
    assert refused(study_of(), table, "y", "m", "admitted") == ["y"]
    assert study_of().export(table, "days", "y", "m").people == 1200


def test_names_are_found_in_a_script_without_spaces():
    names = [chr(0x4E00 + 37 * at) + "," + chr(0x5B50 + 11 * at) + chr(0x660E + 7 * at) for at in range(60)]
    file = stays(60).with_columns(PatientName=pl.Series(names))
    notes = file.select("Stay", x="患者" + pl.col("PatientName").str.replace(",", "") + "今日复诊")
    assert refused(Study(file, "one-off"), notes, "x") == ["x"]


def test_small_numbers_that_equal_small_ids_pass_under_any_header():
    file = stays(40).with_columns(Stay=pl.int_range(1, 41))
    table = pl.DataFrame({"Stay": [1, 2, 3], "^a$": [1, 2, 2]})
    assert Study(file).export(table, "^a$").people == 3


def test_a_date_of_birth_that_was_linked_in_parts_is_known_whole():
    fields = {"surname": "name", "dob_year": "code", "dob_mon": "category", "dob_day": "category", "postcode": "code"}
    file = stays(60).with_columns(dob_year=born.dt.year(), dob_mon=born.dt.month(), dob_day=born.dt.day())
    study = Study(file, "one-off", fields=fields, reading={"id_column": "Stay", "columns": {"surname": "family"}})
    assert refused(study, file.select("Stay", x=born.dt.strftime("%d%b%Y")), "x") == ["x"]


@pytest.mark.parametrize("shown", ["YEAR4.", "MONYY7."])
def test_a_sas_birth_date_is_judged_as_it_is_stored_and_others_are_written_as_shown(study_of, file, shown, tmp_path):
    days = file.select("Stay", B=days_since(1960, 1, 1), A=(admitted - date(1960, 1, 1)).dt.total_days())
    frame = pd.DataFrame({name: days[name].to_list() for name in days.columns})
    pyreadstat.write_xport(frame, tmp_path / "stays.xpt", variable_format={"A": shown, "B": shown})
    with pytest.raises(StoppedError, match=r"^'B' "):
        study_of().export(tmp_path / "stays.xpt", "A", "B")
    written = study_of().export(tmp_path / "stays.xpt", "A").table["A"]
    assert sorted(written) == sorted(file["admitted"].str.head(4 if shown == "YEAR4." else 7))


def test_a_home_that_knows_nothing_says_so_and_goes_by_headers(study_of, file):
    study = study_of("one-off, release 2")
    notes = study.export(file.select("Stay", "smoker", HealthNo=pl.lit("1")), "smoker", "HealthNo").notes
    assert [note.code for note in notes] == ["rows-unchecked", "header-identifies", "columns-unchecked"]
    assert refused(study, file.select("Stay", DOB="Born"), "DOB") == ["DOB"]
