"""Step 1, finding candidates: the pairs of filters that reach a threshold, by the exact search or by LSH."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from linkage_unit.matching.indexes.methods import build_index
from linkage_unit.matching.indexes.search import search
from linkage_unit.matching.kernels.bits import Packed, Words, to_words
from linkage_unit.matching.lsh.buckets import Masks
from linkage_unit.matching.lsh.design import Pilot
from linkage_unit.matching.lsh.search import search_tables
from linkage_unit.matching.pairs import ScoredPairs
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.work import Found, Work
from protocol.terms import Method, Terms


@dataclass(frozen=True)
class Task:
    """A search with every choice made that affects its pairs, so that any shard of it can run anywhere.

    With `masks`, the pairs are those that reach the threshold and share an LSH table; without, all that reach it.
    """

    threshold: Threshold
    method: Method = Method.PIVOT
    masks: Masks | None = None

    def run(self, left: Words, right: Packed, work: Work) -> Found:
        """Search these filters in this process."""
        if self.masks is None:
            return search(build_index(self.method, left, right, self.threshold, work.threads), right, work)
        return search_tables(left, to_words(right, work.threads), self.threshold, self.masks, work)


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
    exact search ran in its place."""

    pairs: ScoredPairs
    recall: float | None = None
    exact_search: bool = False


def find_candidates(
    left: Words, right: Packed, threshold: Threshold, terms: Terms, work: Work, runner: Runner = Task.run
) -> Candidates:
    """The pairs of filters at or above the threshold, by the method in the terms. Only `lsh` may miss some."""
    if terms.method is not Method.LSH:
        return Candidates(ScoredPairs(runner(Task(threshold, terms.method), left, right, work).hits, threshold))
    approximation = Approximation(left, right, threshold, terms.recall, work)
    found, recall = approximation.run(runner)
    return Candidates(ScoredPairs(found.hits, threshold), recall, exact_search=approximation.task.masks is None)
