import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkage_unit.matching.comparison import Side
from linkage_unit.matching.encodings import encoding_of
from linkage_unit.matching.people import People
from linkage_unit.matching.pipeline import link
from linkage_unit.search.candidates import Task
from linkage_unit.search.kernels.bits import to_words
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import TooManyPairsError, Work
from protocol.terms import Measure, Pairing, Terms
from tests.linkage_unit.matching.reference import Saved, brute_force, families, filter_sets, greedy, thresholds


def links_of(left, right, threshold, pairs="one-to-one", **options):
    terms = Terms(filter_bits=8 * left.shape[1], measure=threshold.measure, threshold=threshold.value, pairs=pairs)
    links = link(left, right, terms, threads=2, **options)
    return list(zip(links.left.tolist(), links.right.tolist(), strict=True))


@given(filter_sets, thresholds)
def test_links_are_those_of_brute_force_and_the_plain_greedy_rule(filters, threshold):
    scores = brute_force(*filters, threshold)
    assert links_of(*filters, threshold, "all") == sorted(scores)
    assert links_of(*filters, threshold) == greedy(scores)


def test_thousands_of_identical_filters_link_in_order_without_their_square_of_pairs():
    same = np.full((20_000, 16), 7, np.uint8)
    threshold = Threshold(Measure.DICE, 0.8)
    assert links_of(same, same, threshold, max_pairs=20_000) == [(row, row) for row in range(20_000)]
    with pytest.raises(TooManyPairsError):
        links_of(same, same, threshold, "all")


def test_an_interrupted_linkage_resumes_after_its_last_finished_step():
    left, right = families(5, 128, (200, 40_000), 300, 0.05)
    threshold, saved, shares = Threshold(Measure.DICE, 0.9), Saved(), []

    def interrupt(share):
        if share > 0.5:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        links_of(left, right, threshold, "all", checkpoints=saved, on_progress=interrupt)
    assert len(saved) == 6
    resumed = links_of(left, right, threshold, "all", checkpoints=saved, on_progress=shares.append)
    assert resumed == links_of(left, right, threshold, "all") != []
    assert shares == sorted(shares)
    assert shares[-1] == 1


@pytest.mark.parametrize("threshold", ["auto", 0.9])
def test_two_linkages_share_a_store_without_reading_each_others_checkpoints(threshold):
    terms, saved = Terms(filter_bits=256, threshold=threshold), Saved()
    files = {"A": families(1, 256, (300, 200), 400, 0.02, [0.3]), "a": families(2, 256, (300, 200), 400, 0.1, [0.5])}
    alone = {scope: link(*filters, terms, threads=1) for scope, filters in files.items()}
    assert not np.array_equal(alone["A"].right, alone["a"].right)
    for scope in 2 * [*files]:  # the second round only reads
        shared = link(*files[scope], terms, threads=1, checkpoints=saved, scope=scope)
        assert np.array_equal([shared.left, shared.right], [alone[scope].left, alone[scope].right])
        assert shared.outcome == alone[scope].outcome


@pytest.mark.parametrize(("method", "recall", "exact_search"), [("lsh", 1, True), ("pivot", None, False)])
def test_the_outcome_says_when_the_exact_search_ran_in_place_of_lsh(method, recall, exact_search):
    filters = families(1, 256, (50, 50), 50, 0.05)
    outcome = link(*filters, Terms(filter_bits=256, threshold=0.8, method=method), threads=1).outcome
    assert (outcome.recall, outcome.exact_search) == (recall, exact_search)


@settings(max_examples=60)
@given(filter_sets, thresholds, st.integers(0, 99))
def test_people_link_by_their_best_variants_as_the_plain_rule_says(filters, threshold, seed):
    rng = np.random.default_rng(seed)
    people = [np.cumsum(np.append(0, rng.random(len(side) - 1) < 0.6)).astype(np.uint32) for side in filters]
    scores = {}
    for (i, j), dice in brute_force(*filters, threshold).items():
        pair = int(people[0][i]), int(people[1][j])
        scores[pair] = max(dice, scores.get(pair, 0))
    assert links_of(*filters, threshold, "all", people=people) == sorted(scores)
    assert links_of(*filters, threshold, people=people) == greedy(scores)


@settings(max_examples=40)
@given(filter_sets, st.sampled_from(["one-to-one", "all"]), st.sampled_from([1, 50, 10**6]), st.booleans())
def test_an_automatic_threshold_gives_a_result_whatever_the_filters_and_the_limit(filters, pairs, limit, calibrated):
    bits = 8 * filters[0].shape[1]
    calibration = {"complete_bits": bits // 4, "household_share": 0.5, "personal_share": 0.2} if calibrated else None
    terms = Terms(filter_bits=bits, pairs=pairs, grades=True, calibration=calibration)
    people = [np.arange(len(side), dtype=np.uint32) // 2 for side in filters]
    links = link(*filters, terms, threads=1, max_pairs=limit, people=people)
    at_the_floor = {(i // 2, j // 2) for i, j in brute_force(*filters, Threshold(Measure.DICE, terms.floor))}
    assert set(zip(links.left.tolist(), links.right.tolist(), strict=True)) <= at_the_floor
    assert len(links.sure) == len(links.left)


@settings(max_examples=40)
@given(filter_sets, thresholds, st.sampled_from(Pairing))
def test_the_quick_way_to_links_gives_those_of_the_matches_that_a_study_takes(filters, threshold, pairs):
    terms = Terms(
        filter_bits=8 * filters[0].shape[1], measure=threshold.measure, threshold=threshold.value, pairs=pairs
    )
    sides = [Side(People.of(to_words(side))) for side in filters]
    comparison = encoding_of(terms).load()(*sides, terms, Work(1), Task.run)
    assert np.array_equal(comparison.links().people, comparison.matches().paired(pairs))


def test_an_encoding_can_be_asked_about_without_the_compiler():
    check = (
        "import sys; from linkage_unit.matching.encodings import encoding_of; from protocol.terms import Terms;"
        "print(encoding_of(Terms(filter_bits=8)).weak_edge > 0, 'numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True).split() == ["True", "False"]
