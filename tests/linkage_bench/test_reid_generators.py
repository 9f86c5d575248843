"""Each generator's defining property, on arrays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr

from linkage_bench.reid.arrays import standardise
from linkage_bench.reid.column_masks import add_correlated_noise, add_noise, band_midpoints, donors, widest_swap
from linkage_bench.reid.disjoint import hidden_layer, split_columns
from linkage_bench.reid.microaggregation import fuzzy_c_means, microaggregate, microaggregate_fuzzily
from linkage_bench.reid.suite.puzzles import invent_table
from linkage_bench.reid.synthesis import exact_moments, latin_hypercube
from protocol.errors import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def group_sizes(masked):
    return np.unique(masked, axis=0, return_counts=True)[1]


@pytest.mark.parametrize("add", [add_noise, add_correlated_noise])
def test_noise_is_a_share_of_each_deviation(add, rng):
    values = invent_table(20_000, rng)
    noise = add(values, 0.3, rng) - values
    assert noise.std(axis=0) / values.std(axis=0) == pytest.approx(0.3, rel=0.03)
    wanted = np.corrcoef(values.T) if add is add_correlated_noise else np.eye(values.shape[1])
    assert np.corrcoef(noise.T) == pytest.approx(wanted, abs=0.04)


@settings(max_examples=60)
@given(records=st.integers(2, 300), percent=st.integers(1, 100), seed=st.integers(0, 99))
def test_rank_swapping_exchanges_values_within_reach(records, percent, seed):
    rng = np.random.default_rng(seed)
    ranks = rng.permutation(records)
    sources = donors(ranks.astype(float), percent, rng)
    moves = np.abs(ranks[sources] - ranks)
    assert np.array_equal(sources[sources], np.arange(records))
    assert moves.max() <= percent * records / 100
    assert (moves == 0).sum() <= (1 if widest_swap(records, percent) else records)


def test_rank_swapping_uses_its_whole_reach(rng):
    assert np.abs(donors(np.arange(10_000.0), 0.57, rng) - np.arange(10_000)).max() == 57


def test_a_rows_place_does_not_show_whether_its_category_was_swapped(rng):
    column = np.tile([0.0, 1.0], 2000)
    is_changed = column[donors(column, 20, rng)] != column
    by_tenth = is_changed.reshape(10, -1).sum(axis=1)
    assert by_tenth.min() > by_tenth.mean() / 2


@pytest.mark.parametrize(("records", "k"), [(2, 2), (5, 3), (6, 3), (8, 3), (101, 5), (4507, 7), (4507, 1200)])
def test_microaggregation_makes_groups_of_k_and_keeps_the_means(records, k, rng):
    values = invent_table(records, rng)
    masked = microaggregate(values, k)
    assert k <= group_sizes(masked).min() <= group_sizes(masked).max() <= 2 * k - 1
    assert masked.mean(axis=0) == pytest.approx(values.mean(axis=0), rel=1e-12)


def test_microaggregation_groups_neighbours_whatever_the_units(rng):
    centres = np.repeat(rng.normal(size=(20, 3)) * [1e-9, 1, 1e9], 4, axis=0)
    centres = rng.permutation(centres)
    assert microaggregate(centres * rng.normal(1, 1e-4, centres.shape), 4) == pytest.approx(centres, rel=1e-3, abs=0)


def test_fuzzy_microaggregation_hides_the_size_of_the_groups(rng):
    values = invent_table(300, rng)
    crisp, fuzzy = microaggregate(values, 5), microaggregate_fuzzily(values, 5, rng)
    assert set(map(tuple, fuzzy)) <= set(map(tuple, crisp))
    assert len(set(group_sizes(fuzzy))) > 3
    assert (crisp == fuzzy).all(axis=1).mean() > 0.3


def test_each_level_of_bands_merges_those_of_the_level_below(rng):
    values = rng.permutation(np.arange(100.0))[:, None]
    fine, coarse = band_midpoints(values, 2), band_midpoints(values, 3)
    assert set(group_sizes(fine)) == {4}
    assert set(group_sizes(coarse)) == {8, 12}
    assert len(group_sizes(np.hstack([fine, coarse]))) == len(group_sizes(fine))


@pytest.mark.parametrize("rows", [5, 200, 3000])
def test_exact_moments_of_a_singular_and_badly_scaled_table(rows, rng):
    a, b, c, d = invent_table(200, rng).T[:4]
    values = np.column_stack([a, b, a - 3 * b, c * 1e-14, d * 1e12, a])
    made = exact_moments(np.column_stack([values, np.full(200, 0.1)]), rows, rng)
    assert made[:, -1].tolist() == [0.1] * rows
    scale = values.std(axis=0)
    assert made[:, :-1].mean(axis=0) / scale == pytest.approx(values.mean(axis=0) / scale, abs=1e-13)
    assert np.cov((made[:, :-1] / scale).T) == pytest.approx(np.cov((values / scale).T), abs=1e-13)


def test_exact_moments_need_a_record_more_than_the_rank(rng):
    with pytest.raises(InputError, match="no fewer than 13 records"):
        exact_moments(invent_table(50, rng), 12, rng)


def test_latin_hypercube_fills_every_stratum_and_keeps_rank_correlations(rng):
    values = invent_table(1000, rng)
    made = latin_hypercube(values, 250, rng)
    edges = np.quantile(values, np.linspace(0, 1, 251), axis=0, method="hazen")
    assert ((edges[:-1] <= np.sort(made, axis=0)) & (np.sort(made, axis=0) <= edges[1:])).all()
    assert spearmanr(made).statistic == pytest.approx(spearmanr(values).statistic, abs=0.02)


def test_splits_share_no_column_and_weaken_in_even_steps(rng):
    values = invent_table(300, rng)
    strengths = []
    for level in (1, 2, 3, 4):
        left, right = split_columns(values, level, rng)
        assert sorted(map(tuple, np.hstack([left, right]).T)) == sorted(map(tuple, values.T))
        strengths.append((np.corrcoef(left.T, right.T)[:6, 6:] ** 2).mean())
    assert strengths[0] > strengths[3]
    assert np.diff(strengths) == pytest.approx((strengths[3] - strengths[0]) / 3, rel=0.3)


def test_a_wider_hidden_layer_holds_more_of_the_table(rng):
    values = invent_table(200, rng)
    scores, losses = standardise(values).scores, []
    for size in (1, 3, 8):
        hidden = hidden_layer(values, size, rng)
        assert hidden.shape == (200, size)
        losses.append(np.linalg.lstsq(standardise(hidden).scores, scores)[1].sum() / (scores**2).sum())
    assert 0.6 > losses[0] > losses[1] > losses[2]
    assert losses[2] < 0.05


def test_fuzzy_c_means_finds_two_clouds_and_doubts_the_point_between(rng):
    points = np.vstack([rng.normal(-5, 0.3, (40, 2)), rng.normal(5, 0.3, (40, 2)), [[0, 0]]])
    shares = fuzzy_c_means(points, 2, rng)
    assert shares[:, shares[0].argmax()] == pytest.approx([1] * 40 + [0] * 40 + [0.5], abs=0.03)
