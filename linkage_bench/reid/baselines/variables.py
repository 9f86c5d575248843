"""Matching variables one to one, by the shapes of their distributions and by their correlations."""

from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from linkage_bench.reid.arrays import Floats, Indices, correlations, squared_distances, standardise
from linkage_bench.reid.baselines.pairing import named
from linkage_bench.reid.suite.layout import Pair, read_sides

_PLACES = np.linspace(0.01, 0.99, 50)  # the quantiles compared; they stop short of the ends, which outliers rule
_STARTS = 30  # more starts escape more local optima, and take longer in proportion
_ROUNDS = 10  # of refining from each start; more give it longer to settle


def by_distributions(folder: Path) -> list[Pair]:
    """A variable should have its partner's shape, and correlate with the others as its partner does with theirs."""
    left, right = read_sides(folder)
    ours, theirs = (standardise(side.to_numpy()).scores for side in (left, right))
    our_ties, their_ties = _ties(ours), _ties(theirs)
    shapes = _quantile_distances(ours, theirs)

    def refined(costs: Floats) -> tuple[float, Indices, Indices]:
        for _ in range(_ROUNDS):
            rows, columns = linear_sum_assignment(costs)
            costs = shapes + squared_distances(our_ties[:, rows], their_ties[:, columns]) / len(rows)
        return float(costs[rows, columns].sum()), rows, columns

    # Refining finds a local optimum, so it starts from several disturbed copies of the first guess.
    first = shapes + _quantile_distances(our_ties, their_ties)
    jolts = np.random.default_rng(0).exponential(size=(_STARTS, *first.shape))
    _, rows, columns = min((refined(first * jolt) for jolt in [1, *jolts]), key=lambda fit: fit[0])
    return named((rows, columns), left.columns, right.columns)


def _ties(values: Floats) -> Floats:
    """Correlations, on a scale that undoes the even weakening that noise causes. A variable's own counts as strong."""
    ties = correlations(values)
    np.fill_diagonal(ties, 0)
    ties /= max(np.sqrt((ties**2).mean()), np.finfo(float).tiny)
    np.fill_diagonal(ties, ties.max())
    return ties


def _quantile_distances(left: Floats, right: Floats) -> Floats:
    """The squared Wasserstein distance between each pair of columns."""
    return squared_distances(*(np.quantile(side, _PLACES, axis=0).T for side in (left, right))) / len(_PLACES)
