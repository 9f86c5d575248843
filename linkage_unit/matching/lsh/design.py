"""Choosing LSH tables for a wanted recall from one sample of the queries, and checking the recall on another.

Filters that differ in d of the B usable bits meet in a table of k bits with the chance p that k draws miss all d,
about (1 - d/B)^k, and L tables miss them with chance (1 - p)^L. The exact search of the sample shows which distances
the matches have, and a sample of all pairs shows how many non-matches each key length lets through.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.indexes.planning import lowest_price, search_rows
from linkage_unit.matching.kernels.bits import Words, bit_frequencies, common_bits, popcounts, sample
from linkage_unit.matching.kernels.compiling import kernel
from linkage_unit.matching.kernels.hits import Hits
from linkage_unit.matching.lsh.buckets import GROUP, Masks, crowd_limit, share_a_table
from linkage_unit.matching.similarity import Threshold, farthest
from linkage_unit.matching.work import TooManyPairsError, Work

_Floats = NDArray[np.float64]

_SAMPLE = 2500  # queries to plan on, and as many to check on: at a pair each, 0.5% of misses is 12 pairs
_AIM = 0.5  # plan for this share of the misses allowed, since the plan rests on a sample
_UNSEEN = 3  # matches at the very threshold that a sample may have passed over (the rule of three)
_MOST_GROUPS = 256  # 2,048 tables, or 40 µs a query in hashing alone; it bounds the designs that are priced

# Nanoseconds, fitted by trial like those of `indexes/planning.py`, which they are compared with.
_HASH_RECORD = 10.0  # making, sorting and joining one record's key in one table
_COMPARE_CANDIDATE = 35.0  # fetching and comparing two filters that share a key


@dataclass(frozen=True)
class Design:
    """Tables with keys of `key_bits` bits, in that many groups of `GROUP`, at `price` nanoseconds a query."""

    key_bits: int
    groups: int
    price: float


class Pilot:
    """The exact pairs of two random samples of the queries: one to design the tables on, and one to check them."""

    def __init__(self, left: Words, right: Words, threshold: Threshold, work: Work) -> None:
        self._left, self._right, self._threshold = left, right, threshold
        rows = np.random.default_rng(3).choice(len(right), min(2 * _SAMPLE, len(right)), replace=False)
        hits = search_rows(left, right, rows, threshold, work)
        planning = np.isin(hits["right"], rows[::2])
        self._planning, self._fresh = hits[planning], hits[~planning]
        self._scale = len(right) / len(rows[::2])
        if min(len(self._planning), len(self._fresh)) * self._scale > 1.25 * work.max_pairs:  # a margin for luck
            raise TooManyPairsError(work.max_pairs)
        # A bit that is the same in all filters, as padding is, parts no non-matches.
        frequencies = bit_frequencies(sample(left, 4096, seed=0))
        self._usable = (frequencies > 0) & (frequencies < 1)

    def choose_tables(self, recall: float) -> Masks:
        """Tables that reach the recall; none at all if the exact search would cost no more."""
        design = self.design(recall)
        if design and design.price < lowest_price(self._left, self._right, self._threshold):
            return self.draw_tables(design, recall)
        return np.empty((0, self._left.shape[1], GROUP), np.uint64)

    def design(self, recall: float) -> Design | None:
        """The cheapest key length, and its number of tables. The price is in nanoseconds a query."""
        left, right, bits = self._left, self._right, int(self._usable.sum())
        if not bits:
            return None
        usable: Words = np.packbits(self._usable, bitorder="little").view(np.uint64)

        apart = popcounts((left[self._planning["left"]] ^ right[self._planning["right"]]) & usable)
        queries = sample(right, 256, seed=4)
        at_threshold = farthest(self._threshold.needed(len(self._usable)))[2 * int(np.median(popcounts(queries)))]
        worst = np.clip(at_threshold, 0, bits)
        # The recall must hold over pairs and over queries, or one crowd of equal filters could hide all the misses.
        crowding = np.bincount(self._planning["right"])[self._planning["right"]]
        matches = np.array([np.bincount(apart, weights, bits + 1) for weights in (None, 1 / crowding)], float)
        # A query's one partner is soon remembered, and a crowd is searched apart.
        compared = (crowding > 1) & (crowding <= crowd_limit(left))
        candidates = np.bincount(apart[compared], None, bits + 1) * self._scale / len(right)
        matches[:, worst] += _UNSEEN
        matches /= matches.sum(axis=1, keepdims=True)

        records, non_matches = sample(left, 16_384, seed=5), np.zeros(bits + 1)
        _count_distances(records & usable, queries & usable, non_matches)
        candidates[worst:] += non_matches[worst:] * len(left) / len(records) / len(queries)

        designs, groups = [], np.arange(1, _MOST_GROUPS + 1)
        present = np.flatnonzero(matches[0])
        for key_bits in range(2, len(self._places()) + 1, 2):
            meets = (1 - np.arange(bits + 1)[:, None] / (bits - np.arange(key_bits))).clip(0).prod(axis=1)
            missed = matches[:, present] @ (1 - meets[present, None]) ** (GROUP * groups)
            if (enough := groups[missed.max(axis=0) <= _AIM * (1 - recall)]).size:
                table = (1 + len(left) / len(right)) * _HASH_RECORD + candidates @ meets * _COMPARE_CANDIDATE
                designs.append(Design(key_bits, int(enough[0]), GROUP * enough[0] * table))
        return min(designs, key=lambda design: design.price, default=None)

    def draw_tables(self, design: Design, recall: float) -> Masks:
        """Draw the tables, and more if these happen to miss too many of the planning sample's pairs."""
        rng, places = np.random.default_rng(6), self._places()
        masks = np.zeros((2 * design.groups, self._left.shape[1], GROUP), np.uint64)
        # Each table takes the bits that have been used least, so that no few differences can spoil many tables.
        uses = np.where(self._usable, 0, np.inf).reshape(-1, 64)[:, places]
        for group, table in np.ndindex(len(masks), GROUP):
            order = uses + rng.random(uses.shape)
            chosen = np.argsort(order.min(axis=0))[: design.key_bits]
            words = order.argmin(axis=0)[chosen]
            uses[words, chosen] += 1
            np.bitwise_or.at(masks[group, :, table], words, np.uint64(1) << places[chosen].astype(np.uint64))
        for groups in range(design.groups, len(masks)):
            found = share_a_table(self._left, self._right, self._planning, masks[:groups])
            if np.count_nonzero(~found) <= (1 + _AIM) / 2 * (1 - recall) * len(found):
                return masks[:groups]
        return masks

    def recall_of(self, hits: Hits) -> float | None:
        """The share of the fresh sample's exact pairs that are among `hits`, if it has any."""
        if not len(self._fresh):
            return None
        sampled = np.zeros(len(self._right), np.bool_)
        sampled[self._fresh["right"]] = True
        return np.count_nonzero(sampled[hits["right"]]) / len(self._fresh)

    def _places(self) -> NDArray[np.int64]:
        return np.flatnonzero(self._usable.reshape(-1, 64).any(axis=0))


@kernel
def _count_distances(records: Words, queries: Words, counts: _Floats) -> None:
    for row in range(len(records)):
        size = common_bits(records, row, records, row)
        for q in range(len(queries)):
            counts[size + common_bits(queries, q, queries, q) - 2 * common_bits(records, row, queries, q)] += 1
