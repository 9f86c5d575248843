"""What the generators and baselines share. A table is an array of records by variables, with NaN for a blank."""

from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def generator(seed: int | None, purpose: str) -> np.random.Generator:
    """Each purpose has its own stream, so noise never repeats the draws that made a table under the same seed."""
    if seed is not None and seed < 0:
        raise InputError("--seed must be a whole number, 0 or more.")
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[crc32(purpose.encode())]))


class Standardised(NamedTuple):
    """values = mean + deviation × scores. A constant column, and a blank, has the score 0."""

    scores: Floats
    mean: Floats
    deviation: Floats


def standardise(values: Floats) -> Standardised:
    """Each column with mean 0 and standard deviation 1. A blank becomes 0, and so does a constant column."""
    # Measuring from the least value, in units of the range, keeps a constant exact and squares from overflowing.
    least = np.nanmin(values, axis=0)
    span = np.nanmax(values, axis=0) - least
    shares = (values - least) / np.where(span > 0, span, 1)
    centre = np.nanmean(shares, axis=0)
    centred = np.nan_to_num(shares - centre)
    spread = np.sqrt((centred**2).sum(axis=0) / np.maximum(np.isfinite(values).sum(axis=0) - 1, 1))
    return Standardised(centred / np.where(spread > 0, spread, 1), least + centre * span, spread * span)


def correlations(values: Floats) -> Floats:
    """A constant column correlates with nothing, not even itself."""
    scores = standardise(values).scores
    unit = scores / np.maximum(np.linalg.norm(scores, axis=0), np.finfo(float).tiny)
    return np.asarray(unit.T @ unit)


def square_root(matrix: Floats) -> Floats:
    """The symmetric root of the nearest matrix without negative eigenvalues. Unlike Cholesky's, it may be singular."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.sqrt(eigenvalues.clip(0)) @ vectors.T)


def principal_axes(centred: Floats) -> tuple[Floats, Floats, Floats]:
    """The singular value decomposition, without the directions whose variance is lost in rounding."""
    scores, lengths, axes = np.linalg.svd(centred, full_matrices=False)
    real = lengths > lengths[0] * np.sqrt(np.finfo(float).eps)
    return scores[:, real], lengths[real], axes[real]


def squared_distances(left: Floats, right: Floats) -> Floats:
    """The squared Euclidean distance from each row of `left` to each row of `right`."""
    return np.asarray(np.maximum((left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T, 0))
