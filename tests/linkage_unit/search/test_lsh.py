from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkage_unit.matching.pipeline import link
from linkage_unit.search.candidates import Approximation, Task
from linkage_unit.search.kernels.bits import join, to_words
from linkage_unit.search.lsh import BitSampling, Design
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import TooManyPairsError, Work
from protocol.terms import Measure, Terms
from tests.linkage_unit.matching.reference import Saved, brute_force, filter_sets, pairs_of, thresholds

DICE = Threshold(Measure.DICE, 0.88)


@cache
def population(count=150_000):
    """Random filters, and as many again of which half are copies with up to a tenth of their bits flipped."""
    rng = np.random.default_rng(0)
    left, right, *noise = rng.integers(256, size=(5, count, 32), dtype=np.uint8)
    flips = np.bitwise_and.reduce(noise) * (rng.random((count, 32)) < rng.random((count, 1)))
    right[::2] = (left ^ flips)[rng.permutation(count)[::2]]
    return left, right


@cache
def exact_pairs():
    left, right = population()
    return set(pairs_of(Task(DICE).run(to_words(left), right, Work(2)).hits))


def tables(left, right, key_bits, groups):
    return BitSampling(to_words(left), to_words(right)).draw(Design(key_bits, groups), join([]), misses=1)


@settings(max_examples=60)
@given(filter_sets, thresholds, st.integers(1, 2), st.integers(1, 3))
def test_the_pairs_are_the_matches_that_share_a_table_however_crowded_the_buckets(filters, threshold, groups, threads):
    left, right = map(to_words, filters)
    rng = np.random.default_rng(groups)
    masks = np.zeros((groups, left.shape[1], 8), np.uint64)
    for place in rng.choice(64, 12, replace=False):
        masks[:, rng.integers(left.shape[1])] |= rng.integers(2, size=(groups, 8), dtype=np.uint64) << np.uint64(place)
    expected = [
        (i, j) for i, j in brute_force(*filters, threshold) if not (masks & (left[i] ^ right[j])[:, None]).any(1).all()
    ]
    assert pairs_of(Task(threshold, masks=masks).run(left, filters[1], Work(threads)).hits) == sorted(expected)


@given(filter_sets, thresholds)
def test_small_work_is_searched_exactly_since_that_is_cheaper(filters, threshold):
    found, recall = Approximation(to_words(filters[0]), filters[1], threshold, 0.9, Work(1)).run()
    assert (pairs_of(found.hits), recall) == (sorted(brute_force(*filters, threshold)), 1)


@pytest.mark.parametrize("wanted", [0.8, 0.995])
def test_the_wanted_recall_is_reached_and_reported(wanted):
    links = link(
        *population(), Terms(filter_bits=256, threshold=0.88, pairs="all", method="lsh", recall=wanted), threads=2
    )
    pairs = set(zip(links.left.tolist(), links.right.tolist(), strict=True))
    assert not links.outcome.exact_search
    assert len(pairs) == len(links.left)
    assert pairs < exact_pairs()
    assert len(pairs) / len(exact_pairs()) >= wanted
    assert links.outcome.recall == pytest.approx(len(pairs) / len(exact_pairs()), abs=(1 - wanted) / 2)


def test_it_works_one_to_one_under_the_automatic_threshold():
    terms = Terms(filter_bits=256, method="lsh", floor=0.85)
    hashed = link(*population(), terms, threads=2)
    exact = link(*population(), Terms(filter_bits=256, threshold=hashed.outcome.threshold), threads=2)
    assert hashed.outcome.basis == "estimated"
    assert len(set(hashed.left)) == len(set(hashed.right)) == len(hashed.left) >= 0.995 * len(exact.left) > 60_000


def test_two_linkages_keep_their_tables_apart_in_one_store():
    terms, saved = Terms(filter_bits=256, threshold=0.88, method="lsh", recall=0.8), Saved()
    left, right = population()
    first = link(left, right, terms, threads=2, checkpoints=saved, scope="first")
    second = link(right, left, terms, threads=2, checkpoints=saved, scope="second")
    assert not first.outcome.exact_search
    assert np.array_equal(second.right, link(right, left, terms, threads=2).right)


def test_a_crowd_of_equal_filters_does_not_hide_the_misses_of_the_rest():
    left, right = (side.copy() for side in population())
    left[:3000] = right[:600] = left[0]
    approximation = Approximation(to_words(left), right, DICE, 0.99, Work(2))
    assert approximation.task.masks is not None
    found, _ = approximation.run()
    others = {(i, j) for i, j in exact_pairs() if i >= 3000 and j >= 600}
    crowd = (found.hits["left"] < 3000) & (found.hits["right"] < 600)
    assert crowd.sum() == 3000 * 600
    assert len(others.intersection(pairs_of(found.hits[~crowd]))) >= 0.99 * len(others)
    assert found.comparisons < 3000 * 600  # the crowd was not compared once for each table


def test_it_resumes_with_its_saved_tables_and_keeps_to_the_limit_on_pairs():
    left, right = (side[:20_000].copy() for side in population())
    left[:100] = right[:100] = left[0]
    task, words, saved = Task(DICE, masks=tables(left, right, 16, 3)), to_words(left), Saved()

    def interrupt(share):
        if share >= 0.5:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        task.run(words, right, Work(2, checkpoints=saved, on_progress=interrupt))
    assert len(saved) == 2
    whole = pairs_of(task.run(words, right, Work(2)).hits)
    assert pairs_of(task.run(words, right, Work(2, len(whole), saved)).hits) == whole
    with pytest.raises(TooManyPairsError):
        task.run(words, right, Work(2, len(whole) - 1))
