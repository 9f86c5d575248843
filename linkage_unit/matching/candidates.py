"""Step 1, finding candidates: the pairs of filters that reach a threshold, exactly or by LSH, or that share a tag."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linkage_unit.matching.indexes.methods import build_index
from linkage_unit.matching.indexes.search import search as search_index
from linkage_unit.matching.join import join_bands
from linkage_unit.matching.kernels.bits import Packed, Words, take, to_words
from linkage_unit.matching.kernels.hits import join
from linkage_unit.matching.lsh.buckets import Masks
from linkage_unit.matching.lsh.design import Pilot
from linkage_unit.matching.lsh.search import search_tables
from linkage_unit.matching.overflow import fewer_queries
from linkage_unit.matching.pairs import ScoredPairs
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.work import Found, TooManyPairsError, Work
from protocol.terms import Method, Terms


@dataclass(frozen=True)
class Task:
    """A search with every choice made that affects its pairs, so that any shard of it can run anywhere.

    With `masks`, the pairs are those that reach the threshold and share an LSH table; without, all that reach it.
    Without a threshold it is the `JOIN` of match keys.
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
    for attempt, rows in enumerate(fewer_queries(left, to_words(right), threshold, work)):
        with suppress(TooManyPairsError):
            if len(rows):
                fewer = search(take(right, rows), work.scope(f"fewer-{attempt}"))
                fewer.pairs.hits["right"] = rows[fewer.pairs.hits["right"]]
                return replace(fewer, left_out=True)
    return Candidates(ScoredPairs(join([]), threshold), left_out=True)
