from random import Random

import numpy as np
import polars as pl
import pytest

import data_owner
from data_owner.checks import examine
from data_owner.encoding import encoding_of
from data_owner.reading import ReadOptions, as_input, load_schema
from data_owner.reports.rehearsal import USUAL_MIX, damaged, searcher
from linkage_bench.people import ErrorKind, write_task
from linkage_bench.quality.rehearsal import compare
from protocol.schema import Profile
from protocol.terms import Terms
from tests.data_owner.checks.crowds import crowd, every, run, saved

FIELDS = {"given_name": "name", "surname": "name", "birth_date": "date", "sex": "category", "postcode": "code"}
SCHEMA = load_schema({"fields": FIELDS}, "filters")


@pytest.fixture(scope="module")
def values():
    return examine(as_input(crowd(1500)), SCHEMA, ReadOptions()).population.sample


def test_the_damage_is_at_the_stated_rate(values):
    for error_rate in (0, 0.15):
        copy = damaged(values, SCHEMA, error_rate, USUAL_MIX, Random(0))
        changed = np.mean([values[name].ne_missing(copy[name]).mean() for name in FIELDS])
        assert changed == pytest.approx(error_rate, abs=0.015)
        assert sum(copy.null_count().row(0)) / (5 * 1500) == pytest.approx(error_rate * USUAL_MIX.blank, abs=0.006)


def test_the_search_finds_the_filter_that_brute_force_does(values):
    terms = Terms.model_validate(encoding_of(SCHEMA).terms() | {"threshold": 0.5, "max_variants": 1})
    file, copies = values.head(600), damaged(values.slice(50, 700), SCHEMA, 0.3, USUAL_MIX, Random(1))
    best = searcher(file, SCHEMA, terms)(copies)
    ours, theirs = (encoding_of(SCHEMA).encoder(bytes(32)).encode(side) for side in (file, copies))
    sizes = [np.bitwise_count(side).sum(axis=1) for side in (ours, theirs)]
    dice = 2 * np.bitwise_count(theirs[:, None] & ours).sum(axis=2) / (sizes[1][:, None] + sizes[0])
    is_fit = best.person >= 0
    assert is_fit.mean() > 0.95
    assert best.score[is_fit] == pytest.approx(dice.max(axis=1)[is_fit])
    assert best.score[is_fit] == pytest.approx(dice[is_fit, best.person[is_fit]])


@pytest.mark.parametrize("profile", [Profile.FILTERS, Profile.MATCH_KEYS])
def test_it_comes_near_the_recall_of_a_real_linkage(tmp_path, profile):
    fields = ("given_name", "surname", "birth_date")
    task = {"left": 3000, "right": 3000, "overlap": 0.5, "error_rate": 0.4, "seed": 4}
    write_task(tmp_path, **task, errors=(ErrorKind.TYPING, ErrorKind.MISSING), fields=fields, profile=profile)
    found = compare(tmp_path)
    assert found.real < 0.99  # or any figure near 1 would pass
    assert found.with_own_mix == pytest.approx(found.real, abs=(1 - found.real) / 2)


def test_check_says_what_recall_to_expect_and_for_whom_it_is_lowest():
    people = crowd(2500).with_columns(pl.when(~every(5)).then(pl.col("birth_date", "postcode")).name.keep())
    full, thin = (data_owner.check(people, schema={"fields": dict(list(FIELDS.items())[:count])}) for count in (5, 2))
    assert list(full.simulated_recall) == [0.05, 0.15, 0.3]
    assert sorted(full.simulated_recall.values(), reverse=True) == list(full.simulated_recall.values())
    assert thin.simulated_recall[0.3] < full.simulated_recall[0.3] - 0.1
    assert "a simulation" in full.text
    assert "Found less often" in next(line for line in full.text.splitlines() if "birth_date and postcode" in line)
    assert (full.verdict, thin.verdict) == (
        "This file is ready to link.",
        "This file can be linked, but look into it first.",
    )
    assert data_owner.check(crowd(50), schema=SCHEMA).simulated_recall == {}


def test_namesakes_count_against_recall_and_duplicates_do_not():
    people = crowd(900)
    few_names = people.with_columns(
        pl.col(name).head(25).sample(900, with_replacement=True, seed=len(name)) for name in ("given_name", "surname")
    )
    assert (
        data_owner.check(few_names, schema={"fields": {"given_name": "name", "surname": "name"}}).simulated_recall[0.05]
        < 0.7
    )
    twice = pl.concat([people, people.head(300).with_columns(pl.col("id") + "b")])
    assert data_owner.check(twice, schema=SCHEMA).simulated_recall[0.05] > 0.98


def test_the_shareable_form_has_no_value_no_row_and_no_small_count(tmp_path):
    people = crowd(400).with_columns(pl.when(pl.int_range(400) != 336).then("id"))
    people = people.with_columns(
        pl.when(every(150)).then(pl.lit("Quixotica")).otherwise("surname").alias("surname"),
        pl.when(~every(60)).then("postcode"),
    )
    (tmp_path / "s.toml").write_text("[fields]\n" + "".join(f'{name} = "{kind}"\n' for name, kind in FIELDS.items()))
    pages = []
    for flags in (("--with-values",), ()):
        done = run(
            "check", saved(tmp_path, people), "--schema", tmp_path / "s.toml", "--report", tmp_path / "r.html", *flags
        )
        assert done.exit_code == 0
        pages.append((tmp_path / "r.html").read_text("utf-8"))
    own, shareable = pages
    for private in ("quixotica", "row 338", ">7<", "1.8%"):
        assert private in own
        assert private not in shareable
    for page in pages:
        assert all(words in page for words in ("This file is ready", "Years of birth", "Good range", "Simulation"))
