"""A pivot index whose partitions are stored as bit-sliced blocks, so that the savings of both multiply.

A block holds records of one pivot, with like popcounts and like distances from the pivot. A query skips the block
if the length filter or the triangle inequality rules out all of it; otherwise `slices.rule_out` sifts it.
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
    common_bits,
    compare,
    popcounts,
    sample,
)
from linkage_unit.search.kernels.compiling import inlined, kernel
from linkage_unit.search.kernels.instructions import DIGITS, LANE_WORDS, LANES, borrowed, item, prefetch
from linkage_unit.search.kernels.slices import Offsets, list_bits, list_survivors, rarest_first, rule_out, slice_blocks
from linkage_unit.search.pivots import assign
from linkage_unit.search.similarity import Threshold, farthest

# A block's pivot, and the ranges of its records' popcounts and distances from that pivot.
_BOX = np.dtype([(name, np.int32) for name in ("pivot", "smallest", "largest", "nearest", "farthest")])
Boxes = NDArray[np.void]


def _lay_out(sizes: Counts, partitions: Counts, distances: Counts) -> tuple[Rows, Boxes]:
    """Split each partition into bands by popcount, and each band into blocks by distance.

    Narrow bands let `rule_out` stop sooner, and thin blocks are skipped more often. As many bands as there are
    blocks in a band did the least work of the shapes that were measured.
    """
    order = np.argsort(sizes.astype(np.uint16), kind="stable")  # a radix sort, for keys this narrow
    if partitions.any():
        order = order[np.argsort(partitions[order].astype(np.uint16), kind="stable")]
    bands: list[NDArray[np.int64]] = []
    for members in np.split(order, np.flatnonzero(np.diff(partitions[order])) + 1):
        band_size = LANES * max(1, round((len(members) / LANES) ** 0.5))
        for start in range(0, len(members), band_size):
            band = members[start : start + band_size]
            band = band[np.argsort(distances[band].astype(np.uint16), kind="stable")]
            bands.append(np.append(band, np.full(-len(band) % LANES, NO_ROW)))

    rows = np.concatenate([np.empty(0, np.int64), *bands]).astype(np.uint32).reshape(-1, LANES)
    filled, boxes = np.where(rows == NO_ROW, rows[:, :1], rows), np.empty(len(rows), _BOX)
    boxes["pivot"] = partitions[rows[:, 0]]
    for least, most, values in (("smallest", "largest", sizes[filled]), ("nearest", "farthest", distances[filled])):
        boxes[least], boxes[most] = values.min(axis=1), values.max(axis=1)
    return rows, boxes


class Blocks:
    """Filters laid out in bit-sliced blocks. With the origin as the only pivot, they are sorted by popcount alone.

    `rows[block, lane]` are the records, `boxes` the bounds of each block, `lacking` the slices, and `rarity` the bit
    positions from rare to common.
    """

    def __init__(self, words: Words, pivots: Words, threads: int) -> None:
        self.sizes = popcounts(words)
        assigned = assign(words, pivots, threads) if pivots.any() else (np.zeros_like(self.sizes), self.sizes)
        self.rows, self.boxes = _lay_out(self.sizes, *assigned)
        self.lacking = slice_blocks(words, self.rows, threads)
        self.rarity = rarest_first(sample(words, 2048, seed=0))  # each bit's frequency to about 1%


class BlockIndex:
    """An `Index` of bit-sliced blocks, which is the quickest at low thresholds."""

    def __init__(self, words: Words, threshold: Threshold, pivots: Words, threads: int) -> None:
        self._words, self._pivots = words, pivots
        self._blocks = Blocks(words, pivots, threads)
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
            (self._words, self._pivots, self._blocks.lacking, self._blocks.rows, self._blocks.boxes),
            (queries, order, sizes[order], list_bits(queries, order, int(sizes.max(initial=0)), self._blocks.rarity)),
            (self._needed, farthest(self._needed)),
            (
                np.empty_like(sizes),
                np.empty_like(sizes),
                np.empty(DIGITS * LANE_WORDS, np.uint64),
                np.empty(LANES, np.uint32),
                np.empty((PENDING + LANES, 2), np.uint32),
            ),
            hits,
        )


@inlined
def _may_match(box: np.void, size: int, distance: int, needed: Counts, reach: Counts) -> bool:
    """Whether a query of this popcount, at this distance from the block's pivot, can match anything in the block."""
    # The length filter: a pair shares at most the smaller popcount, and the nearest popcount has the best chance.
    closest = min(max(size, box["smallest"]), box["largest"])
    long_enough: bool = min(size, closest) >= item(needed, size + closest)
    # The triangle inequality, on both sides.
    gap = max(box["nearest"] - distance, distance - box["farthest"])
    near_enough: bool = gap <= item(reach, size + box["largest"])
    return long_enough & near_enough


@kernel
def _probe(
    index: tuple[Words, Words, Words, Rows, Boxes],
    batch: tuple[Words, NDArray[np.int64], Counts, Offsets],
    tables: tuple[Counts, Counts],
    scratch: tuple[Counts, Counts, Words, Rows, Rows],
    hits: Hits,
) -> tuple[int, int, int, int]:
    index, batch, tables, scratch, hits = borrowed((index, batch, tables, scratch, hits))
    words, pivots, lacking, rows, boxes = index
    queries, order, sizes, offsets = batch
    needed, reach = tables
    distances, visitors, lanes, survivors, pending = scratch
    found = candidates = visits = positions = waiting = 0
    # Block by block, so that a block stays in the cache for the whole batch.
    for block in range(len(boxes)):
        box, planes, members = boxes[block], lacking[block], rows[block]
        pivot = box["pivot"]
        if block == 0 or pivot != boxes[block - 1]["pivot"]:
            pivot_size = common_bits(pivots, pivot, pivots, pivot)
            for q in range(len(order)):
                distances[q] = sizes[q] + pivot_size - 2 * common_bits(queries, order[q], pivots, pivot)
        # Without pivots, all the queries visit a block that the emptiest and the fullest may match. Those between
        # them are then full enough too, which `rule_out` relies on.
        last = len(order) - 1
        is_for_all = len(pivots) == 1 and last >= 0
        for q in (0, last):
            is_for_all = is_for_all and _may_match(box, sizes[q], distances[q], needed, reach)
        count = len(order) if is_for_all else 0
        for q in range(count, len(order)):
            visitors[np.uint64(count)] = q
            count += _may_match(box, sizes[q], distances[q], needed, reach)  # no branch: it could not be predicted
        visits += count

        smallest, following = box["smallest"], min(block + 1, len(boxes) - 1) * planes.size
        for visit in range(count):
            q = visit if is_for_all else item(visitors, visit)
            size, start = item(sizes, q), q * offsets.shape[1]
            prefetch(lacking, following + min(8 * visit, planes.size - 1))  # the next block arrives meanwhile
            # The smallest record needs the fewest common bits, so what it may miss bounds the whole block.
            out, read = rule_out(
                planes, offsets, start, start + size, size - item(needed, size + smallest), lanes, None
            )
            positions += read
            survivor_count = list_survivors(out, members, lanes, survivors)
            for at in range(survivor_count):
                pending[waiting + at, 0], pending[waiting + at, 1] = survivors[at], order[q]
            waiting += survivor_count
            if waiting >= PENDING:
                found, candidates, waiting = (
                    compare(words, queries, pending[:waiting], needed, hits, found),
                    candidates + waiting,
                    0,
                )
    found, candidates = compare(words, queries, pending[:waiting], needed, hits, found), candidates + waiting
    return found, candidates, visits, positions
