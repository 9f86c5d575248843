from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkage_unit.matching import stage_plans, stages
from linkage_unit.matching.pipeline import link
from linkage_unit.matching.stage_plans import Stage
from linkage_unit.search.buckets import GROUP
from linkage_unit.search.candidates import Task, find_candidates
from linkage_unit.search.covering import Covering
from linkage_unit.search.kernels.bits import to_words
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import TooManyPairsError, Work
from protocol.terms import Calibration, Measure, Terms
from tests.linkage_unit.matching.reference import (
    Saved,
    brute_force,
    families,
    filter_sets,
    greedy,
    pairs_of,
    thresholds,
)
from tests.linkage_unit.search.test_lsh import population

# The levels of the early stages, and whether each only suggests.
ladders = st.dictionaries(
    st.sampled_from([1.0, 0.97, 0.95, 0.9, 0.85, 0.8, 0.75]), st.booleans(), min_size=1, max_size=3
)


def pairs(links):
    return list(zip(links.left.tolist(), links.right.tolist(), strict=True))


SUGGESTING = np.zeros((1, 1, GROUP), np.uint64)  # stands for the tables that `suggesting` plays the part of


def suggesting(keep):
    """A runner whose suggestions are the exact pairs that `keep` picks."""

    def run(task, left, right, work):
        if not np.array_equal(task.masks, SUGGESTING):
            return task.run(left, right, work)
        found = Task(task.threshold).run(left, right, work)
        return replace(found, hits=found.hits[keep(found.hits)])

    return run


def by_chance(hits):
    return np.random.default_rng(len(hits)).random(len(hits)) < 0.5


@contextmanager
def stages_at(levels):
    """Files of any size are linked in these stages, whatever they save: by suggestions, a small cover or the index."""

    def plan(left, right, matches, choice, recall):
        early = [Threshold(Measure.DICE, level) for level in sorted(levels, reverse=True)]
        covering, stages, last = Covering(left, right), [], choice.threshold
        for threshold in [*(each for each in early if each.dice > last.dice), last]:
            covers = [each for each in covering.designs(choice.search_for(threshold)) if each.tables <= 64]
            draw = partial(covering.draw, covers[0]) if covers else None
            suggests = threshold is not last and levels[threshold.value]
            stages.append(
                Stage(threshold, choice.search_for(threshold), 1, SUGGESTING.copy if suggests else draw, suggests)
            )
        return stages

    with patch.object(stages, "_FEWEST_PAIRS", 0), patch.object(stages, "plan_stages", plan):
        yield


@contextmanager
def recorded_stages():
    planned, plan_stages = [], stages.plan_stages
    with patch.object(stages, "plan_stages", lambda *given: planned.extend(plan_stages(*given)) or planned):
        yield planned


@settings(max_examples=60)
@given(filter_sets, st.sampled_from([1.0, 0.97, 0.93, 0.88]), st.data())
def test_every_cover_finds_the_pairs_of_brute_force(filters, value, data):
    threshold, covering = Threshold(Measure.DICE, value), Covering(*map(to_words, filters))
    if covers := covering.designs(threshold):
        task = Task(threshold, masks=covering.draw(data.draw(st.sampled_from(covers))))
        found = task.run(to_words(filters[0]), filters[1], Work(1))
        assert pairs_of(found.hits) == sorted(brute_force(*filters, threshold))


@pytest.mark.parametrize("value", [0.98, 0.95, 0.9])
def test_a_cover_finds_pairs_whose_differences_are_spread_evenly_at_the_very_threshold(value):
    rng, threshold, moved = np.random.default_rng(0), Threshold(Measure.DICE, value), round(300 * (1 - value))
    left = rng.permuted(np.tile(np.arange(1024) < 300, (400, 1)), axis=1)
    right = left.copy()
    for row, bits in zip(right, left, strict=True):  # each of as many stretches of the filter gets one difference
        for turn, stretch in enumerate(np.array_split(np.arange(1024), 2 * moved)):
            if len(open_to := stretch[bits[stretch] == turn % 2]):
                row[rng.choice(open_to)] ^= True
    left, right = np.packbits(left, axis=1), np.packbits(right, axis=1)
    expected, covering = sorted(brute_force(left, right, threshold)), Covering(to_words(left), to_words(right))
    assert len(expected) > 350
    covers = covering.designs(threshold)
    assert len(covers) >= 2
    for cover in covers:
        assert (
            pairs_of(Task(threshold, masks=covering.draw(cover)).run(to_words(left), right, Work(1)).hits) == expected
        )


@settings(max_examples=60)
@given(filter_sets, thresholds, ladders)
def test_any_stages_give_the_links_of_the_plain_greedy_rule_with_its_ties(filters, threshold, levels):
    terms = Terms(filter_bits=8 * filters[0].shape[1], measure=threshold.measure, threshold=threshold.value, floor=0.01)
    with stages_at(levels):
        links = link(*filters, terms, threads=2, runner=suggesting(by_chance))
    assert pairs(links) == greedy(brute_force(*filters, threshold))


