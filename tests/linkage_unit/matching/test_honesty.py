"""Files on which a confident answer would be a wrong one: repeated rows, equal and thin records, and relatives."""

from functools import cache
from random import Random

import numpy as np
import pytest

from tests.linkage_unit.matching.cohorts import encoded, link_encoded, linked, population, rows

PEOPLE = population()
LEFT, RIGHT = rows(PEOPLE[:1000]), rows(PEOPLE[400:1400], 0.2)
PLANTED, OTHERS = PEOPLE[2000:2050], PEOPLE[3000:3050]


def assert_sound(found, within=0.02):
    assert found.outcome.false_link_share == pytest.approx(found.false_share, abs=within)


@cache
def repeated(first, copies, error_rate, seed):
    return rows(PEOPLE[first : first + 500], error_rate, lambda _: copies, seed)


@pytest.mark.parametrize(("copies", "error_rate"), [(2, 0), (16, 0), (2, 0.1), (16, 0.1)])
@pytest.mark.parametrize(("version", "shared"), [(1, 50), (2, 50), (2, 500)])
def test_repeated_rows_get_a_sound_threshold_and_estimate(copies, error_rate, version, shared):
    files = encoded(repeated(0, copies, error_rate, 0), repeated(500 - shared, copies, error_rate, 1), version=version)
    for pairs in ("one-to-one", "all"):
        found = link_encoded(*files, pairs=pairs)
        assert found.is_true.sum() >= 0.95 * shared * copies ** (2 if pairs == "all" else 1)
        assert found.false_share < 0.02
        assert_sound(found)


def test_repeated_rows_of_which_some_lack_a_field_are_not_taken_for_close_non_matches():
    left, right = (
        rows(people, copies=lambda _: 3) + [row | {"birth_date": ""} for row in rows(people, 0.02, seed=seed)[::2]]
        for seed, people in enumerate((PEOPLE[:1000], rows(PEOPLE[400:1400], 0.2)))
    )
    found = linked(left, [row | {"street": ""} if number % 3 == 0 else row for number, row in enumerate(right)])
    assert found.is_true.sum() >= 0.97 * 600 * 3.5
    assert_sound(found)


@pytest.mark.parametrize("error_rate", [0, 0.1])
def test_a_few_people_with_a_thousand_rows_hide_nobody(error_rate):
    def copies(person):
        return 1000 if person["person"] % 250 == 0 else 1 + person["person"] % 3

    files = encoded(rows(PEOPLE[:800], error_rate, copies), rows(PEOPLE[600:1400], error_rate, copies, 1))
    for pairs in ("one-to-one", "all"):
        found = link_encoded(*files, pairs=pairs)
        assert len(set(found.left[found.is_true])) >= 0.97 * 200
        assert found.false_share < 0.02
        assert_sound(found)


def test_a_few_people_with_many_equal_rows_are_not_taken_for_placeholders():
    def copies(person):
        return 30 if person["person"] % 40 == 0 else 1

    found = linked(rows(PEOPLE[:1000], 0, copies), rows(PEOPLE[900:1900], 0, copies), version=1)
    assert found.outcome.caveats == ()
    assert_sound(found, within=0.05)


def unidentified(count, first, **values):
    return [dict.fromkeys(PEOPLE[0], "") | {"person": -first - number} | values for number in range(count)]


NO_ABODE = {"street": "no fixed abode", "postcode": "ZZ99 3VZ"}


