"""Wrong files are stopped, do no lasting harm if they are forced, and ordinary ones pass. Also the register."""

import copy
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from data_owner import InputError
from data_owner.encoding.files import EncodedRows
from data_owner.project import register, withdrawals
from data_owner.project.plan import Plan
from data_owner.project.revision import revise
from data_owner.project.study_tables import StudyTables, read_tables
from protocol.schema import Schema
from protocol.terms import Terms
from tests.data_owner.checks.crowds import admissions, crowd, every, saved
from tests.data_owner.project.studies import FIELDS, REF_KEY, Study, stops

PEOPLE, STRANGERS = crowd(200), crowd(200, seed=5).with_columns(id="N" + pl.col("id"))
ADMISSIONS = admissions(PEOPLE[:60])
MOVED = PEOPLE.with_columns(postcode=pl.when(every(5)).then(pl.lit("99123")).otherwise("postcode"))
WITHDRAWN = ["R3", "R50", "R199"]
FILTERS = Schema(fields=FIELDS, encoding={"profile": "filters"})


@pytest.fixture(scope="module", params=["match keys", "filters", "release 2"])
def _study(request):
    study = Study(PEOPLE, Schema(fields=FIELDS) if request.param == "match keys" else FILTERS)
    study.link(MOVED)
    if request.param == "release 2":
        study.as_release_2()
    study.withdraw(WITHDRAWN)
    return study


@pytest.fixture
def study(_study):
    return copy.copy(_study)


def under(ids, rows):
    return rows.with_columns(id=pl.Series(ids))


ACCIDENTS = {
    "shifted": (under(MOVED["id"][:70], MOVED[1:71]), False, "ids-reused"),
    "cut short": (MOVED[:150], True, "drops-many"),
    "another source": (
        under([f"H{at}" for at in range(150)], pl.concat([MOVED[:60], STRANGERS[:90]])),
        False,
        "other-source",
    ),
    "one reused": (under(["R7"], STRANGERS[:1]), False, "ids-reused"),
    "withdrawn reused": (under(WITHDRAWN, STRANGERS[:3]), False, "ids-reused"),
    "last year's": (PEOPLE.reverse(), True, "sent-before"),
}


@pytest.mark.parametrize("accident", ACCIDENTS)
def test_a_wrong_file_is_stopped_and_if_it_is_forced_the_right_one_restores_every_ref(study, accident):
    file, is_whole, stop = ACCIDENTS[accident]
    before, unit, tables = study.refs, study.unit, study.tables
    numbers = dict(MOVED.select("id", "health_no").rows())
    holders = {ref: numbers[id] for id, ref in before.items()}

    revision = study.link(file, is_whole)
    assert stop in stops(revision)
    numbers |= dict(file.select("id", "health_no").rows())
    assert all(holders.get(ref, numbers[id]) == numbers[id] for id, ref in study.refs.items())
    left_out = file.filter(~pl.col("id").is_in(list(study.refs)))
    assert left_out.equals(file.join(PEOPLE.filter(pl.col("id").is_in(WITHDRAWN)), on="health_no", how="semi"))

    undone = copy.copy(study)
    undone.tables, undone.unit = register.undone(tables, study.tables, REF_KEY), unit
    study.link(MOVED, replace=True)
    for repaired in (study, undone):
        assert (repaired.refs, repaired.unit) == (before, unit)
        assert stop in stops(repaired.revise(file, is_whole)[0])
        repaired.withdraw(["R7", "R20"])
        assert set(repaired.named.refs) == {before["R7"], before["R20"]}


def test_a_column_sorted_alone_lost_person_values_and_exchanged_twins_are_stopped():
    twins = pl.concat([PEOPLE[:60], PEOPLE[:1].with_columns(id=pl.lit("T0"), given_name=pl.lit("Wanda"))])
    study = Study(twins, Schema(fields={name: FIELDS[name] for name in FIELDS if name != "health_no"}))
    assert stops(study.revise(under(["T0", "R0"], twins[[0, -1]]))[0]) == ["ids-reused"]
    assert stops(study.revise(twins.with_columns(pl.col("given_name").shift(1, fill_value="Ann")))[0]) == [
        "many-changed"
    ]
    blank = ADMISSIONS.with_columns(MRN=pl.when(every(10)).then("MRN"))
    assert "person-values-lost" in stops(Study(ADMISSIONS, person_column="MRN").revise(blank)[0])


def test_ordinary_files_pass(study):
    married = MOVED[10:13].with_columns(surname=pl.lit("Okafor"), postcode=pl.lit("70707"))
    assert study.link(pl.concat([married, STRANGERS[:80]])).plan == Plan(new=80, corrected=3, unchanged=194)
    whole = pl.concat([MOVED[6:10], married, MOVED[13:], STRANGERS[:90]])
    assert study.link(whole, replace=True).plan == Plan(new=10, dropped=5, unchanged=272, left_out=2)
    assert study.link(whole, replace=True).plan == Plan(unchanged=282, left_out=2)
    assert study.link(MOVED[:3]).plan == Plan(new=3, unchanged=282)
    assert stops(study.link(PEOPLE[5:6], sent_before=True)) == ["sent-before"]


