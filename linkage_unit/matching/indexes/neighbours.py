"""Each query's most similar records, exactly. The automatic threshold is chosen from a sample of these.

This is the bit-sliced search with a threshold for each query, which rises to the score of its k-th best so far.
"""

import math

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.indexes.blocks import Blocks, Boxes
from linkage_unit.matching.indexes.pivots import origin
from linkage_unit.matching.kernels.bits import Counts, Rows, Words, common_bits, frozen, popcounts
from linkage_unit.matching.kernels.compiling import inlined, kernel
from linkage_unit.matching.kernels.instructions import LANE_WORDS, LANES
from linkage_unit.matching.kernels.slices import Offsets, list_bits, list_survivors, rule_out
from linkage_unit.matching.threads import batches, each

Scores = NDArray[np.float64]


class Neighbours:
    """An index of these filters that finds the nearest to a query, however far away they are."""

    def __init__(self, words: Words, threads: int) -> None:
        self._words, self._threads = frozen(words), threads
        self._blocks = Blocks(self._words, origin(words), threads)

    def nearest(self, queries: Words, k: int) -> tuple[Rows, Scores]:
        """The rows and Dice coefficients of each query's k nearest records, best first, and the lower row in a tie.

        Where fewer than k records share a bit with a query, the rest of its scores are 0.
        """
        blocks, queries, sizes = self._blocks, frozen(queries), popcounts(queries)
        rows, dice = np.zeros((len(queries), k), np.uint32), np.zeros((len(queries), k))
        by_size = np.argsort(sizes)
        # In order of popcount the scores would drift upwards, and every block would bring a new best.
        shuffled = np.random.default_rng(0).permutation(len(blocks.rows))

        def scan(batch: slice) -> None:
            order = by_size[batch]
            _scan(
                (self._words, blocks.lacking, blocks.rows, blocks.boxes, shuffled),
                (queries, order, sizes, list_bits(queries, order, sizes[order[-1]], blocks.rarity)),
                (np.empty(LANE_WORDS, np.uint64), np.empty(LANES, np.uint32)),
                rows,
                dice,
            )

        each(scan, batches(slice(0, len(queries)), self._threads), self._threads)
        return rows, dice


@inlined
def _rank(rows: Rows, dice: Scores, row: int, score: float) -> None:
    place = len(dice)
    while place and (score > dice[place - 1] or (score == dice[place - 1] and row < rows[place - 1])):
        place -= 1
    if place < len(dice):
        for later in range(len(dice) - 1, place, -1):
            rows[later], dice[later] = rows[later - 1], dice[later - 1]
        rows[place], dice[place] = row, score


@kernel
def _scan(
    index: tuple[Words, Words, Rows, Boxes, NDArray[np.int64]],
    batch: tuple[Words, NDArray[np.int64], Counts, Offsets],
    scratch: tuple[Words, Rows],
    rows: Rows,
    dice: Scores,
) -> None:
    words, lacking, members, boxes, shuffled = index
    queries, order, sizes, offsets = batch
    lanes, survivors = scratch
    for block in shuffled:
        planes, smallest = lacking[block], boxes[block]["smallest"]
        for at, q in enumerate(order):
            size, start = sizes[q], at * offsets.shape[1]
            needed = max(1, math.ceil(dice[q, -1] * (size + smallest) / 2 - 1e-6))  # rounding must not lose a tie
            if needed <= size:
                out, _ = rule_out(planes, offsets, start, start + size, size - needed)
                for row in survivors[: list_survivors(out, members[block], lanes, survivors)]:
                    total = size + common_bits(words, row, words, row)
                    _rank(rows[q], dice[q], row, 2 * common_bits(words, row, queries, q) / total)
