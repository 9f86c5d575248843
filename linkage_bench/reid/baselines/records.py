"""Linking records that have variables in common. Every method is told that each record has one partner."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer

from data_owner.records.preparation import encode_file
from data_owner.records.reading import ReadOptions, load_schema
from data_owner.records.schemes import scheme_of
from linkage_bench.quality.assessment import ids_of
from linkage_bench.reid.arrays import Floats, Indices, squared_distances, standardise
from linkage_bench.reid.baselines.pairing import named
from linkage_bench.reid.suite.layout import Pair, read_sides
from linkage_unit.matching.pipeline import link
from protocol.terms import Terms

# A field's grades of agreement: the closest 0.5% of all pairs, and so on.
_AGREEMENT_CUTS = (0.005, 0.02, 0.08, 0.3, 0.6)
_EM_ROUNDS = 8  # more rounds settle the estimates further, and each goes through the pairs again
_RECORDS_A_CLUSTER = 10  # from each file; smaller clusters tell more records apart, but part more true pairs
_BENCHMARK_KEY = bytes(32)  # these filters protect nobody, and a fixed key gives repeatable scores
_ANY_SIMILARITY = 0.001  # a Dice coefficient that one common bit reaches, so that no record is left out for doubt


class _Task:
    """Each field as points, on the left and on the right: standardised numbers, or the bigrams of text."""

    def __init__(self, folder: Path) -> None:
        left, right = read_sides(folder)
        self.ids = left["id"], right["id"]
        self.fields = [_as_points(left[name], right[name]) for name in left.columns[1:]]

    def whole_records(self) -> tuple[Floats, Floats]:
        left, right = (np.hstack(side) for side in zip(*self.fields, strict=True))
        return left, right


def _as_points(left: pl.Series, right: pl.Series) -> list[Floats]:
    if left.dtype.is_float():
        return [standardise(side.to_numpy()[:, None]).scores for side in (left, right)]
    texts = [*left.cast(str).fill_null(""), *right.cast(str).fill_null("")]
    return np.split(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 2)).fit_transform(texts).toarray(), [len(left)])


def by_distance(folder: Path) -> list[Pair]:
    """The one-to-one assignment with the least sum of squared Euclidean distances."""
    task = _Task(folder)
    return named(linear_sum_assignment(squared_distances(*task.whole_records())), *task.ids)


def by_probability(folder: Path) -> list[Pair]:
    """Fellegi and Sunter's weights, with the matches' agreement rates found by EM, then Jaro's assignment.

    Each left record's chances of a match add up to 1. If only their total is held, EM gives them all to the records
    that have many close neighbours, and learns what makes records similar and not what makes them the same.
    """
    task = _Task(folder)
    shape = len(task.ids[0]), len(task.ids[1])
    grades = [_grades(squared_distances(*sides).ravel()) for sides in task.fields]
    by_chance = [_rates(field, None) for field in grades]
    among_matches = [np.full(len(_AGREEMENT_CUTS) + 1, 1 / (len(_AGREEMENT_CUTS) + 1))] * len(grades)
    for _ in range(_EM_ROUNDS):
        weights = sum(np.log(m / u)[field] for m, u, field in zip(among_matches, by_chance, grades, strict=True))
        is_match = softmax(np.reshape(weights, shape), axis=1).ravel()
        among_matches = [_rates(field, is_match) for field in grades]
    return named(linear_sum_assignment(np.reshape(weights, shape), maximize=True), *task.ids)


def _grades(distances: Floats) -> Indices:
    return np.searchsorted(np.quantile(distances, _AGREEMENT_CUTS), distances)


def _rates(grades: Indices, weights: Floats | None) -> Floats:
    counts = np.bincount(grades, weights, minlength=len(_AGREEMENT_CUTS) + 1) + 0.5  # no grade is impossible
    return np.asarray(counts / counts.sum())


def by_clusters(folder: Path) -> list[Pair]:
    """k-means on both files together, then an assignment within each cluster."""
    task = _Task(folder)
    left, right = task.whole_records()
    points = np.vstack([left, right])
    count = max(1, len(np.unique(points, axis=0)) // (2 * _RECORDS_A_CLUSTER))
    clusters = KMeans(count, n_init=1, random_state=0).fit_predict(points)
    pairs = []
    for cluster in range(count):
        ours, theirs = (np.flatnonzero(side == cluster) for side in np.split(clusters, [len(left)]))
        rows, columns = linear_sum_assignment(squared_distances(left[ours], right[theirs]))
        pairs += named((ours[rows], theirs[columns]), *task.ids)
    return pairs


def by_encoding(folder: Path) -> list[Pair]:
    """Pivotlink's encoder and matcher, which sees only Bloom filters and links the most similar free pair first.

    The automatic threshold is off. It holds back links that may be false, so on a heavily masked table it gives few or
    none, where the other methods' best guesses still find some records.
    """
    schema = load_schema(folder / "schema.toml")
    left, right = (
        encode_file(folder / name, schema, _BENCHMARK_KEY, ReadOptions()) for name in ("left.csv", "right.csv")
    )
    terms = Terms.model_validate({**scheme_of(schema).terms(schema), "threshold": _ANY_SIMILARITY})
    links = link(left.filters, right.filters, terms, threads=1, people=(left.people, right.people))
    return list(zip(ids_of(left, links.left), ids_of(right, links.right), strict=True))
