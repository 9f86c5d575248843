"""A search with every choice made that affects its pairs, so that any shard of it can run anywhere."""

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
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.work import Found, Work
from protocol.terms import Method


@dataclass(frozen=True)
class Task:
    """With `masks`, the pairs are the matches that share a table; without, all the matches, found by `method`."""

    threshold: Threshold
    method: Method = Method.PIVOT
    masks: Masks | None = None

    def run(self, left: Words, right: Packed, work: Work) -> Found:
        if self.masks is None:
            return search(build_index(self.method, left, right, self.threshold, work.threads), right, work)
        return search_tables(left, to_words(right, work.threads), self.threshold, self.masks, work)


# What runs a task: `Task.run` on this machine, or something that spreads its shards over several.
Runner = Callable[[Task, Words, Packed, Work], Found]


class Approximation:
    """The `lsh` method, planned for these filters."""

    def __init__(self, left: Words, right: Packed, threshold: Threshold, recall: float, work: Work) -> None:
        self._left, self._right, self._work = left, to_words(right, work.threads), work
        self._pilot = Pilot(left, self._right, threshold, work)
        masks = work.once("tables", partial(self._pilot.choose_tables, recall))
        self.task = Task(threshold, masks=np.array(masks) if len(masks) else None)

    def run(self, runner: Runner = Task.run) -> tuple[Found, float | None]:
        """The pairs, and their recall on a fresh sample."""
        found = runner(self.task, self._left, self._right.view(np.uint8), self._work)
        return found, 1 if self.task.masks is None else self._pilot.recall_of(found.hits)
