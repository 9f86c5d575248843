"""No export puts a row on somebody other than the person who was linked under its ID."""

import polars as pl
import pytest

from data_owner import StoppedError
from tests.data_owner.exports.homes import READING, RECIPIENT, Study

HOMES = [
    ("standing", "filters"),
    ("one-off", "match-keys"),
    ("standing, release 2", "filters"),
    ("standing, release 2", "match-keys"),
]
at = pl.int_range(pl.len())


def shifted(file, start=0, end=None):
    ids = file["Stay"].to_list()
    ids[start:end] = [*ids[start:end][1:], ids[start]]
    return file.with_columns(Stay=pl.Series(ids))


def stop(study, file, **options):
    with pytest.raises(StoppedError) as stopped:
        study.export(file, "cause", **options)
    return stopped.value


@pytest.mark.parametrize(("kept", "profile"), HOMES)
@pytest.mark.parametrize(
    "columns",
    [
        ["MRN", "PatientName", "Born", "sex", "street", "postcode"],
        [pl.col("first").alias("FirstName"), pl.col("family").alias("LastName"), pl.col("Born").alias("DOB")],
        ["Born"],
        ["MRN"],
        [pl.col("family").alias("surname")],
    ],
    ids=["as linked", "other headers", "birth", "person value", "surname"],
)
def test_shifted_ids_stop_the_export_whatever_linkage_columns_the_file_has(study_of, file, kept, profile, columns):
    study, table = study_of(kept, profile), file.select("Stay", "cause", *columns)
    right = study.export(table, "cause")
    assert (right.people, {note.code for note in right.notes} - {"some-unchecked"}) == (1200, set())
    for wrong in (shifted(table), shifted(table, 900), shifted(table, 500, 560)):
        assert stop(study, wrong, yes=True).code == "ids-misplaced"


def test_sex_alone_shows_a_shift_unless_it_has_another_coding(study_of, file):
    table = file.select("Stay", "cause", "sex")
    assert stop(study_of(), shifted(table)).code == "ids-misplaced"
    recoded = study_of().export(table.with_columns(pl.col("sex").replace({"F": "2", "M": "1"})), "cause")
    assert [note.code for note in recoded.notes] == ["rows-unchecked"]


@pytest.mark.parametrize(("kept", "profile"), HOMES)
def test_two_exchanged_rows_stop_the_export_or_are_left_out(study_of, file, kept, profile):
    study, wrong = study_of(kept, profile), shifted(file[[0, 600, *range(1, 600), *range(601, 1200)]], 0, 2)
    stopped = stop(study, wrong)
    assert (stopped.code, "2 (rows 2, 3)" in str(stopped)) == ("rows-of-others", True)
    found = study.export(wrong, "cause", yes=True)
    right = wrong[2:].join(study.keys, left_on="Stay", right_on="id")
    assert sorted(found.table.rows()) == sorted(zip(RECIPIENT.pseudonyms(right["person"]), right["cause"], strict=True))
    assert (found.left_out, [note.code for note in found.notes]) == (2, ["others-left-out"])


def test_twins_under_each_others_ids_stop_the_export(file):
    twin = file[0].with_columns(Stay=pl.lit("S1"), MRN=pl.lit("P1"), PatientName=pl.col("family") + ", Zygmunt")
    both = pl.concat([twin, file.head(50)])
    assert stop(Study(both), shifted(both.drop("MRN"), 0, 2)).code == "rows-of-others"


@pytest.mark.parametrize(("kept", "profile"), HOMES)
def test_corrections_marriages_moves_and_other_spellings_pass(study_of, file, kept, profile):
    later = file.select(
        "Stay",
        "cause",
        given_name=pl.when(at % 7 == 0)
        .then(pl.col("first").str.slice(1))
        .otherwise(pl.col("first").str.to_uppercase()),
        surname=pl.when(at % 5 == 0).then(pl.col("family").shuffle(1)).otherwise("family"),
        birth_date=pl.when(at % 30 == 1).then(pl.col("Born").str.head(8) + "11").otherwise("Born"),
        street=pl.when(at % 3 == 0).then(pl.col("street").shuffle(2)).otherwise("street"),
    ).with_columns(pl.col("birth_date").str.to_date().dt.strftime("%d.%m.%Y"))
    study = study_of(kept, profile)
    for table in (later, later.select("Stay", "cause", "street"), later.head(2)):
        assert study.export(table, "cause").left_out == 0


def test_rows_that_cannot_be_checked_are_counted(study_of, file):
    assert "could not be checked" in study_of().export(file.select("Stay", "cause"), "cause").notes[0]
    (note,) = study_of().export(file.select("Stay", "cause", pl.when(at >= 9).then("Born")), "cause").notes
    assert (note.code, note.endswith(": 9.")) == ("some-unchecked", True)
    cut_short = study_of().export(file.select("Stay", "cause", pl.col("postcode").str.head(2)), "cause")
    assert [note.code for note in cut_short.notes] == ["rows-unchecked"]
    other_meaning = file.select("Stay", "cause", street=pl.lit("1 Hospital Road"))
    assert stop(study_of(), other_meaning).facts == {"field": "street"}
    assert study_of().export(other_meaning, "cause", without=["street"]).people == 1200


def test_a_number_that_moves_with_the_id_vouches_for_nothing(study_of, file):
    together = file.select(pl.col("Stay", "MRN").shift(), "cause", "Born").drop_nulls()
    assert stop(study_of(), together).code == "ids-misplaced"
    by_person = Study(file.head(300), reading=READING | {"id_column": "MRN"})
    assert stop(by_person, together.head(299).drop("Stay")).code == "ids-misplaced"
    assert by_person.export(file.head(300).select("MRN", "cause"), "cause").notes[0].code == "rows-unchecked"


@pytest.mark.parametrize("columns", [["MRN"], ["Born", "postcode"]])
def test_a_few_rows_without_names_are_known_by_being_other_peoples(study_of, file, columns):
    table = file[[0, 600, *range(1, 600)]].select("Stay", "cause", *columns)
    assert stop(study_of(), shifted(table, 0, 2)).code == "rows-of-others"
