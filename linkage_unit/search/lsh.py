"""LSH: designing tables of sampled bits for a wanted recall, and joining them a group at a time.

Filters that differ in d of the B usable bits meet in a table of k bits with the chance p that k draws miss all d,
about (1 - d/B)^k, and L tables miss them with chance (1 - p)^L. One sample of matches shows which distances they have,
and a second checks the recall. A sample of all pairs shows how many non-matches each key length lets through.

Most bits of a sparse filter are clear in nearly everybody, so they part few non-matches. Only the bits that are
nearest to being set in half of the filters are usable. That needs a third fewer tables than all bits do, and fewer
than MinHash of the set bits.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.buckets import GROUP, Buckets, Masks, crowd_limit, price_of_tables, share_a_table
from linkage_unit.search.exact import lowest_price, search_rows
from linkage_unit.search.kernels.bits import (
    HIT,
    Counts,
    Hits,
    Words,
    bit_frequencies,
    common_bits,
    join,
    popcounts,
    sample,
)
from linkage_unit.search.kernels.compiling import kernel
from linkage_unit.search.similarity import Threshold, farthest
from linkage_unit.search.work import Found, Tally, TooManyPairsError, Work

_Floats = NDArray[np.float64]

SAMPLE = 2500  # queries to plan on, and as many to check on: at a pair each, 0.5% of misses is 12 pairs
_AIM = 0.5  # plan for this share of the misses allowed, since the plan rests on a sample
_UNSEEN = 3  # matches at the very threshold that a sample may have passed over (the rule of three)
_MOST_GROUPS = 256  # 2,048 tables, or 40 µs a query in hashing alone; it bounds the designs that are priced
_USABLE = 0.75  # a bit is usable if its variance is this share of that of the best tenth of the bits


class Design(NamedTuple):
    """That many groups of tables with keys of `key_bits` bits. In each, a share `collisions` of all pairs meet."""

    key_bits: int
    groups: int
    collisions: float = 0

    def price(self, left: float, right: float) -> float:
        """The nanoseconds that it takes to join so many records."""
        return price_of_tables(GROUP * self.groups, self.collisions, left, right)


class BitSampling:
    """Designs and draws tables for these two sets of filters."""

    def __init__(self, left: Words, right: Words) -> None:
        self._left, self._right = left, right
        frequencies = bit_frequencies(sample(left, 4096, seed=0))
        variances = frequencies * (1 - frequencies)
        varying = variances[variances > 0]
        self._usable = (variances > 0) & (variances >= _USABLE * (np.quantile(varying, 0.9) if len(varying) else 0))
        self._mask: Words = np.packbits(self._usable, bitorder="little").view(np.uint64)
        self._share_of_differences = variances[self._usable].sum() / max(variances.sum(), 1e-9)
        self._places = np.flatnonzero(self._usable.reshape(-1, 64).any(axis=0))

        records, queries, bits = sample(left, 16_384, seed=5), sample(right, 256, seed=4), int(self._usable.sum())
        self._usual_size, self._non_matches = int(np.median(popcounts(queries))), np.zeros(bits + 1)
        _count_distances(records & self._mask, queries & self._mask, self._non_matches)
        self._non_matches /= len(records) * len(queries)
        # The chance that a pair meets in a table, by the key's length and the pair's distance.
        drawn = np.arange(len(self._places))[:, None]
        self._meets = np.cumprod((1 - np.arange(bits + 1) / (bits - drawn)).clip(0), axis=0)

    def designs(self, matches: Hits, queries: int, threshold: Threshold, misses: float) -> list[Design]:
        """For each key length, the fewest tables that are expected to miss at most that share of the matches.

        `matches` are those that an exact search found for a sample of so many `queries`.
        """
        bits, apart = len(self._non_matches) - 1, self._apart(matches)
        at_threshold = farthest(threshold.needed(len(self._usable)))[2 * self._usual_size]
        worst = int(np.clip(np.ceil(at_threshold * self._share_of_differences), 0, bits))
        # The recall must hold over pairs and over queries, or one crowd of equal filters could hide all the misses.
        matches_of_query = np.bincount(matches["right"])[matches["right"]]
        wanted = np.array([np.bincount(apart, weights, bits + 1) for weights in (None, 1 / matches_of_query)], float)
        wanted[:, worst] += _UNSEEN
        wanted /= wanted.sum(axis=1, keepdims=True)
        # A query's one partner is soon remembered, and a crowd is searched apart.
        compared = (matches_of_query > 1) & (matches_of_query <= crowd_limit(self._left))
        pairs = np.bincount(apart[compared], None, bits + 1) / queries / len(self._left)
        pairs[worst:] += self._non_matches[worst:]

        designs, groups, present = [], np.arange(1, _MOST_GROUPS + 1), np.flatnonzero(wanted[0])
        for key_bits in range(2, len(self._places) + 1, 2):
            meets = self._meets[key_bits - 1]
            missed = wanted[:, present] @ (1 - meets[present, None]) ** (GROUP * groups)
            if (enough := groups[missed.max(axis=0) <= misses]).size:
                designs.append(Design(key_bits, int(enough[0]), float(pairs @ meets)))
        return designs

    def draw(self, design: Design, matches: Hits, misses: float) -> Masks:
        """Draw the tables, and more if these happen to miss more than that share of the sample's matches."""
        rng, places = np.random.default_rng(6), self._places
        masks = np.zeros((2 * design.groups, self._left.shape[1], GROUP), np.uint64)
        # Each table takes the bits that have been used least, so that no few differences can spoil many tables.
        uses, missed = np.where(self._usable, 0, np.inf).reshape(-1, 64)[:, places], matches
        for group in range(len(masks)):
            if group >= design.groups and len(missed) <= misses * len(matches):
                return masks[:group]
            for table in range(GROUP):
                order = uses + rng.random(uses.shape)
                chosen = np.argsort(order.min(axis=0))[: design.key_bits]
                words = order.argmin(axis=0)[chosen]
                uses[words, chosen] += 1
                np.bitwise_or.at(masks[group, :, table], words, np.uint64(1) << places[chosen].astype(np.uint64))
            missed = missed[~share_a_table(self._left, self._right, missed, masks[group : group + 1])]
        return masks

    def _apart(self, pairs: Hits) -> Counts:
        return popcounts((self._left[pairs["left"]] ^ self._right[pairs["right"]]) & self._mask)


