"""Linking records with no variable in common, on the assumption that both files show one underlying structure."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from linkage_bench.reid.arrays import Floats, Indices, principal_axes, squared_distances, standardise
from linkage_bench.reid.baselines.pairing import named
from linkage_bench.reid.suite.layout import Pair, read_sides

_ROUNDS = 10  # of refining the match; more may improve it, and each takes as long as the first


def by_structure(folder: Path) -> list[Pair]:
    """Guess a pairing from the shapes of the two clouds, and refine it. The guess that ends with the best fit wins."""
    left, right = read_sides(folder)
    ours, theirs = (standardise(side.drop("id").to_numpy()).scores for side in (left, right))
    _, partners = min((_refined(ours, theirs, guess) for guess in _guesses(ours, theirs)), key=lambda fit: fit[0])
    return named((np.arange(len(ours)), partners), left["id"], right["id"])


def _guesses(left: Floats, right: Floats) -> Iterator[Indices]:
    """Pair records by traits that two files of one structure would share."""
    unlike = squared_distances(np.sort(left, axis=0).T, np.sort(right, axis=0).T)
    for column, likest in enumerate(unlike.argmin(axis=0)):
        yield _closest(left[:, [likest]], right[:, [column]])
    ours, theirs = principal_axes(left)[0], principal_axes(right)[0]
    for count in range(1, min(ours.shape[1], theirs.shape[1]) + 1):
        leading = ours[:, :count], theirs[:, :count]
        yield _closest(*map(_turned, leading))
        yield _closest(*(np.linalg.norm(side, axis=1, keepdims=True) for side in leading))


def _closest(left: Floats, right: Floats) -> Indices:
    return np.asarray(linear_sum_assignment(squared_distances(left, right))[1])


def _turned(whitened: Floats) -> Floats:
    """Along the axes of the fourth moments, with each long tail to the right. No rotation of the input changes it."""
    weighted = whitened * np.linalg.norm(whitened, axis=1, keepdims=True)
    turned = whitened @ np.linalg.eigh(weighted.T @ weighted).eigenvectors
    return np.asarray(turned * np.sign((turned**3).sum(axis=0)))


def _refined(left: Floats, right: Floats, partners: Indices) -> tuple[float, Indices]:
    """In turn, predict the right file from the left by regression, and pair each prediction with a record."""
    solver = np.linalg.pinv(left)
    for _ in range(_ROUNDS):
        misfits = squared_distances(left @ (solver @ right[partners]), right)
        before, (rows, partners) = partners, linear_sum_assignment(misfits)
        if np.array_equal(before, partners):
            break
    return float(misfits[rows, partners].sum()), partners
