"""Encoding 2's rules for rows and whole files: placeholders, frequent values, and rows that say too little."""

import random
from datetime import date, timedelta

import polars as pl
import pytest

from data_owner.cleaning import has_enough, survey, survey_file
from data_owner.cleaning.probes import KINDS
from data_owner.messages.catalogue import COMMAND_LINE
from data_owner.messages.errors import Caution
from data_owner.reading import ReadOptions, read_options
from protocol.schema import Schema

FIELDS = ["given_name", "surname", "birth_date", "address", "postcode", "health_no", "sex"]
OTHER_KINDS = {"middle_initial": "category", "town": "text", "clinic": "code"}


def schema_of(fields):
    return Schema(fields={field: (KINDS | OTHER_KINDS)[field] for field in fields})


def table(fields, *rows):
    return pl.DataFrame([row.split("|") for row in rows], fields, orient="row").select(pl.all().replace("", None))


def population(size=1200, **shared):
    """Different people, of whom the first 30% have the shared values. A function gives a value for each."""
    draw = random.Random(size)

    def word():
        return "".join(draw.choice("bdgklmprstv") + draw.choice("aeiou") for _ in range(4))

    def person(at):
        born = date(1930, 1, 1) + timedelta(draw.randrange(30_000))
        own = [
            word(),
            word(),
            born,
            f"{at} {word()} Road",
            draw.randrange(10_000, 99_000),
            draw.getrandbits(34),
            "FM"[at % 2],
        ]
        given = {field: value(at) if callable(value) else value for field, value in shared.items()}
        return {
            field: str(value)
            for field, value in (dict(zip(FIELDS, own, strict=True)) | (given if at < 0.3 * size else {})).items()
        }

    return pl.DataFrame(list(map(person, range(size))))


def surveyed(raw, **reading):
    found = survey_file(raw.iter_slices(500), schema_of(raw.columns), read_options(**reading))
    return found.clean(raw).values, [COMMAND_LINE.note(note) for note in found.notes if "years run" not in note]


def is_kept(fields, row):
    return has_enough(surveyed(table(fields, row))[0], schema_of(fields)).item()


@pytest.mark.parametrize(
    "row",
    [
        "John|Doe|1900-01-01|No fixed abode|ZZ99 3VZ|999-99-9999|U",
        "DOE|Jane|1975-01-01|Homeless|99999|0000000000|",
        "Unknown Male|Unidentified|1955|NFA|00000|123456789|9",
        "Test|Patient|30/12/1899|Unknown|XXXXX|1111111111|",
        "Max|Mustermann|9999-12-31|ohne festen Wohnsitz|unbekannt|000|",
        "Inconnu|XXX|1 Jan 1900|S.D.F.|||",
        "Recién nacido|Desconocido|2025-03-24|Sin domicilio|||",
    ],
)
def test_a_row_of_placeholders_is_empty(row):
    values, (note,) = surveyed(table(FIELDS, row))
    assert values.row(0) == (None,) * len(FIELDS)
    assert "placeholders" in note


@pytest.mark.parametrize(
    "name", ["John|Doe", "Thomas|Baby", "Baby|Thomas", "Anna|Test", "Ann|Male", "Man In|Ho", "Boy|de Vries"]
)
def test_a_real_person_with_such_a_name_and_a_full_record_keeps_it(name):
    values, notes = surveyed(table(FIELDS, f"{name}|1950-03-24|1 Mill Lane|4165||M"))
    assert values.row(0)[:3] == (*name.lower().split("|"), "19500324")
    assert not notes


@pytest.mark.parametrize(
    ("fields", "row", "expected"),
    [
        (FIELDS, "Baby Boy|Hurley|2025-03-26||4165||M", False),
        (FIELDS, "Baby|Hurley|2025-03-26||||M", False),
        (FIELDS, "Baby Boy|Hurley|2025-03-26|1 Mill Lane|||M", True),
        (FIELDS, "Baby Boy|Hurley|2025-03-26|||4165002|M", True),
        (FIELDS, "Unknown|Male|1975-06-30||||M", False),
        (FIELDS, "John|Doe|1975-01-01|1 Hospital Road|4165||M", False),
        (FIELDS, "|||1 Mill Lane|4165||M", False),
        (FIELDS, "|King||1 Mill Lane|4165||", True),
        (FIELDS, "Ada||||||F", False),
        (FIELDS, "Ada||1950||||F", False),
        (FIELDS, "Ada|King|||||", True),
        (FIELDS, "|King|1950-03-24||||", True),
        (FIELDS, "||1950-03-24|1 Mill Lane|||", True),
        (["given_name", "middle_initial", "surname", "address"], "|B|King|1 Mill Lane", True),
        (["surname", "address", "postcode"], "King|1 Mill Lane|", True),
        (["surname", "address", "postcode"], "|1 Mill Lane|4165", False),
        (["address", "postcode"], "1 Mill Lane|4165", True),
        (["health_no"], "4165002", True),
        (["surname", "birth_date"], "King|1950", True),
        (["full_name"], "王伟", True),
        (["full_name", "birth_date"], "KING, Ada|", True),
        (["full_name", "birth_date"], "King|", False),
        (["full_name", "birth_date"], "HURLEY, Baby Girl|2025-03-26", False),
        (["surname", "birth_day", "birth_month", "birth_year", "sex"], "King|24|3|1950|", True),
        (["surname", "birth_day", "birth_month", "birth_year", "sex"], "|24|3|1950|F", False),
    ],
)
def test_which_rows_can_identify_somebody(fields, row, expected):
    assert is_kept(fields, row) is expected