@settings(max_examples=25)
@given(filter_sets, ladders, st.integers(0, 99), st.sampled_from(Measure))
def test_any_stages_give_the_links_of_one_with_variants_and_adjusted_scores(filters, levels, seed, measure):
    rng, bits = np.random.default_rng(seed), 8 * filters[0].shape[1]
    people = [np.cumsum(np.append(0, rng.random(len(side) - 1) < 0.7)) for side in filters]
    calibration = Calibration(complete_bits=bits * 3 // 8, household_share=0.5, personal_share=0.2)
    terms = Terms(filter_bits=bits, measure=measure, calibration=calibration)
    at_once = link(*filters, terms, threads=1, people=people)
    with stages_at(levels):
        in_stages = link(*filters, terms, threads=2, people=people, runner=suggesting(by_chance))
    assert (pairs(in_stages), in_stages.outcome) == (pairs(at_once), at_once.outcome)


def rivals(seed):
    """Filters so short that most have several matches, many of them tied, and the links that they should get."""
    filters = np.random.default_rng(seed).integers(1, 256, (2, 12, 2), np.uint8)
    return filters, Terms(filter_bits=16, threshold=0.5), greedy(brute_force(*filters, Threshold(Measure.DICE, 0.5)))


def test_suggestions_that_miss_rivals_and_ties_change_no_link():
    for seed in range(100):
        filters, terms, expected = rivals(seed)
        with stages_at({0.75: True, 0.6: True}):
            assert pairs(link(*filters, terms, threads=1, runner=suggesting(by_chance))) == expected


@pytest.mark.parametrize("search", ["right rivals", "left rivals"])
def test_nobody_leaves_a_stage_whose_search_for_rivals_left_people_out(search):
    def overflowing(left, right, threshold, terms, work, runner, task):
        found = find_candidates(left, right, threshold, terms, work, runner, task)
        fewer = replace(found.pairs, hits=found.pairs.hits[by_chance(found.pairs.hits)])
        return replace(found, pairs=fewer, left_out=True) if search in work.scopes else found

    for seed in range(40):
        filters, terms, expected = rivals(seed)
        with stages_at({0.6: True}), patch("linkage_unit.matching.threshold.find_candidates", overflowing):
            assert pairs(link(*filters, terms, threads=1, runner=suggesting(by_chance))) == expected


def test_suggested_people_leave_before_the_last_stage_and_other_suggestions_read_no_old_checkpoint():
    left = np.random.default_rng(0).integers(256, size=(60, 16), dtype=np.uint8)
    terms, saved, searched = Terms(filter_bits=128, threshold=0.8), Saved(), []
    for parity in (0, 1):
        run = suggesting(lambda hits, parity=parity: hits["left"] % 2 == parity)

        def recording(task, left, right, work, run=run):
            searched.append((len(left), len(right)))
            return run(task, left, right, work)

        with stages_at({0.9: True}):
            links = link(left, left[::-1].copy(), terms, threads=1, checkpoints=saved, runner=recording)
        assert pairs(links) == [(row, 59 - row) for row in range(60)]
        assert searched[-1] == (30, 30)


@given(filter_sets, thresholds, st.sampled_from(["pivot", "lsh"]))
def test_the_planner_takes_any_filters(filters, threshold, method):
    bits = 8 * filters[0].shape[1]
    terms = Terms(filter_bits=bits, measure=threshold.measure, threshold=threshold.value, floor=0.01, method=method)
    with patch.object(stages, "_FEWEST_PAIRS", 0), patch.object(stage_plans, "_WORTH_SUGGESTING", 0):
        links = link(*filters, terms, threads=1)
    expected = brute_force(*filters, threshold)
    assert set(pairs(links)) <= set(expected)
    assert pairs(links) == greedy(expected) or (method == "lsh" and not links.outcome.exact_search)


@pytest.mark.parametrize("value", [*(level.value for level in stage_plans._LEVELS), 0.8])
def test_the_exact_links_do_not_depend_on_the_processors_prices_even_at_the_threshold_of_a_stage(value, monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(stages, "_FEWEST_PAIRS", 0)
    monkeypatch.setattr(stage_plans, "_WORTH_SUGGESTING", 0)
    monkeypatch.setattr(stage_plans._Way, "in_all", lambda *_: rng.random() ** -3)
    for seed in range(4):
        filters = families(seed, 64, (80, 80), ancestors=20, noise=0.15, fills=[0.5])
        links = link(*filters, Terms(filter_bits=64, threshold=value), threads=1)
        assert pairs(links) == greedy(brute_force(*filters, Threshold(Measure.DICE, value)))


def test_large_files_are_linked_in_stages_that_resume_and_give_the_links_of_one(monkeypatch):
    terms, saved, shares = Terms(filter_bits=256, threshold=0.8), Saved(), []

    def interrupt(share):
        if share > 0.6:
            raise InterruptedError

    monkeypatch.setattr(stage_plans, "_WORTH_SUGGESTING", 0)
    with recorded_stages() as planned, pytest.raises(InterruptedError):
        link(*population(), terms, threads=2, checkpoints=saved, on_progress=interrupt)
    assert any(stage.suggests for stage in planned)
    resumed = link(*population(), terms, threads=2, checkpoints=saved, on_progress=shares.append)
    with patch.object(stages, "_FEWEST_PAIRS", np.inf):
        assert pairs(resumed) == pairs(link(*population(), terms, threads=2))
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)


@pytest.mark.parametrize("wanted", [0.5, 0.995])
def test_lsh_in_stages_reaches_the_wanted_recall_of_the_links_and_reports_it(wanted):
    exact = set(pairs(link(*population(), Terms(filter_bits=256, threshold=0.88), threads=2)))
    links = link(*population(), Terms(filter_bits=256, threshold=0.88, method="lsh", recall=wanted), threads=2)
    found = len(exact.intersection(pairs(links))) / len(exact)
    assert not links.outcome.exact_search
    assert wanted <= found < 1
    assert links.outcome.recall == pytest.approx(found, abs=0.001 + (1 - found) / 3)


def test_a_flood_is_refused_before_any_stage():
    left, right = (side.copy() for side in population())
    left[:30_000, 1:] = right[:30_000, 1:] = left[0, 1:]
    with recorded_stages() as planned, pytest.raises(TooManyPairsError):
        link(left, right, Terms(filter_bits=256, threshold=0.9), threads=2, max_pairs=1_000_000)
    assert not planned
