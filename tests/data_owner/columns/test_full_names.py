"""Titles in a column of full names are those that cleaning knows."""

import pytest

from data_owner.columns.full_names import split_name
from data_owner.columns.vocabulary import LEADING_TITLES, TITLES


@pytest.mark.parametrize("title", [*map(str.title, TITLES + LEADING_TITLES), "Señora", "Dott.ssa", "Mstr", "Sr."])
def test_no_title_becomes_a_given_name(title):
    for name in (f"{title} Anna Maria Berg", f"Berg, {title} Anna Maria", f"Berg, Anna Maria, {title}"):
        assert split_name(name)[:2] == (["Anna", "Maria"], ["Berg"])


@pytest.mark.parametrize(
    ("name", "given", "surname"),
    [
        ("Tom Master", ["Tom"], ["Master"]),
        ("Master, Tom", ["Tom"], ["Master"]),
        ("MASTER Tom", ["Tom"], ["MASTER"]),
        ("Doctor T.", ["T."], ["Doctor"]),
        ("Master Jr, Tom", ["Tom"], ["Master"]),
        ("Dr Doctor", [], ["Doctor"]),
        ("Diop, Dame", ["Dame"], ["Diop"]),
        ("Lee, Mrs Senora", ["Senora"], ["Lee"]),
        ("Berg, Madame", [], ["Berg"]),
        ("Tom Roy Senior", ["Tom", "Roy"], ["Senior"]),
    ],
)
def test_a_title_that_is_also_a_name_stays_where_it_is_one(name, given, surname):
    assert split_name(name)[:2] == (given, surname)
