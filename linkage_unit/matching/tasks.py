"""A search with every choice made that affects its pairs, so that any shard of it can run anywhere."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from linkage_unit.matching.bits import Packed, Words, to_words
from linkage_unit.matching.buckets import Buckets, Masks, share_a_table
from linkage_unit.matching.hits import HIT, Found, Tally, join
from linkage_unit.matching.lsh import Pilot
from linkage_unit.matching.methods import build_index
from linkage_unit.matching.planning import search_rows
from linkage_unit.matching.search import search
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.work import Work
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
        return _search_tables(left, to_words(right, work.threads), self.threshold, self.masks, work)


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


def _search_tables(left: Words, right: Words, threshold: Threshold, masks: Masks, work: Work) -> Found:
    buckets = Buckets(left, right, masks, threshold.needed(64 * left.shape[1]), work.threads)
    tally, parts = Tally(work.max_pairs), []

    def run(group: int) -> Packed:
        hits = join(buckets.join_group(group, tally))
        return np.concatenate([buckets.crowded.view(np.uint8), hits.view(np.uint8)])

    for group in range(len(masks)):
        saved = work.once(f"tables-{group}", partial(run, group))
        buckets.crowded |= saved[: len(right)].view(np.bool_)
        parts.append(saved[len(right) :].copy().view(HIT))
        buckets.remember(parts[-1])
        tally.resume(sum(map(len, parts)))
        work.report((group + 1) / (len(masks) + 1))

    hits, crowded = join(parts), buckets.crowded
    if crowded.any():
        # Only pairs that share a table are kept, so the result does not depend on which buckets were crowded,
        # and is the same however the records are sharded.
        exact = search_rows(left, right, np.flatnonzero(crowded), threshold, work)
        hits = join([hits[~crowded[hits["right"]]], exact[share_a_table(left, right, exact, masks)]])
        tally.resume(len(hits))
    work.report(1)
    return Found(hits, tally.candidates)
