"""Top-ups, held against one file of all the rows; and withdrawals. No linkage unit is needed for either."""

import random
from dataclasses import replace as replaced

import polars as pl
import pytest

from data_owner import InputError
from data_owner.messages.errors import Caution
from data_owner.project.register import withdrawn_refs
from data_owner.project.study_tables import CORRECTIONS, completed
from protocol.schema import Schema
from tests.data_owner.checks.crowds import admissions, crowd
from tests.data_owner.project.studies import FIELDS, Study, stops

PEOPLE = crowd(60)
ADMISSIONS = admissions(PEOPLE)


def cautions(revision):
    return [note.code for note in revision.notes if isinstance(note, Caution)]


@pytest.mark.parametrize("reading", [{}, {"person_column": "MRN"}])
def test_any_series_of_top_ups_gives_what_one_file_of_the_latest_rows_would(reading):
    rng, unsent = random.Random(1), ADMISSIONS.to_dicts()
    rows = {row["id"]: row for row in (unsent.pop() for _ in range(80))}
    study = Study(pl.DataFrame(list(rows.values())), **reading)
    for turn in range(8):
        edits = [{"surname": "van Dyke Lee"}, {"postcode": f"{turn}1234"}, {"MRN": None}, {"MRN": "unknown"}, {}]
        file = [row | rng.choice(edits) for row in rng.sample(list(rows.values()), 5)]
        file[0] |= rng.choice(unsent) | {"id": file[0]["id"]}  # it was somebody else's row
        if turn % 3 == 0:  # it is filed under a stranger's number
            file[1] |= {"MRN": rng.choice(unsent)["MRN"]}
        file += [unsent.pop() for _ in range(4)]
        if replace := turn == 5:
            file, rows = list(({row["id"]: row for row in [*list(rows.values())[20:], *file]}).values()), {}
        rows |= {row["id"]: row for row in file}
        study.link(pl.DataFrame(file), replace)
        study.assert_is_as(pl.DataFrame(list(rows.values())), **reading)
    again = study.link(pl.DataFrame(list(rows.values())).reverse())
    assert (len(again.variants), len(again.withdrawals)) == (0, 0)


def test_where_the_id_is_the_person_rows_join_unless_they_are_somebody_elses():
    study = Study(PEOPLE, person_column="id")
    married = PEOPLE[0].with_columns(surname=pl.lit("Okafor"))
    corrected = crowd(1, seed=9).with_columns(id=pl.lit("R1"))
    for _ in range(2):
        study.link(pl.concat([married, corrected]))
        study.assert_is_as(pl.concat([PEOPLE.filter(pl.col("id") != "R1"), married, corrected]), person_column="id")
    two = crowd(3, seed=8).with_columns(id=pl.Series(["R2", "R2", "new"]))
    assert study.link(two).set_aside["row"].len() == 2
    assert "R2" in study.refs


def test_a_spoilt_row_leaves_its_earlier_self_and_a_thin_one_joins_its_person():
    study = Study(ADMISSIONS, person_column="MRN")
    before = dict(study.unit)
    thin = ADMISSIONS[:2].with_columns(pl.lit(None, pl.String).alias(name) for name in list(FIELDS)[1:])
    revision = study.link(thin.with_columns(id=pl.Series(["A0", "new"])))
    assert revision.set_aside["reason"].to_list() == ["too little to link on"]
    assert study.unit == before
    assert study.refs["new"] == study.refs["A1"]


def test_ids_and_person_values_that_start_afresh_are_noticed():
    assert stops(Study(PEOPLE).link(crowd(20, seed=3))) == ["drops-many", "ids-reused"]
    renumbered = admissions(crowd(20, seed=3), most=1).with_columns(id="B" + pl.col("id"))
    study = Study(ADMISSIONS, person_column="MRN")
    before = study.refs
    assert stops(study.link(renumbered)) == ["ids-reused"]
    assert before.items() < study.refs.items()
    assert len(study.unit) == 60 + 20


def test_a_top_up_keeps_to_the_first_files_columns():
    renamed = ADMISSIONS.rename({"id": "stay", "surname": "family"})
    study = Study(renamed, id_column="stay", person_column="MRN", columns={"surname": "family"})
    for same in (renamed[:3].with_row_index("id"), renamed[:3].rename({"family": "surname"})):
        assert study.link(same).variants.is_empty()
    assert study.link(renamed[:3].rename({"MRN": "patient"}), person_column="patient").variants.is_empty()
    for code, file, reading in [
        ("column-changed", renamed, {"person_column": "health_no"}),
        ("column-changed", renamed, {"id_column": "MRN"}),
        ("first-column-missing", renamed.drop("MRN"), {}),
        ("first-column-missing", ADMISSIONS, {}),
        ("id-columns-differ", renamed.drop("stay"), {"id_column": "MRN"}),
    ]:
        with pytest.raises(InputError) as caught:
            study.link(file, **reading)
        assert caught.value.code == code

    study = Study(ADMISSIONS)
    with pytest.raises(InputError, match="no person column"):
        study.link(ADMISSIONS, person_column="MRN")
    study.link(ADMISSIONS, replace=True, person_column="MRN")
    study.link(ADMISSIONS[:5])
    study.assert_is_as(ADMISSIONS, person_column="MRN")


