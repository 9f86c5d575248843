"""Filters in bit-sliced blocks, sorted by their popcounts. It is the index that costs least to build.

A query skips a block if the length filter rules out all of it; otherwise `slices.rule_out` sifts it.
"""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import (
    NO_ROW,
    PENDING,
    Counts,
    Hits,
    Rows,
    Words,
    compare,
    popcounts,
    sample,
)
from linkage_unit.search.kernels.compiling import kernel
from linkage_unit.search.kernels.instructions import LANES, borrowed, item, prefetch
from linkage_unit.search.kernels.slices import (
    Offsets,
    add_survivors,
    list_bits,
    rarest_first,
    rule_out,
    slice_blocks,
    survivor_room,
)
from linkage_unit.search.similarity import Threshold


class Blocks:
    """`rows[block, lane]` are the records, `bounds[block]` their least and greatest popcount, `lacking` the slices, and
    `rarity` the bit positions from rare to common.
    """

    def __init__(self, words: Words, threads: int) -> None:
        self.sizes = popcounts(words)
        order = np.argsort(self.sizes.astype(np.uint16), kind="stable")  # a radix sort, for keys this narrow
        self.rows = np.append(order, np.full(-len(order) % LANES, NO_ROW)).astype(np.uint32).reshape(-1, LANES)
        ends = np.add.outer(np.arange(0, len(order), LANES), (0, LANES - 1))
        self.bounds: Counts = self.sizes[order.take(ends, mode="clip")]
        self.lacking = slice_blocks(words, self.rows, threads)
        self.rarity = rarest_first(sample(words, 2048, seed=0))  # each bit's frequency to about 1%


class BlockIndex:
    """An `Index` of such blocks, which is the quickest for small files and the lowest thresholds."""

    def __init__(self, words: Words, threshold: Threshold, threads: int) -> None:
        self._words, self._blocks = words, Blocks(words, threads)
        self._needed = threshold.needed(64 * words.shape[1])

    def probe(self, queries: Words, hits: Hits) -> tuple[int, int]:
        """As `Index.probe`."""
        return self.probe_and_count(queries, hits)[:2]

    def probe_and_count(self, queries: Words, hits: Hits) -> tuple[int, int, int, int]:
        """Probe, and count the work: (pairs, candidates compared, blocks visited, bit positions read)."""
        sizes = popcounts(queries)
        # Queries of like popcount stop after as many rounds, which the CPU then predicts.
        order = np.argsort(sizes)
        return _probe(
            (self._words, self._blocks.lacking, self._blocks.rows, self._blocks.bounds, self._needed),
            (queries, order, sizes[order], list_bits(queries, order, int(sizes.max(initial=0)), self._blocks.rarity)),
            survivor_room(),
            hits,
        )


@kernel
def _probe(
    index: tuple[Words, Words, Rows, Counts, Counts],
    batch: tuple[Words, NDArray[np.int64], Counts, Offsets],
    scratch: tuple[Words, Rows],
    hits: Hits,
) -> tuple[int, int, int, int]:
    index, batch, scratch, hits = borrowed((index, batch, scratch, hits))
    words, lacking, rows, bounds, needed = index
    queries, order, sizes, offsets = batch
    lanes, pending = scratch
    found = candidates = visits = positions = waiting = 0
    # Block by block, so that a block stays in the cache for the whole batch.
    for block in range(len(rows)):
        planes, members, smallest, largest = lacking[block], rows[block], bounds[block, 0], bounds[block, 1]
        following = min(block + 1, len(rows) - 1) * planes.size
        for q in range(len(order)):
            size, start = item(sizes, q), q * offsets.shape[1]
            # The length filter: a pair shares at most the smaller popcount, and the nearest one has the best chance.
            closest = min(max(size, smallest), largest)
            if min(size, closest) < item(needed, size + closest):
                continue
            visits += 1
            prefetch(lacking, following + min(8 * q, planes.size - 1))  # the next block arrives meanwhile
            # The smallest record needs the fewest common bits, so what it may miss bounds the whole block.
            out, read = rule_out(
                planes, offsets, start, start + size, size - item(needed, size + smallest), lanes, None
            )
            positions += read
            waiting = add_survivors(out, members, item(order, q), lanes, pending, waiting)
            if waiting >= PENDING:
                found = compare(words, queries, pending[:waiting], needed, hits, found)
                candidates, waiting = candidates + waiting, 0
    found, candidates = compare(words, queries, pending[:waiting], needed, hits, found), candidates + waiting
    return found, candidates, visits, positions