@pytest.mark.parametrize(
    ("address", "theirs"),
    [({}, {}), (NO_ABODE, {}), (NO_ABODE, {"birth_date": "1901-01-01"})],
    ids=["thin", "full", "each owner its own"],
)
def test_the_estimate_counts_placeholders_that_encoding_1_lets_through(address, theirs):
    doe = {"given_name": "John", "surname": "Doe", "birth_date": "1900-01-01"} | address
    left, right = LEFT + unidentified(250, 1, **doe), RIGHT + unidentified(250, 1000, **doe | theirs)
    found = linked(left, right, version=1, grades=True)
    assert found.false_share > 0.25
    assert_sound(found)
    assert "equal-records" in found.outcome.caveats
    assert not found.sure[~found.is_true].any()


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("districts", [2, 20])
def test_categories_alone_are_not_trusted(version, districts):
    def categories(people):
        return [
            {"person": p["person"], "sex": p["sex"], "district": p["person"] * 7919 % 1009 % districts}
            | {"year": p["birth_date"][:4], "month": p["birth_date"][5:7]}
            for p in people
        ]

    fields = dict.fromkeys(["sex", "district", "year", "month"], "category")
    found = linked(categories(PEOPLE[:2500]), categories(PEOPLE[1500:]), fields, version)
    assert "few-fields" in found.outcome.caveats
    assert found.false_share / 2 < found.outcome.false_link_share < 2 * found.false_share


def test_clean_files_have_no_caveat_and_no_links_have_no_estimate():
    assert linked(LEFT, RIGHT).outcome.caveats == ()
    none = linked(LEFT, rows(PEOPLE[1000:2000]))
    assert (len(none.left), none.outcome.false_link_share) == (0, None)


def relatives(*shared):
    return [other | {name: one[name] for name in shared} for one, other in zip(PLANTED, OTHERS, strict=True)]


@pytest.mark.parametrize("extra", [(), ("town", "sex")])
def test_spouses_who_are_in_different_files_do_not_link(extra):
    fields = ("given_name", "surname", "birth_date", "street", "postcode", *extra)
    found = linked(LEFT + PLANTED, RIGHT + relatives("surname", "street", "town", "postcode"), fields)
    assert np.count_nonzero(found.left >= 2000) <= 5
    assert found.is_true.sum() >= 0.98 * 600


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (PLANTED, relatives("surname", "street", "postcode", "birth_date")),
        (PLANTED, relatives("given_name", "surname", "street", "postcode")),
        (
            [person | {"birth_date": "", "street": "", "postcode": ""} for person in PLANTED],
            [
                person | {"birth_date": "", "street": "", "postcode": ""}
                for person in relatives("given_name", "surname")
            ],
        ),
    ],
    ids=["twins", "namesake parents", "names alone"],
)
@pytest.mark.parametrize("threshold", ["auto", 0.7])
def test_look_alikes_are_doubtful_while_most_true_links_are_sure(ours, theirs, threshold):
    found = linked(LEFT + ours, RIGHT + theirs, grades=True, threshold=threshold)
    assert np.count_nonzero(found.sure & ~found.is_true) <= len(ours) / 5
    assert found.sure[found.is_true].mean() >= 0.7


def test_namesakes_born_on_1_january_do_not_link():
    rng = Random(3)
    given, surnames = ([person[name] for person in PLANTED[:12]] for name in ("given_name", "surname"))
    left, right = (
        [
            person
            | {"given_name": rng.choice(given), "surname": rng.choice(surnames)}
            | {"birth_date": f"{rng.randrange(1950, 2000)}-01-01"}
            for person in PEOPLE[start : start + 100]
        ]
        for start in (2000, 3000)
    )
    found = linked(LEFT + left, RIGHT + right, ("given_name", "surname", "birth_date"))
    assert np.count_nonzero(found.left >= 2000) <= 10
    assert found.is_true.sum() >= 0.96 * 600


@pytest.mark.parametrize("pairs", ["one-to-one", "all"])
def test_an_automatic_threshold_leaves_out_a_crowd_rather_than_fail(pairs):
    def crowd(first):
        doe = {"given_name": "Unbekannt", "surname": "Notaufnahme", "birth_date": "1911-11-12", "postcode": "99991"}
        return [person | {"street": f"Klinikum {-person['person']}"} for person in unidentified(900, first, **doe)]

    found = linked(LEFT + crowd(1), RIGHT + crowd(1000), version=1, max_pairs=50_000, pairs=pairs)
    assert found.is_true.sum() >= 0.98 * 600
    assert found.false_share < 0.02
    assert "crowds" in found.outcome.caveats