BORN = pl.col("birth_date").str.to_date()
EXCEL_DAYS = BORN.cast(pl.Int32) + 25569
IS_EARLY = (BORN.dt.day() < 10) & (BORN.dt.year() > 1965)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("born", [BORN.dt.strftime("%m/%d/%Y"), EXCEL_DAYS, BORN.dt.strftime("%d%m%y").cast(pl.Int32)])
def test_three_rows_are_read_as_they_were_in_the_first_file(version, born):
    schema = Schema(version=version, encoding={"profile": "filters"}, fields=FIELDS | {"height": "number"})
    people = crowd(400).sort(IS_EARLY, descending=True).with_row_index("at")
    people = people.with_columns(
        born.alias("birth_date"),
        given_name=pl.when(pl.col("at") % 20 == 0).then(pl.lit("NULL")).otherwise("given_name"),
        health_no=pl.when(pl.col("at") % 9 == 1).then(pl.lit("4000000001")).otherwise("health_no"),
        height=pl.when(pl.col("at") < 3).then(pl.lit("1,750")).otherwise(pl.lit("1,8")),
    )
    revision = Study(people, schema).link(people[:3])
    assert revision.variants.is_empty()


@pytest.mark.parametrize(
    ("first", "later", "reading"),
    [
        (BORN.dt.strftime("%d/%m/%Y"), BORN.dt.strftime("%m/%d/%Y"), {"date_order": "mdy"}),
        (EXCEL_DAYS, BORN.cast(pl.Int32), {"day_numbers": "unix"}),
    ],
)
def test_a_top_up_that_contradicts_the_first_file_stops_until_the_owner_speaks(first, later, reading):
    study = Study(PEOPLE.with_columns(first))
    with pytest.raises(InputError, match="Your first file"):
        study.link(PEOPLE[:12].with_columns(later))
    assert study.link(PEOPLE[:12].with_columns(later), **reading).variants.is_empty()
    assert study.link(PEOPLE[:12].with_columns(first)).variants.is_empty()


def test_a_first_file_with_stray_dates_in_both_orders_does_not_contradict_itself():
    people = crowd(800)
    strays = ["24/03/1950"] * 4 + ["03/24/1950"] * 3
    people = people.with_columns(birth_date=pl.Series([*strays, *people["birth_date"][7:]]))
    assert Study(people).link(people).variants.is_empty()


def test_an_unusual_top_up_is_not_taken_for_a_wrong_file():
    expecting = {
        "birth_date": {"kind": "date", "expect": {"years": [1930, 2005]}},
        "postcode": {"kind": "code", "expect": {"max_missing": 0.1}},
    }
    study = Study(PEOPLE, Schema(fields=FIELDS | expecting))
    few = crowd(3, seed=4).with_columns(id="N" + pl.col("id"), postcode=None)
    assert cautions(study.link(few)) == []
    newborns = crowd(30, seed=5, born=(2020, 2021)).with_columns(id="B" + pl.col("id"))
    assert study.link(newborns).variants["ref"].n_unique() == 30


def test_withdrawn_people_stay_out_under_every_name_and_dropped_ones_may_return():
    study = Study(ADMISSIONS, person_column="MRN")
    of = {value: ADMISSIONS.filter(pl.col("MRN") == value) for value in ("72", "73", "76", "77")}
    study.link(ADMISSIONS.filter(~pl.col("MRN").is_in(["76", "77"])), replace=True)
    removal = study.withdraw([of["72"]["id"][0], "73", of["76"]["id"][0]])
    assert (removal.people, len(study.named.refs)) == (3, 3)

    new_value = pl.concat([of["72"][1], of["72"][1].with_columns(id=pl.lit("B1"))]).with_columns(MRN=pl.lit("900"))
    new_ids = pl.concat([of["73"], of["76"]]).with_columns(id="B-" + pl.col("id"))
    assert study.link(pl.concat([new_value, new_ids, of["77"]])).left_out == 2 + new_ids.height
    assert study.link(pl.concat([new_value[1], new_ids]).with_columns(MRN=None)).left_out == 1 + new_ids.height
    study.link(ADMISSIONS)
    study.assert_is_as(ADMISSIONS.filter(~pl.col("MRN").is_in(["72", "73", "76"])), person_column="MRN")
    assert study.withdraw(["72"])[2:] == (0, 1)


