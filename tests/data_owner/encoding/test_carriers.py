"""An owner's own duplicates, and whom a study with match keys sends."""

import numpy as np
import polars as pl
import pytest

from data_owner.encoding import encoding_of
from data_owner.encoding.files import encode_file
from data_owner.encoding.interface import Earlier, Roles
from data_owner.reading import ReadOptions, as_input
from protocol.schema import Schema
from tests.data_owner.checks.crowds import crowd

KEY = bytes(32)
FIELDS = {"given_name": "name", "surname": "name", "birth_date": "date", "sex": "category"}
FIELDS |= {"postcode": "code", "health_no": "code"}
CROWD = crowd(300)
DANIEL = {"given_name": "Daniel", "surname": "Okonkwo", "birth_date": "1961-04-17", "sex": "M", "postcode": "48213"}
NUMBER = {"health_no": "4817263540"}


def arrays(rows, others=CROWD, fields=FIELDS):
    """The encoding, and the signatures, people and refs of these rows followed by the others."""
    frame = pl.concat([pl.DataFrame(rows), others], how="diagonal_relaxed").select(*fields).with_row_index("id")
    file = encode_file(as_input(frame), schema := Schema(fields=fields), KEY, ReadOptions())
    assert file.ids.to_list() == [str(row) for row in range(frame.height)]
    refs = np.random.default_rng(0).integers(0, 256, (frame.height, 16), np.uint8)
    return encoding_of(schema), (file.filters, file.people, refs)


def first_choice(*rows, **options):
    encoding, file = arrays(list(rows), **options)
    nobody = np.zeros(len(file[2]), bool)
    return encoding.choose(*file, KEY, Earlier(nobody, nobody, nobody, nobody.astype(np.uint8)))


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
def test_a_person_under_two_ids_has_one_carrier(change):
    carriers = first_choice(DANIEL | NUMBER, DANIEL | change).carriers
    assert carriers[0] == carriers[1]
    assert len(set(carriers)) == len(carriers) - 1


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
def test_twins_spouses_and_a_son_of_the_same_name_stay_apart(relative):
    carriers = first_choice(DANIEL | NUMBER, DANIEL | relative).carriers
    assert len(set(carriers)) == len(carriers)


def test_a_row_without_a_given_name_does_not_join_twins():
    daniel, nameless, martin = first_choice(*(DANIEL | {"given_name": name} for name in ("Daniel", None, "Martin")))[1][
        :3
    ]
    assert daniel != martin
    assert nameless == 1


def test_a_given_name_and_a_birth_date_are_not_enough_among_many():
    fields = {name: FIELDS[name] for name in ("given_name", "surname", "birth_date")}
    choice = first_choice(DANIEL, DANIEL | {"surname": "Whitfield"}, others=crowd(5000), fields=fields)
    assert choice.carriers[:2].tolist() == [0, 1]


def test_the_fullest_of_new_duplicates_carries_unless_another_was_sent_before():
    encoding, file = arrays([DANIEL, DANIEL | NUMBER])
    assert first_choice(DANIEL, DANIEL | NUMBER).carriers[:2].tolist() == [1, 1]
    was_sent = np.arange(302) != 1
    choice = encoding.choose(*file, KEY, Earlier(was_sent, was_sent, was_sent, np.full(302, 100, np.uint8)))
    assert choice.carriers[:2].tolist() == [0, 0]
    assert np.flatnonzero(choice.is_sent).tolist() == [1]


@pytest.mark.parametrize(("given_name", "fields"), [("Martin", list(FIELDS)), ("Daniel", ["given_name", "surname"])])
def test_a_namesake_who_lost_all_tags_is_sent_again_once_the_other_has_left_but_a_twin_is_not(given_name, fields):
    options = {"others": crowd(2500), "fields": {name: FIELDS[name] for name in fields}}
    before = first_choice(DANIEL, DANIEL | {"given_name": given_name}, **options)
    assert before.carriers[:2].tolist() == [0, 1]
    encoding, file = arrays([DANIEL], **options)
    everybody = np.ones(2501, bool)
    choice = encoding.choose(*file, KEY, Earlier(everybody, everybody, everybody, np.delete(before.own, 1)))
    assert np.flatnonzero(choice.is_sent).tolist() == [0] * (given_name == "Daniel")


def test_a_top_up_has_the_decoys_of_the_whole_file():
    twins = CROWD[:100].with_columns(given_name=CROWD[100:200]["given_name"], health_no=None)
    encoding, file = arrays(twins.to_dicts())
    top_up = encoding.upload(*file, (KEY, KEY), roles=Roles(np.arange(400) < 50, np.ones(400, bool)))
    assert sum(top_up.decoys.patterns.values()) >= 100
    assert top_up.decoys == encoding.upload(*file, (KEY, KEY)).decoys


def test_a_newcomer_gets_no_tag_of_an_earlier_person_with_whom_it_would_share_them():
    def tags(rows, roles=None):
        encoding, file = arrays(rows)
        ref_key = bytes([len(rows)]) * 32  # or the first row's dummies would be equal too
        records = encoding.upload(*file, (KEY, ref_key), roles=roles).records(np.array([0]))
        return set(records[:, :96].copy().view("V6").ravel().tolist())

    earlier, both = tags([DANIEL]), [DANIEL | {"given_name": "Daniela", "sex": "F"}, DANIEL]
    assert earlier & tags(both)
    assert not earlier & tags(both, Roles(np.arange(302) == 0, np.ones(302, bool)))


def test_twins_with_one_short_form_stay_apart_and_a_longer_name_joins_its_short_one():
    def are_one(*names):
        return len(set(first_choice(*(DANIEL | {"given_name": name} for name in names)).carriers[:2])) == 1

    assert not are_one("Maria Isabel", "Maria Carmen")
    assert are_one("Maria Isabel", "Maria")
    assert are_one("Maria Isabel", "Maria Isabell")


def test_people_who_differ_in_a_required_field_stay_apart_even_with_one_identifier():
    fields = FIELDS | {"birth_date": {"kind": "date", "required": True}}
    carriers = first_choice(DANIEL | NUMBER, DANIEL | NUMBER | {"birth_date": "1981-04-17"}, fields=fields).carriers
    assert carriers[0] != carriers[1]
