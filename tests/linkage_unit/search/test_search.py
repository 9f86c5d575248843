import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkage_unit.search.exact import Plan, search
from linkage_unit.search.kernels.bits import to_words
from linkage_unit.search.neighbours import Neighbours
from linkage_unit.search.pivots import farthest_first
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import TooManyPairsError, Work
from protocol.terms import Measure
from tests import ROOT
from tests.linkage_unit.matching.reference import brute_force, families, filter_sets, pairs_of, thresholds

plans = st.one_of(
    st.builds(Plan, st.just("rings"), st.sampled_from([1, 3, 50]), st.sampled_from([0, 1, 4, 12])),
    st.builds(Plan, st.just("blocks"), st.sampled_from([0, 1, 3, 50])),
)


def found_by(plan, left, right, threshold, threads=1):
    return pairs_of(search(plan.build(to_words(left), threshold, threads), right, Work(threads)).hits)


@settings(max_examples=200)
@given(filter_sets, thresholds, plans, st.integers(1, 3))
def test_every_plan_finds_the_pairs_of_brute_force(filters, threshold, plan, threads):
    assert found_by(plan, *filters, threshold, threads) == sorted(brute_force(*filters, threshold))


@pytest.mark.parametrize("plan", [Plan("rings", 2, 1), Plan("blocks", 0), Plan("blocks", 2)], ids=str)
class TestEveryPlan:
    @pytest.mark.parametrize(("measure", "value", "fewest"), [("jaccard", 0.8, 104), ("dice", 0.7, 70)])
    def test_keeps_a_pair_exactly_at_the_threshold_and_not_one_bit_below(self, plan, measure, value, fewest):
        prefixes = np.packbits(np.tri(131, 200, -1, dtype=bool), axis=1)  # row n has its first n bits set
        threshold = Threshold(Measure(measure), value)
        expected = list(range(fewest, 131))
        assert [left for left, _ in found_by(plan, prefixes, prefixes[130:], threshold)] == expected
        assert [right for _, right in found_by(plan, prefixes[130:], prefixes, threshold)] == expected

    def test_matches_an_all_zero_filter_with_nothing(self, plan):
        filters = np.array([[0], [0], [1]], np.uint8)
        assert found_by(plan, filters, filters, Threshold(Measure.DICE, 0.01)) == [(2, 2)]

    def test_takes_the_longest_filters(self, plan):
        filters, threshold = families(1, 16_384, (40, 20), 8, 0.2), Threshold(Measure.DICE, 0.6)
        assert found_by(plan, *filters, threshold) == sorted(brute_force(*filters, threshold))


@pytest.mark.parametrize(("bits", "value"), [(1000, 0.9), (1000, 0.55), (72, 0.8), (4200, 0.7)])
def test_departures_find_the_pairs_of_plain_blocks_with_several_blocks_to_a_pivot_and_to_a_batch(bits, value):
    left, right = families(bits, bits, (3000, 600), 150, 0.2)
    threshold = Threshold(Measure.DICE, value)
    expected = found_by(Plan("blocks", 0), left, right, threshold)
    assert 20 < len(expected) < 0.9 * len(left) * len(right)
    assert found_by(Plan("blocks", 3), left, right, threshold, threads=2) == expected


@given(filter_sets)
def test_nearest_records_are_those_of_a_full_sort(filters):
    left, right = filters[0], filters[1][:3]
    scores = brute_force(left, right, Threshold(Measure.DICE, 1e-9))
    rows, dice = Neighbours(to_words(left), threads=2).nearest(to_words(right), 3)
    for query in range(len(right)):
        best = sorted((-score, i) for (i, j), score in scores.items() if j == query)[:3]
        assert rows[query, : len(best)].tolist() == [row for _, row in best]
        assert dice[query].tolist() == [float(-score) for score, _ in best] + [0] * (3 - len(best))


def test_farthest_first_pivots_maximise_the_sum_of_distances_and_are_never_chosen_twice():
    (filters,) = families(3, 200, (30,), 30, 0.2)
    bits = np.unpackbits(filters, axis=1)
    apart = (bits[:, None] != bits).sum(axis=2)
    chosen = [apart[0].argmax()]
    while len(chosen) < len(filters):
        chosen.append(max((row for row in range(30) if row not in chosen), key=lambda row: apart[row, chosen].sum()))
    assert farthest_first(to_words(filters), 99).tolist() == to_words(filters[chosen]).tolist()


def test_a_batch_with_more_pairs_than_the_usual_room_loses_none():
    same = np.full((1100, 8), 7, np.uint8)
    hits = search(Plan("blocks", 0).build(to_words(same), Threshold(Measure.DICE, 1), 1), same, Work(1)).hits
    assert np.array_equal(np.sort(hits["left"] * 1100 + hits["right"]), np.arange(1100 * 1100))


def test_the_limit_on_pairs_is_exact():
    same = np.full((20_000, 8), 7, np.uint8)
    index = Plan("blocks", 0).build(to_words(same[:10]), Threshold(Measure.DICE, 1), 1)
    assert len(search(index, same, Work(2, max_pairs=200_000)).hits) == 200_000
    with pytest.raises(TooManyPairsError, match="raise the threshold"):
        search(index, same, Work(2, max_pairs=199_999))


def test_a_flood_is_refused_before_the_first_step():
    same, shares = np.full((100_000, 8), 7, np.uint8), []
    index = Plan("blocks", 0).build(to_words(same[:10]), Threshold(Measure.DICE, 1), 1)
    with pytest.raises(TooManyPairsError):
        search(index, same, Work(2, max_pairs=500_000, on_progress=shares.append))
    assert shares == []


def test_the_kernels_are_right_when_compiled_for_a_generic_cpu():
    check = (
        "import tests.conftest; from linkage_unit.search.kernels.instructions import LANES; assert LANES == 256;"
        "from tests.linkage_unit.search.test_search import *;"
        "test_every_plan_finds_the_pairs_of_brute_force()"
    )
    subprocess.run([sys.executable, "-c", check], env=os.environ | {"NUMBA_CPU_NAME": "generic"}, cwd=ROOT, check=True)


@pytest.mark.parametrize("records", [700, 3000])
def test_nearest_records_of_many_queries_among_some_rows_are_those_of_a_full_sort(records):
    left, right = families(1, 200, (records, 1100), ancestors=100, noise=0.08)
    kept = np.flatnonzero(np.arange(records) % 7)
    rows, dice = Neighbours(to_words(left), threads=2).among(kept).nearest(to_words(right), 5)
    ours, theirs = (np.unpackbits(side, axis=1).astype(float) for side in (left[kept], right))
    scores = 2 * theirs @ ours.T / np.maximum(1, theirs.sum(axis=1)[:, None] + ours.sum(axis=1))
    best = np.argsort(-scores, axis=1, kind="stable")[:, :5]
    assert np.array_equal(dice, np.take_along_axis(scores, best, axis=1))
    assert np.array_equal(rows[dice > 0], kept[best][dice > 0])