def test_a_row_that_moves_to_a_withdrawn_person_goes_and_a_stranger_under_its_number_stays():
    stranger = crowd(1, seed=7).with_columns(MRN=pl.lit("73"))
    study = Study(rows := pl.concat([ADMISSIONS, stranger]), person_column="MRN")
    study.withdraw(ADMISSIONS.filter(pl.col("MRN") == "73")["id"][:1].to_list())
    assert study.link(rows).left_out == 4
    second = ADMISSIONS.filter(pl.col("MRN") == "70").with_columns(id=pl.lit("B0"), MRN=pl.lit("900"))
    study.link(second)
    study.withdraw(["70"])
    revision = study.link(second.with_columns(MRN=pl.lit("70")))
    assert (len(revision.withdrawals), len(revision.dropped), revision.plan.dropped) == (1, 0, 0)
    assert "B0" not in study.refs
    assert "R0" in study.refs


@pytest.mark.parametrize("dropped", ["nobody", "B0", "C0"])
def test_whoever_was_called_the_same_goes_with_somebody_who_turns_out_to_have_withdrawn(dropped):
    second = ADMISSIONS.filter(pl.col("MRN") == "70").with_columns(id=pl.lit("B0"), MRN=pl.lit("900"))
    rows = pl.concat([ADMISSIONS, second, other := crowd(1, seed=7).with_columns(id=pl.lit("C0"), MRN=pl.lit("901"))])
    study = Study(rows, person_column="MRN")
    refs = study.refs
    study.link(rows.filter(pl.col("id") != dropped), replace=True)
    study.withdraw(["70"])
    same = completed(pl.DataFrame({"ref": [refs["B0"]], "other_ref": [refs["C0"]], "is_same": True}), CORRECTIONS)
    study.tables = replaced(study.tables, corrections=same)
    revision = study.link(pl.concat([second.with_columns(MRN=pl.lit("70")), ADMISSIONS[-1:]]))
    assert {refs["B0"], refs["C0"]} <= set(withdrawn_refs(study.tables)) - set(study.unit) - set(study.refs.values())
    assert (revision.plan.dropped, cautions(revision)) == (0, ["same-go-too"])
    assert study.link(pl.concat([other, ADMISSIONS[-1:]])).left_out == 1


def test_people_who_are_grouped_anew_are_not_counted_as_withdrawn():
    study = Study(ADMISSIONS)
    revision = study.link(ADMISSIONS[1:], replace=True, person_column="MRN")
    assert (len(revision.withdrawals), len(revision.regrouped)) == (150 - 60, 150 - 60 - 1)
    assert (revision.plan.new, revision.plan.dropped, stops(revision)) == (0, 1, [])


def test_a_placeholder_is_not_withdrawn_with_the_row_that_had_it():
    rows = PEOPLE.with_columns(MRN=pl.when(pl.col("id").is_in(["R0", "R59"])).then(pl.lit("n/a")))
    study = Study(rows[:59], person_column="MRN")
    study.withdraw(["R0"])
    assert study.link(rows).left_out == 1
    assert "R59" in study.refs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_list_is_read_as_notepad_and_excel_save_it(tmp_path, encoding):
    ids = ["Müller-1", "a,b", "=1+1", "007"]
    study = Study(PEOPLE.with_columns(id=pl.Series([*ids, *PEOPLE["id"][4:]])))
    (tmp_path / "ids.txt").write_bytes(
        'ID\r\nMüller-1\r\n\r\n"a,b"\r\n\'=1+1\r\nsecret\r\n 007 \r\nR9,,\r\n,,\r\nR9'.encode(encoding)
    )
    assert study.withdraw(tmp_path / "ids.txt").people == 5
    assert study.named.unknown == [6]
    assert "(line 6)" in study.named.notes[0]
    assert "secret" not in study.named.notes[0]
    for wrong in (["7"], ["id"], ["", " "]):
        with pytest.raises(InputError, match="one ID a line"):
            study.withdraw(wrong)


def test_a_number_that_is_both_an_id_and_a_person_value_is_never_guessed_at():
    rows = PEOPLE.with_row_index("stay").with_columns(MRN=pl.col("stay") + 30)
    study = Study(rows, id_column="stay", person_column="MRN")
    for lines in (["40", "80"], ["Patient number", "40"], ["40"]):
        with pytest.raises(InputError, match="to say which"):
            study.withdraw(lines)
    study.withdraw(["Opted out this quarter", "mrn", "40", "80"])
    study.withdraw(["stay", "41"])
    assert set(rows["stay"].cast(str)) - set(study.refs) == {"10", "50", "41"}
