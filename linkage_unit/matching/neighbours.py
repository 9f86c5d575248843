"""Each query's most similar records, by brute force. The automatic threshold is chosen from a sample of these."""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.bits import Counts, Rows, Words, common_bits, frozen, popcounts
from linkage_unit.matching.machine import kernel
from linkage_unit.matching.threads import each, shares

_TILE = 256


def nearest(words: Words, queries: Words, k: int, threads: int) -> tuple[Rows, NDArray[np.float64]]:
    """The rows and Dice coefficients of each query's k nearest records, best first, and the lower row in a tie.

    Where fewer than k records share a bit with a query, the rest of its scores are 0.
    """
    words, queries = frozen(words), frozen(queries)
    sizes, query_sizes = popcounts(words), popcounts(queries)
    rows, dice = np.zeros((len(queries), k), np.uint32), np.zeros((len(queries), k))

    def scan(part: slice) -> None:
        _scan(words, sizes, queries[part], query_sizes[part], rows[part], dice[part])

    each(scan, shares(len(queries), threads), threads)
    return rows, dice


@kernel
def _scan(
    words: Words, sizes: Counts, queries: Words, query_sizes: Counts, rows: Rows, dice: NDArray[np.float64]
) -> None:
    last = rows.shape[1] - 1
    for start in range(0, len(words), _TILE):
        for q in range(len(queries)):
            for row in range(start, min(start + _TILE, len(words))):
                score = 2 * common_bits(words, row, queries, q) / max(1, sizes[row] + query_sizes[q])
                if score > dice[q, last]:
                    place = last
                    while place and score > dice[q, place - 1]:
                        rows[q, place], dice[q, place] = rows[q, place - 1], dice[q, place - 1]
                        place -= 1
                    rows[q, place], dice[q, place] = row, score
