from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from data_owner.checks import examine
from data_owner.reading import as_input, load_schema, read_options
from data_owner.reports.groups import (
    FEWEST_NAMED,
    OTHERS,
    SMALL,
    by_columns,
    by_traits,
    rate,
    rates_by_group,
    told,
    wilson,
)
from tests.data_owner.checks.crowds import admissions, crowd, every

SCHEMA = load_schema({"fields": {"given_name": "name", "surname": "name", "birth_date": "date", "sex": "category"}})


def examined(frame, **reading):
    return examine(as_input(frame), SCHEMA, read_options(**reading))


@given(st.integers(1, 5000), st.floats(0, 1))
def test_the_interval_is_wilsons(people, share):
    found = round(share * people)
    assert wilson(found, people) == pytest.approx(binomtest(found, people).proportion_ci(method="wilson"), abs=1e-4)


@given(st.integers(FEWEST_NAMED, 500))
def test_all_small_counts_of_a_group_look_alike(people):
    assert len({rate("a", found, people) for found in range(SMALL)}) == 1
    assert len({rate("a", people - missed, people) for missed in range(SMALL)}) == 1
    assert rate("a", 0, people).share is rate("a", people, people).share is None


@given(st.integers(2 * SMALL, 5000))
def test_no_small_difference_from_a_total_shows(total):
    assert len({told(total - missed, total) for missed in range(1, SMALL)}) == 1
    assert told(total - SMALL, total) == f"{total - SMALL:,}"


def test_a_value_is_named_only_if_many_people_share_it():
    people = crowd(300).with_columns(
        clinic=pl.when(pl.int_range(300) < FEWEST_NAMED - 1).then(pl.lit("rare")).when(every(2)).then(pl.lit("east"))
    )
    one_patient = people[[299] * 60].with_columns(id=pl.format("X{}", pl.int_range(60)), clinic=pl.lit("private"))
    for frame, reading in ((pl.concat([people, one_patient]), {}), (admissions(people), {"person_column": "MRN"})):
        found = examined(frame, **reading)
        (groups,) = by_columns(found.population, found.table, ["clinic"]).values()
        assert set(groups["group"]) == {"east", "Not known", OTHERS}


def test_a_date_is_named_only_as_exactly_as_the_file_shows_it():
    dates = pl.when(every(2)).then(pl.lit("2015-03-07")).otherwise(pl.lit("2016-11-21"))
    found = examined(crowd(100).with_columns(admitted=dates))
    table = replace(found.table, shown={found.table.headers.index("admitted"): lambda cells: cells.str.head(4)})
    (groups,) = by_columns(found.population, table, ["admitted"]).values()
    assert set(groups["group"]) == {"2015", "2016"}


def test_people_are_counted_once_and_a_biased_group_stands_out():
    people = crowd(3000).with_columns(pl.when(~every(10)).then("sex"))
    found = examined(admissions(people), person_column="MRN")
    traits = found.population.traits
    is_missed = (every(7) & (pl.col("year") < 1950)) | (pl.col("record") % 50 == 0)
    rates = rates_by_group(by_traits(found), traits.select("person", found=~is_missed))
    assert [(one.group, one.people) for one in rates["Missing fields"]] == [("None missing", 2700), ("sex", 300)]
    assert {(title, one.group) for title, own in rates.items() for one in own if one.is_low} == {
        ("Decade of birth", "1930s"),
        ("Decade of birth", "1940s"),
    }
