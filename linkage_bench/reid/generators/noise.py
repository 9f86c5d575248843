"""Additive Gaussian noise whose standard deviation is `share` times each column's."""

import numpy as np

from linkage_bench.reid.arrays import Floats, correlations, square_root, standardise


def add_noise(values: Floats, share: float, rng: np.random.Generator) -> Floats:
    """The values, with independent noise added to each."""
    return values + share * standardise(values).deviation * rng.standard_normal(values.shape)


def add_correlated_noise(values: Floats, share: float, rng: np.random.Generator) -> Floats:
    """The noise has the table's own correlations, so the masked table keeps them."""
    noise = rng.standard_normal(values.shape) @ square_root(correlations(values))
    return values + share * standardise(values).deviation * noise
