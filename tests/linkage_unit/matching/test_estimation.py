import itertools

import numpy as np
import polars as pl
import pytest

from data_owner.encoding.files import encode_file
from data_owner.reading import ReadOptions, load_schema
from linkage_bench.people import write_task
from linkage_bench.quality.assessment import assess
from linkage_bench.scores import score_pairs
from linkage_unit.matching import estimation
from linkage_unit.matching.comparison import rounded_share
from linkage_unit.matching.duplicates import Duplicates, PeopleIndex
from linkage_unit.matching.estimation import Estimate
from linkage_unit.matching.people import People
from linkage_unit.matching.pipeline import link
from linkage_unit.matching.scoring import Scorer
from linkage_unit.search.kernels.bits import to_words
from protocol.terms import Pairing, Terms

THREE = {"fields": ("given_name", "surname", "birth_date")}


@pytest.fixture
def task(tmp_path):
    def write(encoding="", **options):
        write_task(tmp_path, **{"left": 2000, "right": 1500, "overlap": 0.6, "error_rate": 0.2, "seed": 5} | options)
        with (tmp_path / "schema.toml").open("a") as schema:
            schema.write(f"[encoding]\n{encoding}" + "\nprofile = 'filters'" * ("profile" not in encoding))
        return tmp_path

    return write


def encoded(folder):
    schema = load_schema(folder / "schema.toml")
    return [
        encode_file(folder / name, schema, bytes(32), ReadOptions(), max_variants=1)
        for name in ("left.csv", "right.csv")
    ]


def estimate_for(left, right, floor=0.5, threads=1, pairs="one-to-one"):
    terms, sides = (
        Terms(filter_bits=1024, floor=floor, pairs=pairs),
        [People.of(to_words(side)) for side in (left, right)],
    )
    indexes = [PeopleIndex(side, threads) for side in sides]
    return estimation.estimate_threshold(
        list(map(Duplicates.among, indexes)), indexes, Scorer(*sides, terms, threads), terms
    )


def random_filters(count, fill, seed):
    return np.packbits(np.random.default_rng(seed).random((count, 1024)) < fill, axis=1)


@pytest.mark.parametrize(
    "options",
    [
        {"overlap": 1},
        THREE | {"overlap": 0.2},
        THREE | {"left": 300, "right": 5000},
        THREE | {"left": 5000, "right": 300},
        {"missing": 0.1},
        {"common_names": True},
        {"households": 0.5},
        {"duplicates": 0.3, "overlap": 0.3},
        {"duplicates": 0.3, "overlap": 1},
        {"duplicates": 0.3, "error_rate": 0},
        {"encoding": 'profile = "paper"'},
        {"encoding": "fold = true"},
    ],
    ids=str,
)
def test_the_threshold_is_near_the_best_and_its_estimate_near_the_truth(task, options):
    result = assess(task(**options), key_number=0)
    assert result.outcome.basis == "estimated"
    assert result.score.f1 > max(0.95, result.best_f1 - 0.01)
    assert 1 - result.outcome.false_link_share == pytest.approx(result.score.precision, abs=0.02)


@pytest.mark.parametrize(
    "options",
    [
        THREE,
        THREE | {"left": 20, "right": 20},
        THREE | {"left": 120, "right": 120},
        THREE | {"left": 500, "right": 20},
        {"households": 0.5},
        {"duplicates": 0.3},
        {"encoding": 'profile = "paper"'},
    ],
    ids=str,
)
def test_next_to_nothing_is_linked_when_nobody_is_shared(task, options):
    assert assess(task(overlap=0, **options), key_number=0).links <= 1


@pytest.mark.parametrize(("rows", "shared"), [(1, 1), (20, 10), (150, 1), (500, 3)])
def test_a_few_obvious_matches_are_linked(task, rows, shared):
    result = assess(task(left=rows, right=rows, overlap=shared / rows, error_rate=0.05), key_number=0)
    assert (result.links, result.score.f1) == (shared, 1)
    assert result.outcome.basis == ("cautious" if rows < 100 else "estimated")


