"""Decomposing citations and matching schemas, by the words that each column holds."""

import re
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import logsumexp
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB

from linkage_bench.reid.arrays import Floats
from linkage_bench.reid.baselines.pairing import named
from linkage_bench.reid.suite.layout import Pair, read_sides, words_of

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
