"""Array work that several attacks share."""

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]  # [record, dimension]
Matches = NDArray[np.intp]  # for each attacked record, a row of the attacker's list
Names = NDArray[np.integer]  # [record, name field], or one for each record. Each distinct name is a number

_QUERIES_AT_ONCE = 256  # their products with 30,000 records take 30 MB


def guess_blindly(listed_names: Names, count: int) -> Names:
    """The best guess with no encodings at all: the list's commonest name for everybody."""
    return np.full(count, np.bincount(listed_names.ravel()).argmax())


def is_named(names: Names, guesses: Names) -> NDArray[np.bool_]:
    """Whether each person's one guess is their given name or their surname."""
    return np.asarray((names == guesses[:, None]).any(axis=1))


def most_alike(queries: Vectors, records: Vectors) -> tuple[Matches, NDArray[np.float32]]:
    """For each query, the record with which it has the largest inner product, and that product."""
    rows, products = np.empty(len(queries), np.intp), np.empty(len(queries), np.float32)
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        block = slice(start, start + _QUERIES_AT_ONCE)
        table = queries[block] @ records.T
        rows[block] = table.argmax(axis=1)
        products[block] = table[np.arange(len(table)), rows[block]]
    return rows, products


def confidence(matches: Matches, scores: NDArray[np.floating]) -> NDArray[np.float32]:
    """A weight for each match, from 0 to 1: high for the best scores, and shared among claims to the same row."""
    ranks = (1 + scores.argsort().argsort()) / len(scores)
    return np.asarray(ranks**2 / np.bincount(matches)[matches], np.float32)


def unit_rows(vectors: NDArray[np.floating]) -> Vectors:
    """Each row scaled to length 1. A row of zeros stays as it is."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12), np.float32)


def standardised(features: NDArray[np.floating]) -> Vectors:
    """Each column with mean 0 and, unless it is constant, variance 1."""
    return np.asarray((features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1e-6), np.float32)
