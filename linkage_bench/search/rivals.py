"""The first paper's rivals of the pivot index: the nested loop, the multibit tree and P4Join."""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import (
    Counts,
    Hits,
    Rows,
    Words,
    common_bits,
    frozen,
    popcounts,
    record,
    sample,
    take,
)
from linkage_unit.search.kernels.compiling import kernel, lowest_bit
from linkage_unit.search.kernels.instructions import item
from linkage_unit.search.kernels.slices import rarest_first
from linkage_unit.search.similarity import Threshold

# Multibit trees: one binary tree for each popcount, whose nodes know the bits on which all their records agree.
#
# A query's bits that no record of a node has, and the bits that all of them have and the query lacks, each lower the
# number of bits that they can share. A node splits on the bit that halves its records best.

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
        return _probe_tree(trees, self._words, self._rows, queries, popcounts(queries), self._needed, hits)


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
def _probe_tree(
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


# P4Join: PPJoin's length, prefix and position filters, for bit vectors.
#
# Bit positions are ranked from rare to common. A filter's prefix is its rarest bits, one more than it can lose and
# still match anything, so two filters that match share a bit of their prefixes.

_TILE = 128  # records that stay in the first-level cache, and that the length filter passes or skips together

# Filters, their popcounts, their prefixes in ranked order, the rank where each prefix ends, and the bits after it.
_Side = tuple[Words, Counts, Words, Counts, Counts]


class P4Join:
    """An `Index` that compares a pair only if it passes P4Join's filters, one of the paper's baselines."""

    def __init__(self, words: Words, threshold: Threshold) -> None:
        self._needed = threshold.needed(64 * words.shape[1])
        self._ranking = rarest_first(sample(words, 20_000, seed=0))
        self._rows = np.argsort(popcounts(words), kind="stable").astype(np.uint32)
        self._records = self._with_prefixes(take(words, self._rows))

    def _with_prefixes(self, words: Words) -> _Side:
        sizes = popcounts(words)
        # The smallest partner is a subset, and it needs the fewest common bits of all.
        partners = np.arange(len(self._needed) // 2 + 1)
        smallest = np.array([np.argmax(partners >= self._needed[size + partners]) for size in range(sizes.max() + 1)])
        rest = np.maximum(smallest[sizes] - 1, 0).astype(np.int32)
        prefixes, ends = np.zeros_like(words), np.zeros(len(words), np.int32)
        _take_prefixes(words, sizes - rest, self._ranking, prefixes, ends)
        return words, sizes, frozen(prefixes), ends, rest

    def probe(self, queries: Words, hits: Hits) -> tuple[int, int]:
        """Put the matches of these queries in `hits`. Returns the counts of matches and of comparisons."""
        return _probe_prefixes(self._records, self._rows, self._with_prefixes(queries), self._needed, hits)


@kernel
def _take_prefixes(words: Words, lengths: Counts, ranking: Rows, prefixes: NDArray[np.uint64], ends: Counts) -> None:
    for row in range(len(words)):
        rank = taken = 0
        while taken < lengths[row]:
            bit = words[row, ranking[rank] >> 6] >> np.uint64(ranking[rank] & 63) & np.uint64(1)
            prefixes[row, rank >> 6] |= bit << np.uint64(rank & 63)
            taken += int(bit != 0)
            rank += 1
        ends[row] = rank


@kernel
def _probe_prefixes(records: _Side, rows: Rows, batch: _Side, needed: Counts, hits: Hits) -> tuple[int, int]:
    words, sizes, prefixes, ends, rests = records
    queries, query_sizes, query_prefixes, query_ends, query_rests = batch
    found = candidates = 0
    for start in range(0, len(words), _TILE):
        stop = min(start + _TILE, len(words))
        for q in range(len(queries)):
            # Length filter, for the whole tile: a pair shares at most the smaller popcount.
            size = query_sizes[q]
            closest = min(max(size, sizes[start]), sizes[stop - 1])
            if min(size, closest) < item(needed, size + closest):
                continue
            for at in range(start, stop):
                total = size + item(sizes, at)
                shared = common_bits(prefixes, at, query_prefixes, q)
                # Position filter: up to the end of the earlier prefix, `shared` counts every common bit. After it,
                # there can be no more than that filter has left.
                rest = item(rests, at) if item(ends, at) <= query_ends[q] else query_rests[q]
                if shared and shared + rest >= item(needed, total):
                    candidates += 1
                    common = common_bits(words, at, queries, q)
                    if common >= item(needed, total):
                        found = record(hits, found, rows[at], q, common, total)
    return found, candidates


# Every query against every record, in tiles that stay in the cache.


class NestedLoop:
    """An `Index` that skips nothing: the baseline that the others must beat."""

    def __init__(self, words: Words, threshold: Threshold) -> None:
        self._words, self._sizes = words, popcounts(words)
        self._needed = threshold.needed(64 * words.shape[1])

    def probe(self, queries: Words, hits: Hits) -> tuple[int, int]:
        """Put the matches of these queries in `hits`. Returns the counts of matches and of comparisons."""
        found = _probe(self._words, self._sizes, queries, popcounts(queries), self._needed, hits)
        return found, len(self._words) * len(queries)


@kernel
def _probe(words: Words, sizes: Counts, queries: Words, query_sizes: Counts, needed: Counts, hits: Hits) -> int:
    found = 0
    for start in range(0, len(words), _TILE):
        for q in range(len(queries)):
            for row in range(start, min(start + _TILE, len(words))):
                common, total = common_bits(words, row, queries, q), item(sizes, row) + query_sizes[q]
                if common >= item(needed, total):
                    found = record(hits, found, row, q, common, total)
    return found