def test_all_pairs_are_decided_and_estimated_as_all_pairs(task):
    folder = task(duplicates=0.2, overlap=1, **THREE)
    left, right = encoded(folder)
    links = link(left.filters, right.filters, Terms(filter_bits=1024, pairs="all"), threads=2)
    found = set(zip(left.ids.gather(links.left), right.ids.gather(links.right), strict=True))
    score = score_pairs(found, set(pl.read_csv(folder / "truth.csv").rows()))
    assert score.f1 > 0.97
    assert 1 - links.outcome.false_link_share == pytest.approx(score.precision, abs=0.02)


@pytest.mark.parametrize("measure", ["dice", "jaccard"])
def test_the_reported_threshold_gives_the_same_pairs_again(task, measure):
    left, right = (file.filters for file in encoded(task(**THREE)))
    chosen = link(left, right, Terms(filter_bits=1024, measure=measure), threads=1)
    again = link(left, right, Terms(filter_bits=1024, measure=measure, threshold=chosen.outcome.threshold), threads=2)
    assert len(chosen.left) > 800
    assert np.array_equal([chosen.left, chosen.right], [again.left, again.right])


def test_the_choice_repeats_and_keeps_to_the_floor(task):
    left, right = (file.filters for file in encoded(task()))
    estimate = estimate_for(left, right, 0.5, threads=1)
    assert estimate == estimate_for(left, right, 0.5, threads=2) == estimate_for(right, left, 0.5, threads=2)
    assert estimate.dice == round(estimate.dice, 3) < 0.8
    assert [estimate_for(left, right, floor, threads=2).dice >= floor for floor in (0.8505, 1)] == [True, True]


def test_the_cautious_threshold_rises_for_full_filters():
    sparse, full = (random_filters(30, fill, seed=1) for fill in (0.27, 0.7))
    assert estimate_for(sparse, sparse, 0.5, threads=1) == Estimate(0.8, None)
    assert estimate_for(full, full, 0.5, threads=1).dice > 0.9


def test_degenerate_files_get_a_usable_threshold():
    files = [
        np.zeros((0, 128), np.uint8),
        np.zeros((200, 128), np.uint8),
        np.full((200, 128), 255, np.uint8),
        random_filters(1, 0.3, seed=1),
        random_filters(3, 0.3, seed=2).repeat(100, axis=0),
        random_filters(200, 0.002, seed=3),
        random_filters(200, 0.3, seed=4),
    ]
    for left, right, pairs in itertools.product(files, files, Pairing):
        estimate = estimate_for(left, right, 0.5, 1, pairs)
        assert 0.5 <= estimate.dice <= 1
        assert estimate.false_links is None or 0 <= estimate.false_links < np.inf


@pytest.mark.parametrize(("links", "share"), [(5, 1), (100, 0.12), (1000, 0.012), (100_000, 0)])
def test_the_share_is_rounded(links, share):
    assert rounded_share(12.345, links) == share


@pytest.mark.parametrize("rows", [300, 1500])
def test_relatives_in_the_other_file_are_not_taken_for_an_overlap(task, rows):
    folder = task(left=rows, right=rows, overlap=0, fields=(*THREE["fields"], "sex", "postcode"))
    left, right = (pl.read_csv(folder / name, infer_schema=False) for name in ("left.csv", "right.csv"))
    is_relative = pl.int_range(rows) % 10 == 0
    shared = (
        pl.when(is_relative).then(left[name]).otherwise(right[name]).alias(name) for name in ("surname", "postcode")
    )
    right.with_columns(shared).write_csv(folder / "right.csv")
    assert assess(folder, key_number=0).links == 0


def test_partners_still_link_when_one_file_lacks_a_field(task):
    folder = task(**THREE | {"fields": (*THREE["fields"], "street")})
    pl.read_csv(folder / "right.csv", infer_schema=False).with_columns(street=None).write_csv(folder / "right.csv")
    assert assess(folder, key_number=0).score.f1 > 0.95
