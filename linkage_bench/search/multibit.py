"""Multibit trees: one binary tree for each popcount, whose nodes know the bits on which all their records agree.

A query's bits that no record of a node has, and the bits that all of them have and the query lacks, each lower the
number of bits that they can share. A node splits on the bit that halves its records best.
"""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.kernels.bits import Counts, Rows, Words, common_bits, frozen, popcounts, take
from linkage_unit.matching.kernels.compiling import kernel
from linkage_unit.matching.kernels.hits import Hits, record
from linkage_unit.matching.kernels.instructions import item, lowest_bit
from linkage_unit.matching.similarity import Threshold

_LEAF_SIZE = 8  # passing a node costs two comparisons, so splitting fewer records saves little


class MultibitTree:
    """An `Index` of multibit trees, one of the paper's baselines."""

    def __init__(self, words: Words, threshold: Threshold) -> None:
        sizes = popcounts(words)
        rows = np.argsort(sizes, kind="stable").astype(np.uint32)
        edges = np.flatnonzero(np.diff(sizes[rows], prepend=-1, append=-1))
        pending = list(zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True))[::-1]
        nodes, unions, cores = [], [], []
        frequency = np.empty(64 * words.shape[1], np.int32)
        while pending:  # in preorder, so that a node's subtree follows it
            start, stop = pending.pop()
            nodes.append((start, stop))
            middle = start + _split(words, rows[start:stop], frequency)
            unions.append(np.packbits(frequency > 0, bitorder="little"))
            cores.append(np.packbits(frequency == stop - start, bitorder="little"))
            if middle > start:
                pending += [(middle, stop), (start, middle)]

        self._spans = np.array(nodes)
        self._skips = np.searchsorted(self._spans[:, 0], self._spans[:, 1])  # the first node after each subtree
        self._roots = np.searchsorted(self._spans[:, 0], edges)
        self._unions, self._cores = (frozen(np.array(masks).view(np.uint64)) for masks in (unions, cores))
        self._core_sizes = popcounts(self._cores)
        self._words, self._rows = take(words, rows), rows
        self._needed = threshold.needed(64 * words.shape[1])

    def probe(self, queries: Words, hits: Hits) -> tuple[int, int]:
        """Put the matches of these queries in `hits`. Returns the counts of matches and of comparisons."""
        trees = self._roots, self._spans, self._skips, self._unions, self._cores, self._core_sizes
        return _probe(trees, self._words, self._rows, queries, popcounts(queries), self._needed, hits)


@kernel
def _split(words: Words, rows: Rows, frequency: Counts) -> int:
    """Count each bit, and move the rows with the most even one to the front. Returns how many; 0 makes a leaf."""
    for position in range(len(frequency)):
        frequency[position] = 0
    for row in rows:
        for word in range(words.shape[1]):
            bits = words[row, word]
            while bits:
                frequency[64 * word + lowest_bit(bits)] += 1
                bits &= bits - np.uint64(1)
    best = 0
    for position in range(len(frequency)):
        if abs(2 * frequency[position] - len(rows)) < abs(2 * frequency[best] - len(rows)):
            best = position
    if len(rows) <= _LEAF_SIZE or frequency[best] == len(rows):
        return 0
    front = 0
    for at in range(len(rows)):
        if words[rows[at], best >> 6] >> np.uint64(best & 63) & np.uint64(1):
            rows[front], rows[at] = rows[at], rows[front]
            front += 1
    return front


@kernel
def _probe(
    trees: tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64], Words, Words, Counts],
    words: Words,
    rows: Rows,
    queries: Words,
    query_sizes: Counts,
    needed: Counts,
    hits: Hits,
) -> tuple[int, int]:
    roots, spans, skips, unions, cores, core_sizes = trees
    found = candidates = 0
    for tree in range(len(roots) - 1):
        first = spans[roots[tree], 0]
        size = common_bits(words, first, words, first)
        for q in range(len(queries)):
            total = size + query_sizes[q]
            need, node = needed[total], roots[tree]
            while node < roots[tree + 1]:
                unshared = item(core_sizes, node) - common_bits(cores, node, queries, q)
                if min(common_bits(unions, node, queries, q), size - unshared) < need:
                    node = item(skips, node)
                    continue
                if item(skips, node) == node + 1:
                    for at in range(spans[node, 0], spans[node, 1]):
                        candidates += 1
                        common = common_bits(words, at, queries, q)
                        if common >= need:
                            found = record(hits, found, rows[at], q, common, total)
                node += 1
    return found, candidates