@kernel
def _count_distances(records: Words, queries: Words, counts: _Floats) -> None:
    for q in range(len(queries)):
        size = common_bits(queries, q, queries, q)
        for row in range(len(records)):
            counts[size + common_bits(records, row, records, row) - 2 * common_bits(records, row, queries, q)] += 1


class Pilot:
    """The exact pairs of two random samples of the queries: one to design the tables on, and one to check them."""

    def __init__(self, left: Words, right: Words, threshold: Threshold, work: Work) -> None:
        self._left, self._right, self._threshold = left, right, threshold
        rows = np.random.default_rng(3).choice(len(right), min(2 * SAMPLE, len(right)), replace=False)
        hits = search_rows(left, right, rows, threshold, work)
        planning, self._queries = np.isin(hits["right"], rows[::2]), len(rows[::2])
        self._planning, self._fresh = hits[planning], hits[~planning]
        foreseen = min(len(self._planning), len(self._fresh)) * len(right) / self._queries
        if foreseen > 1.25 * work.max_pairs:  # a margin for the samples' error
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


def search_tables(left: Words, right: Words, threshold: Threshold, masks: Masks, work: Work) -> Found:
    """The pairs at or above the threshold that share at least one of these tables, each once.

    Each group of tables is a checkpoint.
    """
    buckets = Buckets(left, right, masks, threshold.needed(64 * left.shape[1]), work.threads)
    tally, parts = Tally(work.max_pairs), []

    def run(group: int) -> Hits:
        """The group's hits. A query that met its first crowd is noted among them, as a hit without common bits."""
        before = buckets.crowded.copy()
        hits = buckets.join_group(group, tally)
        notes = np.zeros(len(newly_crowded := np.flatnonzero(buckets.crowded > before)), HIT)
        notes["right"] = newly_crowded
        return join([*hits, notes])

    for group in range(len(masks)):
        saved = work.once(f"group-{group}", partial(run, group))
        buckets.crowded[saved["right"][saved["common"] == 0]] = True
        parts.append(saved[saved["common"] > 0])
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
    return Found(hits, tally.comparisons)
