"""Finding candidates: the pairs of filters that reach a threshold, exactly or by LSH, or that share a tag."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.buckets import Masks
from linkage_unit.search.exact import build_index
from linkage_unit.search.exact import search as search_index
from linkage_unit.search.join_1 import join_bands
from linkage_unit.search.kernels.bits import Packed, Words, join, sample, take, to_words
from linkage_unit.search.lsh import Pilot, search_tables
from linkage_unit.search.neighbours import Neighbours
from linkage_unit.search.pairs import ScoredPairs
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import Found, TooManyPairsError, Work
from protocol.terms import Method, Terms

# A crowd is many filters that are all alike, such as placeholders. A query is like a crowd of n if it matches `_SEEN`
# records in a sample of the share `_SEEN / n`. One that is like n / 4 records does so once in a thousand.
_SEEN = 8
_CROWDS = (4096, 512, 64)  # the sizes that are tried in turn, so that no more records are left out than need be

_T = TypeVar("_T")
_R = TypeVar("_R")


@dataclass(frozen=True)
class Task:
    """A search with every choice made that affects its pairs, so that any shard of it can run anywhere.

    With `masks`, the pairs are those that reach the threshold and share an LSH table; without, all that reach it.
    Without a threshold it is the `JOIN` of match keys 1.
    """

    threshold: Threshold | None
    method: Method = Method.PIVOT
    masks: Masks | None = None

    def run(self, left: Words, right: Packed, work: Work) -> Found:
        """Search these filters in this process."""
        if self.threshold is None:
            return join_bands(left, right, work)
        if self.masks is None:
            return search_index(build_index(self.method, left, right, self.threshold, work.threads), right, work)
        return search_tables(left, to_words(right, work.threads), self.threshold, self.masks, work)


JOIN = Task(None)

# What runs a task: `Task.run` in this process, or something that spreads its shards over a cluster.
Runner = Callable[[Task, Words, Packed, Work], Found]


@runtime_checkable
class Spreader(Protocol):
    """A runner that also takes the bands of a join."""

    def spread(
        self, work: Callable[[_T], _R], items: Iterable[_T], waiting: Callable[[], None]
    ) -> Generator[_R, None, None]:
        """`work` on every item, in any order, until this is closed. `waiting` is called about once a second."""


class Approximation:
    """The `lsh` method, planned for these filters. Where the exact search would be no slower, `task` is that."""

    def __init__(self, left: Words, right: Packed, threshold: Threshold, recall: float, work: Work) -> None:
        self._left, self._right, self._work = left, to_words(right, work.threads), work
        self._pilot = Pilot(left, self._right, threshold, work)
        masks = work.once("design", partial(self._pilot.choose_tables, recall))
        self.task = Task(threshold, masks=np.array(masks) if len(masks) else None)

    def run(self, runner: Runner = Task.run) -> tuple[Found, float | None]:
        """The pairs, and their recall: measured on a fresh sample if that has any pairs, and 1 for the exact search."""
        found = runner(self.task, self._left, self._right.view(np.uint8), self._work)
        return found, 1 if self.task.masks is None else self._pilot.recall_of(found.hits)


@dataclass(frozen=True)
class Candidates:
    """What a search found. For `lsh`, `recall` is as `Approximation.run` gives it, and `exact_search` says that the
    exact search ran in its place. `left_out` says that records were left out, to keep within the limit on pairs."""

    pairs: ScoredPairs
    recall: float | None = None
    exact_search: bool = False
    left_out: bool = False


def find_candidates(
    left: Words,
    right: Packed,
    threshold: Threshold,
    terms: Terms,
    work: Work,
    runner: Runner = Task.run,
    task: Task | None = None,
) -> Candidates:
    """The pairs of filters at or above the threshold, by the method in the terms. Only `lsh` may miss some.

    A caller that has planned the search gives its `task`. Past the limit on pairs, a threshold that the terms give
    fails, and an automatic one leaves out crowded records.
    """

    def search(queries: Packed, work: Work) -> Candidates:
        if task or terms.method is not Method.LSH:
            found = runner(task or Task(threshold, terms.method), left, queries, work)
            return Candidates(ScoredPairs(found.hits, threshold))
        approximation = Approximation(left, queries, threshold, terms.recall, work)
        found, recall = approximation.run(runner)
        return Candidates(ScoredPairs(found.hits, threshold), recall, exact_search=approximation.task.masks is None)

    if terms.threshold != "auto":
        return search(right, work)
    work = replace(work, max_pairs=max(work.max_pairs, len(right)))  # a pair for each record takes less than its filter
    with suppress(TooManyPairsError):
        return search(right, work)
    for attempt, rows in enumerate(_outside_crowds(left, to_words(right), threshold, work)):
        with suppress(TooManyPairsError):
            if len(rows):
                fewer = search(take(right, rows), work.scope(f"fewer-{attempt}"))
                fewer.pairs.hits["right"] = rows[fewer.pairs.hits["right"]]
                return replace(fewer, left_out=True)
    return Candidates(ScoredPairs(join([]), threshold), left_out=True)


def _outside_crowds(left: Words, right: Words, threshold: Threshold, work: Work) -> Iterator[NDArray[np.intp]]:
    """Ever fewer rows of `right` to search for. The pairs of the last are certain to be within the limit.

    With an automatic threshold nobody chose how many pairs there would be, and the owners have erased their keys by
    now. A record that is as like a crowd as like its partner could not be linked rightly anyway.
    """
    each_may_have = max(1, work.max_pairs // len(right))
    rows = np.arange(len(right))
    steps = [(sample(left, len(left) * _SEEN // size, seed=11), _SEEN) for size in _CROWDS if size <= len(left)]
    for records, crowd in [*steps, (left, min(each_may_have, _CROWDS[-1]) + 1)]:
        index = Neighbours(records, work.threads)
        is_crowded = np.concatenate(
            [index.nearest(right[part], crowd)[1][:, -1] >= float(threshold.dice) - 1e-9 for part in _parts(rows)]
        )
        work.report(0)
        if is_crowded.any():
            yield (rows := rows[~is_crowded])


def _parts(rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    return np.array_split(rows, 1 + len(rows) // 2**16)