@pytest.mark.parametrize(
    "shared",
    [
        {"birth_date": "1970-01-01"},
        {"health_no": "4000000001"},
        {"address": "1 Hospital Road"},
        {"given_name": "Mass", "surname": "Casualty"},
    ],
)
def test_an_implausibly_frequent_value_is_missing_unless_accepted(shared):
    raw, field = population(**shared), next(iter(shared))
    values, (note,) = surveyed(raw)
    assert values.null_count().row(0) == tuple(360 * (name in shared) for name in FIELDS)
    assert f"--accept {field}" in note
    assert not any(word in note.lower() for word in ("1970", "4000", "hospital", "mass"))
    assert surveyed(raw, accept=field)[0].null_count().sum_horizontal().item() == 0


def one_patient(at):
    """Each row has a slip of its own, or a new address."""
    row = ["Adelaide", "Kingsley", "1950-03-24", f"{at % 40} Mill Lane", "4165", "4165002371", "F"]
    field, place = at % 2, at % 7
    row[field] = row[field][:place] + "bcfhjqwy"[at % 8] + row[field][place + 1 :]
    return "|".join(row)


@pytest.mark.parametrize(
    "raw",
    [
        population(surname="Nguyen"),
        population(
            given_name=lambda at: "Mohammed" if at % 2 else f"Ali{at}",
            surname=lambda at: "Khan" if at % 3 else f"Ra{at}",
        ),
        population().with_columns(postcode=pl.lit("4165"), town=pl.lit("Leeds")),
        population(postcode="4165").with_columns(
            town=pl.when(postcode="4165").then(pl.lit("Leeds")).otherwise("surname")
        ),
        population(birth_date=lambda at: date(1958, 3, 3 + at % 7)),
        population(birth_date=lambda at: date(1999, 12, 29) + timedelta(at % 7)),
        population(400, address="1 Care Home Close"),
        population().with_columns(clinic=(pl.int_range(pl.len()).clip(800) % 40).cast(pl.String)),
        pl.concat([population(), table(FIELDS, *map(one_patient, range(1000)))]),
    ],
    ids=["surname", "names", "one-town", "big-town", "cohort", "new-year-cohort", "care-home", "clinic", "one-patient"],
)
def test_what_is_frequent_in_truth_stays(raw):
    values, notes = surveyed(raw)
    assert not notes
    assert values.null_count().sum_horizontal().item() == 0


def test_many_birthdays_on_1_january_bring_a_warning():
    raw = population(birth_date=lambda at: f"{1940 + at % 60}-01-01")
    year, month, day = (pl.col("birth_date").str.split("-").list.get(at) for at in range(3))
    for layout in (raw, raw.with_columns(birth_year=year, birth_month=month, birth_day=day).drop("birth_date")):
        (note,) = surveyed(layout)[1]
        assert isinstance(note, Caution)
        assert "30% of the birthdays are 1 January" in note


def test_fewer_of_them_are_only_noted_where_an_address_tells_people_apart():
    raw = population(birth_date=lambda at: f"{1940 + at % 60}-01-01")[330:]
    assert [isinstance(surveyed(layout)[1][0], Caution) for layout in (raw, raw.drop("address"))] == [False, True]


def test_the_sample_is_bounded_and_ignores_order_and_repeats(monkeypatch):
    monkeypatch.setattr(survey, "SAMPLED_ROWS", 100)
    samples = [survey.Sampler(schema_of(FIELDS)) for _ in range(2)]
    list(samples[0].watch([population()]))
    list(samples[1].watch(pl.concat([population().reverse(), population()]).iter_slices(70)))
    assert samples[0].rows.height == 100
    assert samples[0].rows.equals(samples[1].rows)


def test_stored_conventions_clean_a_later_file_as_the_first():
    raw, schema = (
        population(health_no="4000000001", birth_date=lambda at: f"{1 + at % 28}/3/{1900 + at % 99}"),
        schema_of(FIELDS),
    )
    found = survey_file([raw], schema, read_options())
    later = survey_file([raw[1]], schema, ReadOptions(conventions=found.conventions)).clean(raw[1]).values
    assert later.select("birth_date", "health_no").row(0) == ("19010302", None)
    assert "4000000001" not in repr(found) + repr(found.conventions)
