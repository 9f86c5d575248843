"""An owner's own duplicates: in one file, and between a top-up and what the home has kept of earlier files."""

from dataclasses import replace
from types import SimpleNamespace

import polars as pl
import pytest

from data_owner.encoding import encoding_of
from data_owner.messages.errors import ignore
from data_owner.project.source import Source
from data_owner.project.study_tables import StudyTables, read_tables
from data_owner.project.top_ups import TopUp
from data_owner.reading import ReadOptions, as_input
from protocol.schema import Schema
from protocol.terms import Terms
from tests.data_owner.checks.crowds import crowd
from tests.data_owner.encoding.test_resending import CROWD, DANIEL, FIELDS, KEY

NUMBER = {"health_no": "4817263540"}
in_one_file_or_two = pytest.mark.parametrize("is_top_up", [False, True])


class Study:
    def __init__(self, fields=FIELDS, others=CROWD):
        schema = Schema(fields=fields)
        terms = Terms(**encoding_of(schema).terms(), result="keys", standing=True)
        self.agreement = SimpleNamespace(record_schema=schema, terms=terms)
        self.tables, self.others = read_tables(None, None), others

    def send(self, *, replace=False, **rows):
        """The ID of each of these rows' carriers. The other people are in the first file, and in one that replaces."""
        frame = pl.DataFrame([row | {"id": one} for one, row in rows.items()])
        others = self.others if replace or self.tables.records.is_empty() else self.others.clear()
        frame = pl.concat([frame, others], how="diagonal_relaxed")
        top_up = TopUp(Source(as_input(frame), ReadOptions()), self.tables, self.agreement, KEY, replaces=replace)
        revision = top_up.revise(top_up.encode(KEY, ignore, KEY.hex()))
        self.tables = StudyTables(revision.records, revision.absent, revision.set_aside, None)
        ids = dict(revision.records.select("ref", "id").rows())
        carriers = {one: ids[carrier or ref] for one, ref, carrier in revision.records["id", "ref", "carrier"].rows()}
        assert all(carriers.pop(one) == one for one in self.others["id"])
        return carriers


def are_one(first, second, is_top_up, **options):
    study = Study(**options)
    if is_top_up:
        study.send(a=first)
    carriers = study.send(b=second) if is_top_up else study.send(a=first, b=second)
    return carriers["a"] == carriers["b"]


@in_one_file_or_two
@pytest.mark.parametrize(
    "change",
    [
        {},
        {"given_name": "Danniel"},
        {"given_name": "Okonkwo", "surname": "Daniel"},
        {"given_name": None},
        {"surname": "Whitfield"},
        {"birth_date": "1961-04-19"},
        {"postcode": "90577"},
        {"given_name": "Sonny", **NUMBER},
    ],
    ids=str,
)
def test_a_person_under_two_ids_has_one_carrier(change, is_top_up):
    assert are_one(DANIEL | NUMBER, DANIEL | change, is_top_up)


@in_one_file_or_two
@pytest.mark.parametrize(
    "relative",
    [
        {"given_name": "Martin"},
        {"given_name": "Daniela", "sex": "F"},
        {"given_name": "Danial", "health_no": "4817263541"},
        {"given_name": "Okonkwo", "surname": "Martin"},
        {"given_name": "Ruth", "sex": "F", "birth_date": "1963-11-02", **NUMBER},
        {"birth_date": "1989-12-03"},
        {"birth_date": "1988-04-17"},
        {"health_no": "4209958176"},
        {"given_name": None, "birth_date": None},
    ],
    ids=str,
)
def test_twins_spouses_and_a_son_of_the_same_name_stay_apart(relative, is_top_up):
    assert not are_one(DANIEL | NUMBER, DANIEL | relative, is_top_up)


@in_one_file_or_two
def test_twins_with_one_short_form_stay_apart_and_a_longer_name_joins_its_short_one(is_top_up):
    for other, expected in ("Maria Carmen", False), ("Maria", True), ("Maria Isabell", True):
        assert are_one(DANIEL | {"given_name": "Maria Isabel"}, DANIEL | {"given_name": other}, is_top_up) == expected


@in_one_file_or_two
def test_a_birth_date_in_three_fields_tells_a_son_from_a_duplicate(is_top_up):
    parts = {"birth_year": pl.col("birth_date").str.head(4), "birth_month": pl.col("birth_date").str.slice(5, 2)}
    parts["birth_day"] = pl.col("birth_date").str.tail(2)
    fields = {name: FIELDS[name] for name in ("given_name", "surname", "postcode")} | dict.fromkeys(parts, "code")
    options = {"fields": fields, "others": CROWD.with_columns(**parts).drop("birth_date")}
    dates = "1901-04-17", "1901-04-19", "1870-04-17"
    father, slip, son = pl.DataFrame([DANIEL | {"birth_date": day} for day in dates]).with_columns(**parts).to_dicts()
    assert are_one(father, slip, is_top_up, **options)
    assert not are_one(father, son, is_top_up, **options)


def test_a_row_without_a_given_name_joins_neither_of_two_twins():
    study = Study()
    study.send(a=DANIEL, b=DANIEL | {"given_name": "Martin"})
    assert study.send(c=DANIEL | {"given_name": None}) == {"a": "a", "b": "b", "c": "c"}


def test_a_given_name_and_a_birth_date_are_not_enough_among_many():
    fields = {name: FIELDS[name] for name in ("given_name", "surname", "birth_date")}
    assert not are_one(DANIEL, DANIEL | {"surname": "Whitfield"}, False, others=crowd(5000), fields=fields)


def test_the_fullest_of_new_duplicates_carries_unless_another_was_sent_before():
    assert Study().send(a=DANIEL, b=DANIEL | NUMBER) == {"a": "b", "b": "b"}
    study = Study()
    study.send(a=DANIEL)
    assert study.send(b=DANIEL | NUMBER) == {"a": "a", "b": "a"}


@pytest.mark.parametrize("corrected", ["a", "b"])
def test_a_correction_parts_twins_and_a_move_does_not_part_duplicates(corrected):
    study = Study()
    study.send(a=DANIEL)
    study.send(b=DANIEL)
    assert study.send(**{corrected: DANIEL | {"postcode": "90577"}}) == {"a": "a", "b": "a"}
    assert study.send(**{corrected: DANIEL | {"given_name": "Martin"}}) == {"a": "a", "b": "b"}


def test_people_who_differ_in_a_required_field_stay_apart_even_with_one_number():
    fields, other = FIELDS | {"birth_date": {"kind": "date", "required": True}}, {"birth_date": "1961-04-19"}
    assert not are_one(DANIEL | NUMBER, DANIEL | NUMBER | other, False, fields=fields)


def test_a_row_of_release_2_is_found_by_an_equal_encoding():
    study = Study()
    study.send(a=DANIEL)
    records = study.tables.records
    study.tables = replace(study.tables, records=records.with_columns(traces=pl.lit(None, records["traces"].dtype)))
    assert study.send(b=DANIEL) == {"a": "a", "b": "a"}