def test_a_tiny_study_may_lose_somebody_but_not_most():
    study = Study(PEOPLE[:6])
    assert stops(study.revise(PEOPLE[1:8], replace=True)[0]) == []
    assert stops(study.revise(PEOPLE[:2], replace=True)[0]) == ["drops-many"]


def test_a_text_that_breaks_off_is_stopped_however_little_it_lacks(tmp_path):
    study, path = Study(PEOPLE), saved(tmp_path, PEOPLE)
    text = path.read_bytes()
    line = len(text.splitlines()[-1]) + 1
    for end, is_whole, expected in [
        (-1, True, []),
        (-line, True, []),
        (-30, False, ["cut-short"]),
        (-line - 3, True, ["cut-short"]),
    ]:
        path.write_bytes(text[:end])
        assert stops(study.revise(path, is_whole)[0]) == expected


def twin_of(row, id):
    return row.with_columns(id=pl.lit(id), given_name=pl.lit("Wilhelmina"), health_no=pl.lit(None, pl.String))


def test_a_withdrawn_person_stays_out_under_a_new_id_and_a_twin_comes_in():
    study = Study(PEOPLE)
    study.withdraw(["R3"])
    married = PEOPLE[3].with_columns(id=pl.lit("new"), surname=pl.lit("Okafor"), postcode=pl.lit("70707"))
    revision = study.link(pl.concat([twin_of(PEOPLE[3], "twin"), married]))
    assert revision.plan == Plan(new=1, unchanged=199, left_out=1)
    assert [note.facts["rows"] for note in revision.notes if note.code == "left-out"] == [[3]]
    assert "twin" in study.refs


def test_twins_whose_ids_are_swapped_keep_their_refs():
    study = Study(rows := pl.concat([PEOPLE, twin_of(PEOPLE[3], "twin")]))
    before = study.refs
    study.link(under(["twin", "R3"], rows[[3, 200]]))
    assert (study.refs["twin"], study.refs["R3"]) == (before["R3"], before["twin"])


@pytest.mark.parametrize("merged", [{"71": "75"}, {"70": "74"}, {"73": "70"}])
def test_two_patients_under_one_number_keep_their_refs(merged):
    study = Study(ADMISSIONS, person_column="MRN")
    before, wrong = study.refs, ADMISSIONS.with_columns(pl.col("MRN").replace(merged))
    (value,) = merged.values()
    for file in (wrong.filter(MRN=value), wrong):
        revision = study.link(file)
        assert (revision.plan, study.refs) == (Plan(unchanged=60), before)
        assert "not-one-person" in [note.code for note in revision.notes]
    with pytest.raises(InputError, match="given to different people"):
        study.withdraw([value])
    assert (study.link(ADMISSIONS, replace=True).plan, study.refs) == (Plan(unchanged=60), before)
    assert study.withdraw([value]).people == 1


def test_people_who_take_each_others_ids_count_as_corrected(study):
    plan = study.revise(under(MOVED["id"][10:30].reverse(), MOVED[10:30]))[0].plan
    assert replace(plan, stops=()) == Plan(corrected=20, unchanged=177)


def test_external_filters_keep_their_refs_when_their_places_shift():
    filters = np.random.default_rng(0).integers(0, 256, (40, 32), np.uint8)
    terms = Terms(filter_bits=256, result="keys", standing=True)

    def link(tables, some):
        rows = pl.DataFrame({"reason": pl.repeat(None, len(some), dtype=pl.String, eager=True)}).with_row_index("row")
        encoded = EncodedRows(None, rows.with_columns(id=pl.col("row").cast(pl.String)), some, [])
        return revise(tables.records, tables.absent, encoded, REF_KEY, terms, replace=True)

    first = link(read_tables(None, None), filters)
    named = withdrawals.find_people(["20"], StudyTables(first.records, first.absent, first.set_aside, None), REF_KEY)
    later = withdrawals.removing(named, first.records, REF_KEY)
    assert filters[20].tobytes() not in later.absent["sample"][0]
    shifted = link(later, filters[1:])
    assert (stops(shifted), shifted.left_out, len(shifted.variants)) == (["ids-reused"], 1, 0)
    assert shifted.records["ref"].equals(later.records["ref"][1:])


