"""Each of the four steps alone."""

import numpy as np
import pytest
from hypothesis import given, settings

from linkage_unit.matching.people import People
from linkage_unit.matching.scoring import Scorer, score
from linkage_unit.matching.solving import solve
from linkage_unit.matching.threshold import decide
from linkage_unit.search.candidates import find_candidates
from linkage_unit.search.kernels.bits import HIT, NO_ROW, to_words
from linkage_unit.search.pairs import Groups, ScoredPairs
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import Work
from protocol.terms import Measure, Pairing, Terms
from tests.linkage_unit.matching.reference import brute_force, families, filter_sets, pairs_of, thresholds

LOW = Threshold(Measure.DICE, 0.01)


def scored(*hits):
    """From (left, right, common bits, sum of popcounts)."""
    return ScoredPairs(np.array(list(hits), HIT), LOW)


def groups_of(letters):
    return Groups.of_identical(to_words(np.frombuffer(letters, np.uint8)[:, None]))


def candidates(left, right, threshold):
    return find_candidates(to_words(left), right, threshold, Terms(filter_bits=8 * left.shape[1]), Work(1)).pairs


def test_candidates_carry_their_exact_scores():
    filters, threshold = families(1, 200, (40, 30), 10, 0.1), Threshold(Measure.DICE, 0.7)
    pairs = candidates(*filters, threshold)
    found = dict(zip(pairs.hits[["left", "right"]].tolist(), pairs.dice, strict=True))
    assert found == {pair: float(dice) for pair, dice in brute_force(*filters, threshold).items()} != {}


def test_scoring_gives_two_people_the_score_of_their_best_variants():
    left, right = (
        People.of(to_words(np.ones((3, 8), np.uint8)), np.array(owners)) for owners in ([0, 0, 1], [0, 1, 1])
    )
    of_filters = scored((0, 1, 7, 20), (1, 2, 9, 20), (0, 2, 8, 20), (2, 0, 6, 20))
    scorer = Scorer(left, right, Terms(filter_bits=64), threads=1)
    assert score(of_filters, left, right, scorer).hits.tolist() == [(0, 1, 9, 20), (1, 0, 6, 20)]


def test_equal_filters_are_chained_from_their_first_row():
    groups = groups_of(b"AABACAA")
    assert groups.successors.tolist() == [1, 3, NO_ROW, 5, NO_ROW, 6, NO_ROW]
    assert groups.first_of_each.tolist() == [0, 0, 2, 0, 4, 0, 0]


@settings(max_examples=40)
@given(filter_sets, thresholds)
def test_deciding_keeps_what_a_search_at_that_threshold_would_find(filters, threshold):
    assert pairs_of(decide(candidates(*filters, LOW), threshold).hits) == sorted(brute_force(*filters, threshold))


def test_solving_gives_a_group_its_best_partners_in_the_order_of_its_rows():
    matches = scored((0, 0, 7, 20), (0, 1, 9, 20), (0, 2, 8, 20), (1, 1, 8, 20), (1, 0, 6, 20))
    assert np.transpose(solve(matches, groups_of(b"ABA"), Pairing.ONE_TO_ONE)).tolist() == [[0, 1], [1, 0], [2, 2]]


def test_all_pairs_are_listed_in_order_but_never_from_groups_that_hide_some():
    matches = scored((1, 0, 6, 20), (0, 2, 8, 20), (0, 1, 9, 20))
    assert np.transpose(solve(matches, Groups.of_one(2), Pairing.ALL)).tolist() == [[0, 1], [0, 2], [1, 0]]
    with pytest.raises(ValueError, match="grouped"):
        solve(matches, groups_of(b"ABA"), Pairing.ALL)
