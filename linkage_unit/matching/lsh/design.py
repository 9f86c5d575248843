"""Choosing LSH tables for a wanted recall of all pairs from one sample of the queries, and checking it on another."""

import numpy as np

from linkage_unit.matching.indexes.planning import lowest_price, search_rows
from linkage_unit.matching.kernels.bits import Words
from linkage_unit.matching.kernels.hits import Hits
from linkage_unit.matching.lsh.buckets import GROUP, Masks
from linkage_unit.matching.lsh.sampling import BitSampling
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.work import TooManyPairsError, Work

SAMPLE = 2500  # queries to plan on, and as many to check on: at a pair each, 0.5% of misses is 12 pairs
_AIM = 0.5  # plan for this share of the misses allowed, since the plan rests on a sample


class Pilot:
    """The exact pairs of two random samples of the queries: one to design the tables on, and one to check them."""

    def __init__(self, left: Words, right: Words, threshold: Threshold, work: Work) -> None:
        self._left, self._right, self._threshold = left, right, threshold
        rows = np.random.default_rng(3).choice(len(right), min(2 * SAMPLE, len(right)), replace=False)
        hits = search_rows(left, right, rows, threshold, work)
        planning, self._queries = np.isin(hits["right"], rows[::2]), len(rows[::2])
        self._planning, self._fresh = hits[planning], hits[~planning]
        foreseen = min(len(self._planning), len(self._fresh)) * len(right) / self._queries
        if foreseen > 1.25 * work.max_pairs:  # a margin for luck
            raise TooManyPairsError(work.max_pairs)

    def choose_tables(self, recall: float) -> Masks:
        """Tables that reach the recall; none at all if the exact search would cost no more."""
        left, right, sampling = self._left, self._right, BitSampling(self._left, self._right)
        designs = sampling.designs(self._planning, self._queries, self._threshold, _AIM * (1 - recall))
        design = min(designs, key=lambda design: design.price(len(left), len(right)), default=None)
        if design and design.price(len(left), len(right)) < lowest_price(left, right, self._threshold) * len(right):
            return sampling.draw(design, self._planning, (1 + _AIM) / 2 * (1 - recall))
        return np.empty((0, left.shape[1], GROUP), np.uint64)

    def recall_of(self, hits: Hits) -> float | None:
        """The share of the fresh sample's exact pairs that are among `hits`, if it has any."""
        if not len(self._fresh):
            return None
        sampled = np.zeros(len(self._right), np.bool_)
        sampled[self._fresh["right"]] = True
        return np.count_nonzero(sampled[hits["right"]]) / len(self._fresh)
