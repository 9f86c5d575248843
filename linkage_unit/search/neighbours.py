"""Each query's most similar records, exactly. The automatic threshold is chosen from a sample of these.

This is the bit-sliced search with a threshold for each query, which rises to the score of its k-th best so far.
"""

import copy
import math
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.blocks import Blocks
from linkage_unit.search.kernels.bits import NO_ROW, Counts, Rows, Words, common_bits, frozen, popcounts, sample, take
from linkage_unit.search.kernels.compiling import inlined, kernel, lowest_bit
from linkage_unit.search.kernels.instructions import (
    CHUNK,
    DIGITS,
    LANE_WORDS,
    LANES,
    UNIT,
    all_set,
    item,
    read_counters,
    store,
    within_limit,
)
from linkage_unit.search.kernels.slices import MAX_ALLOWED, Offsets, list_bits, rule_out
from linkage_unit.search.threads import batches, each, spans

Scores = NDArray[np.float64]

_RECORDS_AT_ONCE = 2**18  # which a batch of queries is through in half a second
# In a small index most of the work is to rank records that better ones soon displace. So the search starts from a
# guess at the k-th score, which a pilot shows to be low enough for all but a few queries. Those are searched again.
_SMALL_INDEX, _PILOT, _SEARCHED_AGAIN = 2**15, 128, 0.08
_UNORDERED = 4  # blocks, up to which it costs more to put a query's bits in order of rarity than it saves


class Neighbours:
    """An index of these filters that finds the nearest to a query, however far away they are."""

    def __init__(self, words: Words, threads: int) -> None:
        self._words, self._threads = frozen(words), threads
        self._blocks = Blocks(self._words, threads)
        self._members = self._blocks.rows
        self._sizes = self._blocks.sizes.take(self._members, mode="clip")

    def among(self, rows: NDArray[np.integer]) -> Self:
        """An index that finds only these rows, and shares its slices with this one."""
        is_kept, some = np.zeros(len(self._words) + 1, np.bool_), copy.copy(self)
        is_kept[rows] = True
        some._members = np.where(is_kept.take(self._members, mode="clip"), self._members, NO_ROW)
        return some

    def nearest(self, queries: Words, k: int, above: float = 0) -> tuple[Rows, Scores]:
        """The rows and Dice coefficients of each query's k nearest records, best first, and the lower row in a tie.

        Where fewer than k records score more than `above`, the rest of the query's scores are 0.
        """
        queries, guess = frozen(queries), above
        if len(self._words) <= _SMALL_INDEX and len(queries) >= 8 * _PILOT:
            pilot = self._above(sample(queries, _PILOT, seed=0), k, above)[1]
            guess = float(np.quantile(pilot[:, -1], _SEARCHED_AGAIN))
        rows, dice = self._above(queries, k, guess)
        if guess > above:
            again = np.flatnonzero(dice[:, -1] <= guess)
            rows[again], dice[again] = self._above(take(queries, again), k, above)
        dice[dice <= above] = 0
        return rows, dice

    def _above(self, queries: Words, k: int, least: float) -> tuple[Rows, Scores]:
        """As `nearest`, among the records that score more than `least`, which fills the places that are left."""
        blocks, sizes = self._blocks, popcounts(queries)
        rows, dice = np.zeros((len(queries), k), np.uint32), np.full((len(queries), k), float(least))
        # In order of popcount the scores would drift upwards, and every block would bring a new best.
        shuffled = np.random.default_rng(0).permutation(len(blocks.rows))
        rarity = blocks.rarity if len(shuffled) > _UNORDERED else None

        def scan(some_blocks: NDArray[np.int64], batch: slice) -> None:
            order = batch.start + np.argsort(sizes[batch].astype(np.uint16), kind="stable")
            _scan(
                (self._words, blocks.lacking, self._members, self._sizes, blocks.bounds, some_blocks),
                (queries, order, sizes, list_bits(queries, order, sizes[order[-1]], rarity)),
                (np.empty(LANE_WORDS, np.uint64), np.empty(DIGITS * LANE_WORDS, np.uint64), np.empty(CHUNK, np.int32)),
                rows,
                dice,
            )

        for part in spans(len(shuffled), _RECORDS_AT_ONCE // LANES):
            each(partial(scan, shuffled[part]), batches(slice(0, len(queries)), self._threads), self._threads)
        return rows, dice


@inlined
def _rank(rows: Rows, dice: Scores, q: int, row: int, score: float) -> None:
    """Put the record in its place among the query's nearest, if it has one."""
    for place in range(dice.shape[1]):  # each worse one moves down, with no branch: none could be predicted
        at = np.uint64(q), np.uint64(place)
        other_row, other_score = rows[at], dice[at]
        is_better = (score > other_score) | (score == other_score) & (row < other_row)
        rows[at], row = row if is_better else other_row, other_row if is_better else row
        dice[at], score = max(score, other_score), min(score, other_score)


@kernel
def _scan(
    index: tuple[Words, Words, Rows, Counts, Counts, NDArray[np.int64]],
    batch: tuple[Words, NDArray[np.int64], Counts, Offsets],
    scratch: tuple[Words, Words, Counts],
    rows: Rows,
    dice: Scores,
) -> None:
    """The counters of the records that are left give their common bits, so their filters need not be read."""
    words, lacking, members, member_sizes, bounds, blocks = index
    queries, order, sizes, offsets = batch
    lanes, digits, counters = scratch
    for block in blocks:
        planes, smallest = lacking[block], bounds[block, 0]
        for at, q in enumerate(order):
            size, start, kth = sizes[q], at * offsets.shape[1], (q + 1) * dice.shape[1] - 1
            needed = max(1, math.ceil(item(dice, kth) * (size + smallest) / 2 - 1e-6))  # rounding must not lose a tie
            if needed > size:
                continue
            out, _ = rule_out(planes, offsets, start, start + size, size - needed, digits, None)
            if all_set(out):
                continue
            store(lanes, 0, out)
            is_counted, top = size - needed <= MAX_ALLOWED, MAX_ALLOWED + needed  # common bits are top - counter
            for chunk in range(LANES // CHUNK - 1, -1, -1):  # from the fullest records, which tend to score more
                first = block * LANES + chunk * CHUNK
                left = ~np.int64(item(lanes, chunk * CHUNK >> 6)) >> (chunk * CHUNK & 63) & (1 << CHUNK) - 1
                if left and is_counted:
                    read_counters(digits, chunk, counters)
                    slope = int(item(dice, kth) * (UNIT // 2))  # rounded down, which loses none
                    left &= within_limit(member_sizes, first, slope, counters, top * UNIT - slope * size)
                while left:
                    lane = lowest_bit(np.uint64(left))
                    left &= left - 1
                    row = item(members, first + lane)
                    if row != NO_ROW:
                        common = top - item(counters, lane) if is_counted else common_bits(words, row, queries, q)
                        _rank(rows, dice, q, row, 2 * common / (size + item(member_sizes, first + lane)))
