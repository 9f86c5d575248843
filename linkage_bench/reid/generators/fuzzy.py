"""Bezdek's fuzzy c-means."""

import numpy as np

from linkage_bench.reid.arrays import Floats, squared_distances

_ROUNDS = 300  # ends a run that settles too slowly
_SETTLED = 1e-7  # no share moved further in a round; a smaller value buys digits with more rounds


def memberships(points: Floats, centres: Floats, fuzziness: float) -> Floats:
    """Each row sums to 1. As `fuzziness` falls towards 1, the nearest centre takes all."""
    distances = np.maximum(squared_distances(points, centres), np.finfo(float).tiny)
    weights = (distances.min(axis=1, keepdims=True) / distances) ** (1 / (fuzziness - 1))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def fuzzy_c_means(points: Floats, clusters: int, rng: np.random.Generator, fuzziness: float = 2) -> Floats:
    """Each point's share in each cluster: a row for each point, which sums to 1."""
    shares = rng.dirichlet(np.ones(clusters), len(points))
    for _ in range(_ROUNDS):
        weights = shares**fuzziness
        before, shares = shares, memberships(points, weights.T @ points / weights.sum(axis=0)[:, None], fuzziness)
        if np.abs(shares - before).max() < _SETTLED:
            break
    return shares
