"""A plain method or several for each kind of problem. None sees the truth, or knows a task's generator or level."""

import re
from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp, softmax
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB

from data_owner.encoding import encoding_of
from data_owner.encoding.files import encode_file
from data_owner.reading import ReadOptions, load_schema
from linkage_bench.quality.assessment import ids_of
from linkage_bench.reid.arrays import Floats, Indices, correlations, principal_axes, squared_distances, standardise
from linkage_bench.reid.suite.layout import TASKS, Pair, Problem, read_manifest, read_sides, words_of
from linkage_bench.reid.suite.puzzles import write_pairs
from linkage_bench.reid.tables import make_empty_folder
from linkage_unit.matching.pipeline import link
from protocol.schema import Profile
from protocol.terms import Terms

Matches = tuple[Indices, Indices]


def named(matches: Matches, left: Sequence[str] | pl.Series, right: Sequence[str] | pl.Series) -> list[Pair]:
    """The matches, with each position replaced by the name that it has on its side."""
    return [(left[ours], right[theirs]) for ours, theirs in zip(*(side.tolist() for side in matches), strict=True)]


# Linking records that have variables in common. Every method is told that each record has one partner.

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
    schema = load_schema(folder / "schema.toml", Profile.FILTERS)
    left, right = (
        encode_file(folder / name, schema, _BENCHMARK_KEY, ReadOptions()) for name in ("left.csv", "right.csv")
    )
    terms = Terms.model_validate({**encoding_of(schema).terms(), "threshold": _ANY_SIMILARITY})
    links = link(left.filters, right.filters, terms, threads=1, people=(left.people, right.people))
    return list(zip(ids_of(left, links.left), ids_of(right, links.right), strict=True))


# Linking records with no variable in common, on the assumption that both files show one underlying structure.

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


# Decomposing citations and matching schemas, by the words that each column holds.

_NEAR_BEST = 0.6  # of a column's best similarity; a match must reach it on one side or the other


def by_tagging(folder: Path) -> list[Pair]:
    """A hidden Markov model whose states are the right table's columns, and which learns from that table alone."""
    left, right = read_sides(folder, as_text=True)
    columns = [column for column in right if column.count()]
    known = [_words(column) for column in columns]
    counter = CountVectorizer(analyzer=_traits)
    model = MultinomialNB(alpha=0.1, fit_prior=False).fit(
        counter.fit_transform(word for words in known for word in words),
        np.repeat(np.arange(len(known)), [len(words) for words in known]),
    )
    cells = np.array([column.count() for column in columns])
    leaving = cells / (np.array([len(words) for words in known]) + 1)
    moves = np.log(np.diag(1 - leaving) + np.outer(leaving, cells / cells.sum()))

    citations = [words_of(row_id, citation) for row_id, citation in left.iter_rows()]
    evidence = model.predict_joint_log_proba(counter.transform(word for c in citations for word in c.values()))
    evidence -= logsumexp(evidence, axis=1, keepdims=True)
    stretches = np.split(evidence, np.cumsum([len(citation) for citation in citations])[:-1])
    return [
        (word, columns[state].name)
        for citation, stretch in zip(citations, stretches, strict=True)
        for word, state in zip(citation, _viterbi(stretch, moves), strict=True)
    ]


def _viterbi(evidence: Floats, moves: Floats) -> list[int]:
    best, origins = evidence[0], []
    for step in evidence[1:]:
        arrivals = best[:, None] + moves
        origins.append(arrivals.argmax(axis=0))
        best = arrivals.max(axis=0) + step
    path = [int(best.argmax())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return path[::-1]


def by_vocabulary(folder: Path) -> list[Pair]:
    """Columns match if their words' traits are about as alike, by TF-IDF, as those of either's best match."""
    left, right = read_sides(folder, as_text=True)
    vectors = TfidfVectorizer(analyzer=_all_traits, sublinear_tf=True).fit_transform([*left, *right])
    likeness = (vectors[: left.width] @ vectors[left.width :].T).toarray()
    lesser_best = np.minimum(likeness.max(axis=1, keepdims=True), likeness.max(axis=0))
    rows, columns = np.nonzero(likeness > _NEAR_BEST * lesser_best)
    return named((rows, columns), left.columns, right.columns)


def _words(column: pl.Series) -> list[str]:
    return [word for cell in column.drop_nulls() for word in cell.split()]


def _all_traits(column: pl.Series) -> list[str]:
    return [trait for word in _words(column) for trait in _traits(word)]


def _traits(word: str) -> list[str]:
    """The bare word, its ends, and its shape: (1994). has the shape (0000). and Smith, has Aa,."""
    bare = "".join(filter(str.isalnum, word.lower()))
    shape = re.sub(r"[a-z]+", "a", re.sub(r"[A-Z]+", "A", re.sub(r"[0-9]", "0", word)))
    return [f"word {bare}", f"start {bare[:3]}", f"end {bare[-3:]}", f"shape {shape}"]


# Matching variables one to one, by the shapes of their distributions and by their correlations.

_PLACES = np.linspace(0.01, 0.99, 50)  # the quantiles compared; they stop short of the ends, which outliers rule
_STARTS = 30  # more starts escape more local optima, and take longer in proportion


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


BASELINES: dict[Problem, dict[str, Callable[[Path], list[Pair]]]] = {
    Problem.RECORDS: {
        "distance": by_distance,
        "probabilistic": by_probability,
        "clustering": by_clusters,
        "pivotlink": by_encoding,
    },
    Problem.DISJOINT: {"structure": by_structure},
    Problem.VARIABLES: {"distributions": by_distributions},
    Problem.DECOMPOSITION: {"tagger": by_tagging},
    Problem.SCHEMAS: {"vocabulary": by_vocabulary},
}


def run_baselines(suite: str | PathLike[str], out: str | PathLike[str]) -> list[Path]:
    """Answer a suite with every baseline. Returns the folders of answers in `out`, one for each."""
    tasks = read_manifest(Path(suite)).tasks
    make_empty_folder(Path(out))
    folders = []
    for problem, baselines in BASELINES.items():
        for name, solve in baselines.items():
            folders.append(folder := Path(out, name))
            folder.mkdir()
            for task in tasks:
                if task.problem is problem:
                    write_pairs(folder / f"{task.name}.csv", solve(Path(suite, TASKS, task.name)))
    return folders