def test_an_old_list_does_not_withdraw_the_next_holder_of_an_id():
    study = Study(PEOPLE)
    study.link(PEOPLE[1:], replace=True)
    assert study.withdraw(["R0", "R1"]).people == 2
    assert (study.named.people, study.named.ids) == (2, ["R1", "R0"])
    study.link(under(["R1"], STRANGERS[:1]))
    with pytest.raises(InputError, match="given to different people"):
        study.withdraw(["R0", "R1"])
    assert [study.withdraw(["Current", "R0", "R1"]).people for _ in range(2)] == [1, 0]
    assert study.named.unknown == []
    with pytest.raises(InputError, match="given to different people"):
        study.readmit(["R1"])


def test_somebody_is_let_back_in_though_their_duplicate_stays_withdrawn():
    study = Study(rows := pl.concat([PEOPLE, under(["again"], PEOPLE[3])]))
    study.withdraw(["R3", "again"])
    study.readmit(["R3"])
    assert study.link(rows).plan == Plan(new=1, unchanged=199, left_out=1)
    assert "R3" in study.refs


@pytest.mark.parametrize("reading", [{}, {"person_column": "MRN"}])
def test_an_old_or_empty_copy_of_the_home_catches_up_from_the_notes(reading):
    study = Study(ADMISSIONS[:100], **reading)
    old, notes = copy.copy(study), [register.changes(None, study.tables, REF_KEY)]
    latest = pl.concat([under(["A0"], admissions(STRANGERS[:1], most=1).with_columns(MRN=pl.lit("9"))), ADMISSIONS[3:]])

    for step in (
        lambda: study.link(ADMISSIONS),
        lambda: study.withdraw(["A5"]),
        lambda: study.readmit(["A5"]),
        lambda: study.withdraw(["A9", "A120"]),
        lambda: study.link(latest, replace=True),
    ):
        before = study.tables
        step()
        notes.append(register.changes(before, study.tables, REF_KEY))
    assert register.changes(study.tables, study.tables, REF_KEY) == b""

    empty, whole = (
        replace(read_tables(None, None), first=old.tables.first),
        register.changes(None, study.tables, REF_KEY),
    )
    for tables, missed in [(old.tables, notes[1:]), (old.tables, notes), (empty, notes), (old.tables, [whole])]:
        other = copy.copy(old)
        other.tables, other.unit = register.caught_up(tables, missed, REF_KEY), {}
        assert register.withdrawn_refs(other.tables).equals(register.withdrawn_refs(study.tables))
        assert "drops-many" in stops(other.revise(ADMISSIONS[:30], replace=True)[0])
        plan = other.link(latest, replace=True).plan
        assert (replace(plan, left_out=0), other.refs) == (Plan(unchanged=len(study.unit)), study.refs)


def test_an_undo_keeps_a_withdrawal_that_was_made_under_another_ref():
    second = ADMISSIONS.filter(MRN="70").with_columns(id=pl.lit("B0"), MRN=pl.lit("900"))
    study = Study(pl.concat([ADMISSIONS, second]), person_column="MRN")
    before, refs = study.tables, study.refs
    study.link(second.with_columns(MRN=pl.lit("70")))
    study.withdraw(["70"])
    undone = register.undone(before, study.tables, REF_KEY)
    assert undone.records.height == ADMISSIONS.height - 1
    assert refs["B0"] in register.withdrawn_refs(undone)


def test_an_undo_withdraws_the_ref_that_a_withdrawn_person_had_left_to_a_twin():
    study = Study(PEOPLE)
    before, refs = study.tables, study.refs
    study.link(pl.concat([twin_of(PEOPLE[3], "R3"), under(["new"], PEOPLE[3].with_columns(health_no=pl.lit("")))]))
    assert study.refs["R3"] == refs["R3"]
    study.withdraw(["new"])
    assert refs["R3"] in register.withdrawn_refs(register.undone(before, study.tables, REF_KEY))


def test_a_file_that_parted_a_withdrawn_person_from_a_twin_cannot_be_undone():
    twin = twin_of(ADMISSIONS[0], "twin")
    study = Study(pl.concat([ADMISSIONS, twin]), person_column="MRN")
    before = study.tables
    study.link(twin.with_columns(MRN=pl.lit("900")))
    study.withdraw(["900"])
    with pytest.raises(InputError, match="somebody who has withdrawn"):
        register.undone(before, study.tables, REF_KEY)


def test_the_ids_of_an_undone_file_go_to_the_people_who_really_have_them(study):
    before, unit, new = study.tables, study.unit, STRANGERS[:30]
    study.link(under(new["id"][:29], new[1:]))
    wrong = study.refs
    study.tables, study.unit = register.undone(before, study.tables, REF_KEY), unit
    study.withdraw(["NR9"])
    assert study.link(new).plan == Plan(new=29, unchanged=197, left_out=1)
    assert ("NR9" in study.refs, study.refs["NR5"]) == (False, wrong["NR4"])
    study.withdraw(["NR5"])
    assert study.named.refs.to_list() == [wrong["NR4"]]
