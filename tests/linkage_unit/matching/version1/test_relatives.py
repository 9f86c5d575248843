"""Match keys among people who share most of their values: spouses, twins and namesake parents."""

from random import Random

import numpy as np
import pytest

from linkage_bench.in_process import link_uploads
from linkage_unit.matching.clusters import cluster
from linkage_unit.matching.memory import Dataset
from protocol.schema import Schema
from tests.data_owner.encoding.version1.test_vectors import FOUR, MATCH_KEYS
from tests.linkage_unit.matching.version1.test_comparison import (
    REQUIRED_NAME,
    pairs,
    schema_with,
    strangers,
    terms_of,
    uploads,
)

PEOPLE, OTHERS = strangers(0, 300), strangers(1, 300)
SPOUSES = [[other[0], own[1], other[2], own[3]] for own, other in zip(PEOPLE, OTHERS, strict=True)]
NUMBERS = Random(2).sample(range(10**9, 10**10, 10), 300)
FIRST_250 = [(row, row) for row in range(250)]


def linked(schema, left, right):
    return link_uploads(*uploads(schema, left, right), terms_of(schema, grades=True), threads=1)


def numbered(people, step=0):
    """The people from 250 on have the number `step` after their own."""
    return [[*person, str(NUMBERS[row] + step * (row >= 250))] for row, person in enumerate(people)]


@pytest.mark.parametrize("shared", [0, 250])
def test_spouses_in_different_files_are_not_linked_and_the_owners_are_warned(shared):
    links = linked(FOUR, PEOPLE, PEOPLE[:shared] + SPOUSES[shared:])
    assert shared <= len(links.left) <= shared + 3
    assert links.outcome.caveats == ("relatives",)
    assert not links.sure[links.left >= shared].any()


def test_nor_do_they_get_one_key_in_a_study():
    sent = uploads(FOUR, PEOPLE, PEOPLE[:250] + SPOUSES[250:])
    refs = np.arange(300, dtype=">u8").repeat(2).view(np.uint8).reshape(-1, 16)
    datasets = [Dataset(name, refs, *upload) for name, upload in zip("ab", sent, strict=True)]
    keys = cluster(datasets, terms_of(FOUR, result="keys"), None, threads=1).keys
    is_same = (keys["a"] == keys["b"]).all(axis=1)
    assert is_same[:250].all()
    assert is_same[250:].sum() <= 5


def test_with_one_personal_field_they_are_linked_but_counted_as_false():
    schema = Schema(encoding=MATCH_KEYS, fields={"given": "name", "surname": "name", "street": "text"})
    left, right = ([[*row[:2], row[3]] for row in side] for side in (PEOPLE, PEOPLE[:250] + SPOUSES[250:]))
    links = linked(schema, left, right)
    assert "relatives" in links.outcome.caveats
    assert links.outcome.false_link_share == pytest.approx(np.mean(links.left >= 250), abs=0.03)
    assert not links.sure[links.left >= 250].any()


def test_an_equal_health_number_keeps_a_link_that_has_no_personal_field():
    blank = [[None, surname, None, street] for _, surname, _, street in PEOPLE[250:]]
    links = linked(schema_with(health_no="code"), numbered(PEOPLE), numbered(PEOPLE[:250] + blank))
    assert pairs(links) == [(row, row) for row in range(300)]


def test_the_estimate_allows_that_such_a_number_is_a_households():
    links = linked(schema_with(contact="code"), numbered(PEOPLE), numbered(PEOPLE[:250] + SPOUSES[250:]))
    assert links.outcome.caveats == ("relatives",)
    assert links.outcome.false_link_share == pytest.approx(np.mean(links.left >= 250), abs=0.03)


def test_households_do_not_keep_a_person_who_has_moved_from_being_linked():
    left = [*PEOPLE[:150], *SPOUSES[:150]]
    moved = [[*own[:3], other[3]] for own, other in zip(PEOPLE[:100], OTHERS[:100], strict=True)]
    links = linked(FOUR, left, [*moved, *OTHERS[150:], *SPOUSES[100:150]])
    assert len(set(pairs(links)) & {(row, row) for row in range(100)}) >= 97


def test_a_required_given_name_keeps_twins_apart_who_are_otherwise_linked_with_doubt():
    right = [*PEOPLE[:250], *([other[0], *twin[1:]] for twin, other in zip(PEOPLE[250:], OTHERS[250:], strict=True))]
    assert linked(FOUR, PEOPLE, right).sure.tolist() == [True] * 250 + [False] * 50
    assert pairs(linked(schema_with(given=REQUIRED_NAME), PEOPLE, right)) == FIRST_250


def test_twins_with_like_names_are_never_sure_if_the_name_is_required():
    twins = [
        ("ethan", "nathan"),
        ("daniel", "daniela"),
        ("kayla", "layla"),
        ("mario", "maria"),
        ("jaden", "kaden"),
    ] * 10
    left, right = (
        [*PEOPLE[:250], *([names[side], *twin[1:]] for names, twin in zip(twins, PEOPLE[250:], strict=True))]
        for side in (0, 1)
    )
    links = linked(schema_with(given=REQUIRED_NAME), left, right)
    assert links.sure[:250].all()
    assert links.sure[250:].sum() <= 5  # a name's MinHashes can all be equal by chance


def test_a_required_number_keeps_twins_with_consecutive_ones_apart():
    schema = schema_with(health_no={"kind": "code", "required": True})
    assert pairs(linked(schema, numbered(PEOPLE), numbered(PEOPLE, step=1))) == FIRST_250


def test_a_required_birth_date_keeps_a_namesake_parent_with_the_same_birthday_apart():
    parents = [[given, surname, f"{int(born[:4]) - 27}{born[4:]}", street] for given, surname, born, street in PEOPLE]
    links = linked(schema_with(dob={"kind": "date", "required": True}), PEOPLE, PEOPLE[:250] + parents[250:])
    assert pairs(links)[:250] == FIRST_250
    assert len(links.left) <= 252
