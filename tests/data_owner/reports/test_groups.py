from dataclasses import replace
from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from data_owner.checks import examine
from data_owner.reading import as_input, load_schema, read_options
from data_owner.reports.chances import bands_of, cuts_of
from data_owner.reports.groups import (
    FEWEST_NAMED,
    OTHERS,
    SMALL,
    by_columns,
    by_traits,
    in_tens,
    rate,
    rates_by_group,
    told,
    wilson,
)
from data_owner.reports.handicaps import Handicap, handicaps_by_group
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
    assert {(title, one.group) for title, own in rates.items() for one in own if one.stands_out} == {
        ("Decade of birth", "1930s"),
        ("Decade of birth", "1940s"),
    }


def handicaps(frame, linked):
    found = examined(frame, person_column="MRN")
    grouping = by_columns(found.population, found.table, ["origin"])
    lines = linked.select("id", chance=pl.lit(0.9), is_doubtful=pl.lit(False))
    columns, tables = handicaps_by_group(found, grouping, lines, Handicap("Doubtful", "", pl.col("is_doubtful")))
    return [column.heading for column in columns], {row.group: row for row in tables["Column “origin”"]}


def test_each_group_is_marked_for_its_own_handicap_and_no_other():
    def of(origin, value, name):
        return pl.when(pl.col("origin") == origin, every(2)).then(value).otherwise(name).alias(name)

    origins = ["names", "blanks", "july", "spellings", "plain"]
    people = crowd(1500).with_columns(origin=pl.Series(origins * 300))
    people = people.with_columns(
        *(of("names", pl.col(name).gather(pl.int_range(1500) // 50 * 50), name) for name in ("given_name", "surname")),
        of("blanks", None, "sex"),
        of("july", pl.col("birth_date").str.head(4) + "-07-01", "birth_date"),
    )
    rows = admissions(people.with_columns(pl.col("given_name").alias("given")), most=3)
    rows = rows.with_columns(of("spellings", pl.col("surname") + "y", "surname"), given_name="given")
    headings, groups = handicaps(rows, rows)
    marked = {
        group: [heading for heading, one in zip(headings, row.rates, strict=True) if one.stands_out]
        for group, row in groups.items()
    }
    assert marked == {
        "names": ["Has a namesake"],
        "blanks": ["Lacks a value"],
        "july": ["Default birthday"],
        "spellings": ["Name or birth date varies"],
        "plain": [],
    }
    assert groups["july"].rates[headings.index("Default birthday")].share == 0.5


def test_the_figures_of_a_group_s_links_do_not_show_how_few_were_missed():
    people = crowd(125).with_columns(MRN="id", origin=pl.Series(["small"] * 25 + ["large"] * 100))
    small = [handicaps(people, people.slice(missed))[1]["small"] for missed in (0, 4, 9)]
    assert small[0].rates == small[1].rates == small[2].rates
    assert [row.mean for row in small] == pytest.approx([0.9] * 3)


@given(st.lists(st.tuples(st.sampled_from([0, 0.5, 0.85, 0.9, 0.99, 0.9999, 1]), st.integers(1, 40)), min_size=1))
def test_no_cut_keeps_or_drops_few_links_more_than_another(runs):
    chances = pl.Series([chance for chance, count in runs for _ in range(count)], dtype=pl.Float64)
    cuts = cuts_of(bands_of(chances, in_tens(len(chances))))
    kept = [(chances >= cut.least).sum() for cut in cuts]
    assert all(more - fewer >= SMALL for more, fewer in pairwise([*kept, 0]))
    assert [cut.kept for cut in cuts] == pytest.approx(kept, abs=7)


def test_a_cut_gives_the_false_links_that_stay_and_the_true_ones_that_go():
    chances = pl.Series([0.6] * 20 + [0.9] * 100 + [1.0] * 880)
    expected = [(0, 1000, 18, 0, 0), (0.8, 980, 10, 20, 12), (0.95, 880, 0, 120, 102)]
    assert cuts_of(bands_of(chances, 1000)) == [pytest.approx(cut) for cut in expected]
