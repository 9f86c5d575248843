"""New records with the statistics of the old."""

import numpy as np
from scipy.stats import rankdata

from linkage_bench.reid.arrays import Floats, correlations, principal_axes, square_root, standardise
from protocol.errors import InputError

_REFINEMENTS = 20  # bounds the time spent on correlations that cannot be reached
_CLOSE_ENOUGH = 0.002  # the error at which refining stops; a smaller one takes more rounds


def exact_moments(values: Floats, rows: int, rng: np.random.Generator) -> Floats:
    """The same means and sample covariances, in time linear in the records.

    Random columns are made exactly uncorrelated, then stretched along the table's principal axes. Working from the
    standardised records, never from their covariance matrix, keeps every digit if that is singular or badly scaled.
    """
    scores, mean, deviation = standardise(values)
    _, lengths, axes = principal_axes(scores)
    if rows <= len(lengths):
        raise InputError(
            f"The table varies in {len(lengths)} independent directions, so no fewer than {len(lengths) + 1} records "
            "can have its covariances. Raise --rows."
        )
    spreads = lengths * np.sqrt((rows - 1) / (len(values) - 1))
    return np.asarray(mean + deviation * (_uncorrelated(rows, len(lengths), rng) * spreads @ axes))


def latin_hypercube(values: Floats, rows: int, rng: np.random.Generator) -> Floats:
    """One value from each of `rows` equally likely strata of each column, ordered to keep the rank correlations.

    The order is that of correlated normal scores (Iman and Conover). Their correlations are then corrected, round
    by round, by what the result still lacks.
    """
    places = (np.arange(len(values)) + 0.5) / len(values)
    margins = np.column_stack(
        [np.interp((np.arange(rows) + rng.random(rows)) / rows, places, np.sort(column)) for column in values.T]
    )
    margin_ranks = rankdata(margins, axis=0)
    wanted = correlations(rankdata(values, axis=0))
    width = values.shape[1]
    normal = _uncorrelated(rows, width, rng) if rows > width else rng.standard_normal((rows, width))

    aim, best, least_error = wanted, margins, np.inf
    for _ in range(_REFINEMENTS):
        order = (normal @ square_root(aim)).argsort(axis=0).argsort(axis=0)
        lacking = wanted - correlations(np.take_along_axis(margin_ranks, order, axis=0))
        if (error := np.abs(np.triu(lacking, 1)).max()) < least_error:
            best, least_error = np.take_along_axis(margins, order, axis=0), error
        if error < _CLOSE_ENOUGH:
            break
        aim = aim + lacking
    return rng.permutation(best)


def _uncorrelated(rows: int, width: int, rng: np.random.Generator) -> Floats:
    """Orthonormal columns that are orthogonal to a constant too, and so have mean 0."""
    return np.linalg.qr(np.column_stack([np.ones(rows), rng.standard_normal((rows, width))])).Q[:, 1:]
