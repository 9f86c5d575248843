"""Two tables of the same records, with no variable in common."""

import warnings

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from linkage_bench.reid.arrays import Floats, correlations, standardise

SPLIT_LEVELS = 4  # steps from the easiest split to the hardest; more would differ less from each other

_SPLITS_TRIED = 500  # more tries push the easiest and the hardest split further apart, and take longer
_TRAINING_RECORDS = 5000  # bounds the time of training on a large table, at some cost in fit


def split_columns(values: Floats, level: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Of many ways to halve the columns, level 1 has the strongest correlations across, and the last the weakest.

    The levels between are evenly spaced in strength. Most halvings are nearly as strong as the strongest, so levels
    evenly spaced in rank would hardly differ.
    """
    squares = correlations(values) ** 2
    splits = [np.array_split(rng.permutation(values.shape[1]), 2) for _ in range(_SPLITS_TRIED)]
    strengths = np.array([squares[np.ix_(*halves)].mean() for halves in splits])
    wanted = np.linspace(strengths.max(), strengths.min(), SPLIT_LEVELS)[level - 1]
    left, right = splits[np.abs(strengths - wanted).argmin()]
    return values[:, left], values[:, right]


def hidden_layer(values: Floats, size: int, rng: np.random.Generator, *, epochs: int | None = None) -> Floats:
    """What the logistic middle layer of an N-n-N network holds for each record, once it has learnt to copy its input.

    Training is by L-BFGS or, given `epochs`, by that much plain backpropagation.
    """
    scores = standardise(values).scores
    sample = rng.permutation(scores)[:_TRAINING_RECORDS]
    network = MLPRegressor(
        hidden_layer_sizes=(size,),
        activation="logistic",
        solver="sgd" if epochs else "lbfgs",
        max_iter=epochs or 200,
        random_state=int(rng.integers(2**32)),
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the budget is fixed on purpose
        network.fit(sample, sample)
    return np.asarray(expit(scores @ network.coefs_[0] + network.intercepts_[0]))
