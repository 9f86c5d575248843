"""Searching an M-tree (Sehili and Rahm, algorithm 2). A whole batch of queries walks the tree together."""

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.bits import Counts, Words, common_bits, popcounts, take
from linkage_unit.matching.hits import Hits, record
from linkage_unit.matching.machine import item, kernel
from linkage_unit.matching.mtree_build import Entries, Tree
from linkage_unit.matching.similarity import Threshold, radii


class MTreeIndex:
    def __init__(self, words: Words, threshold: Threshold, tree: Tree) -> None:
        # A node's entries, and their filters, become neighbours in memory. The root's entry stays the first.
        order = np.lexsort((tree.entries["to_parent"], tree.entries["parent"]))
        self._entries = tree.entries[order]
        self._entries["first"] = np.searchsorted(self._entries["parent"], order)
        self._words = take(words, self._entries["row"])
        self._sizes = popcounts(self._words)
        self._height = tree.height
        self._needed = threshold.needed(64 * words.shape[1])

    def probe(self, queries: Words, hits: Hits) -> tuple[int, int]:
        sizes = popcounts(queries)
        return _probe(
            (self._entries, self._words, self._sizes),
            (queries, sizes, radii(sizes, self._needed)),
            self._needed,
            np.empty((self._height, 3), np.int64),
            np.empty((self._height, len(queries), 2), np.int32),
            hits,
        )


@kernel
def _probe(
    tree: tuple[Entries, Words, Counts],
    batch: tuple[Words, Counts, Counts],
    needed: Counts,
    path: NDArray[np.int64],
    visitors: Counts,
    hits: Hits,
) -> tuple[int, int]:
    """For the node on each level, `path` has the next entry, the end of its entries and the number of visitors.

    `visitors` has the queries whose ball overlaps the node's, each with its distance from the routing object.
    """
    entries, words, sizes = tree
    queries, query_sizes, query_radii = batch
    for q in range(len(queries)):
        visitors[0, q, 0], visitors[0, q, 1] = q, query_sizes[q] + sizes[0] - 2 * common_bits(words, 0, queries, q)
    path[0, 0], path[0, 1], path[0, 2] = 1, 1 + entries[0]["children"], len(queries)
    found = candidates = level = 0
    while level >= 0:
        at = path[level, 0]
        if at == path[level, 1]:
            level -= 1
            continue
        path[level, 0] += 1
        entry, here, onward = entries[at], visitors[level], 0
        to_parent, radius, size, is_record = entry["to_parent"], entry["radius"], sizes[at], entry["children"] == 0
        for visit in range(path[level, 2]):
            q = here[visit, 0]
            reach = radius + item(query_radii, q)
            # The triangle inequality through the parent costs no comparison (lines 6 and 13).
            if abs(here[visit, 1] - to_parent) > reach:
                continue
            common, total = common_bits(words, at, queries, q), size + item(query_sizes, q)
            if is_record:
                candidates += 1
                if common >= item(needed, total):
                    found = record(hits, found, entry["row"], q, common, total)
            elif total - 2 * common <= reach:
                visitors[level + 1, onward, 0], visitors[level + 1, onward, 1] = q, total - 2 * common
                onward += 1
        if onward:
            level += 1
            path[level, 0], path[level, 1], path[level, 2] = entry["first"], entry["first"] + entry["children"], onward
    return found, candidates
