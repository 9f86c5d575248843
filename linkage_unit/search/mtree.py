"""The M-tree: built by insertion (Sehili and Rahm, algorithm 1), and searched a batch of queries at a time (their 2).

A split keeps the node's routing object, promotes the entry farthest from it, and gives each entry to the nearer of
the two. Such splits can be very uneven, so a node is a linked list of entries and not an array of full capacity.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import Counts, Hits, Words, common_bits, popcounts, record, take
from linkage_unit.search.kernels.compiling import inlined, kernel
from linkage_unit.search.kernels.instructions import borrowed, item
from linkage_unit.search.similarity import Threshold, radii

NONE = -1

# An entry is a record if it has no children, and otherwise a routing object: a record that stands for a node.
ENTRY = np.dtype([(name, np.int32) for name in ("row", "to_parent", "radius", "parent", "first", "next", "children")])
Entries = NDArray[np.void]


@dataclass(frozen=True)
class Tree:
    """An M-tree as one array of entries, of which entry 0 routes to the root. `height` is its number of levels."""

    entries: Entries
    height: int

    @property
    def records(self) -> Entries:
        """The entries that are records, in the order of their rows."""
        return self.entries.compress(self.entries["children"] == 0)

    @property
    def leaves(self) -> NDArray[np.int32]:
        """The routing entries of the leaves."""
        return np.unique(self.records["parent"])


def build_tree(words: Words, capacity: int) -> Tree:
    """An M-tree of these filters, with at most `capacity` entries in a node."""
    sizes = popcounts(words)
    entries = np.zeros(2, ENTRY)
    entries[0] = 0, 0, 0, NONE, NONE, NONE, 0
    row, used, height = 0, 1, 1
    while row < len(words):
        entries = np.concatenate([entries, np.zeros(len(words) // 2 + 4 * height + 8, ENTRY)])
        row, used, height = _insert(words, sizes, capacity, entries, row, used, height)
    return Tree(entries[:used], height)


@inlined
def _distance(words: Words, sizes: Counts, a: int, b: int) -> int:
    return int(sizes[a] + sizes[b] - 2 * common_bits(words, a, words, b))


@inlined
def _adopt(entries: Entries, parent: int, child: int, distance: int) -> None:
    above, below = entries[parent], entries[child]
    below["parent"], below["to_parent"], below["next"] = parent, distance, above["first"]
    above["first"] = child
    above["children"] += 1
    above["radius"] = max(above["radius"], distance + below["radius"])


@inlined
def _start(entries: Entries, entry: int, row: int) -> None:
    fresh = entries[entry]
    fresh["row"], fresh["first"], fresh["children"], fresh["radius"] = row, NONE, 0, 0


@kernel
def _split(words: Words, sizes: Counts, entries: Entries, node: int, sibling: int) -> None:
    child = promoted = first = entries[node]["first"]
    while child != NONE:
        if entries[child]["to_parent"] > entries[promoted]["to_parent"]:
            promoted = child
        child = entries[child]["next"]
    _start(entries, node, entries[node]["row"])
    _start(entries, sibling, entries[promoted]["row"])
    child = first
    while child != NONE:
        following, stay = entries[child]["next"], entries[child]["to_parent"]
        move = _distance(words, sizes, entries[child]["row"], entries[sibling]["row"])
        # A tie goes to the emptier node, or identical filters would never be parted.
        if move < stay or (move == stay and entries[sibling]["children"] < entries[node]["children"]):
            _adopt(entries, sibling, child, move)
        else:
            _adopt(entries, node, child, stay)
        child = following


@kernel
def _insert(
    words: Words, sizes: Counts, capacity: int, entries: Entries, row: int, used: int, height: int
) -> tuple[int, int, int]:
    """Insert records from `row` on, for as long as `entries` has room for a split on every level."""
    while row < len(words) and used + height + 3 <= len(entries):
        node, distance = 0, _distance(words, sizes, row, entries[0]["row"])
        for _ in range(height - 1):
            # The nearest routing object that covers the record; failing that, the one whose radius grows least.
            child, best = entries[node]["first"], 1 << 62
            while child != NONE:
                apart = _distance(words, sizes, row, entries[child]["row"])
                growth = apart - entries[child]["radius"]
                cost = apart if growth <= 0 else (1 << 32) + growth
                if cost < best:
                    node, distance, best = child, apart, cost
                child = entries[child]["next"]
            entries[node]["radius"] = max(entries[node]["radius"], distance)
        _start(entries, used, row)
        _adopt(entries, node, used, distance)
        row, used = row + 1, used + 1

        while entries[node]["children"] > capacity:
            if node == 0:  # the old root moves one level down, and is split there
                node, used, height = used, used + 1, height + 1
                _start(entries, node, entries[0]["row"])
                entries[node]["first"] = entries[0]["first"]
                _start(entries, 0, entries[0]["row"])
                _adopt(entries, 0, node, 0)
            _split(words, sizes, entries, node, used)
            node = entries[node]["parent"]
            radius = entries[node]["radius"]  # it covers the same records as before
            _adopt(entries, node, used, _distance(words, sizes, entries[used]["row"], entries[node]["row"]))
            entries[node]["radius"] = radius
            used += 1
    return row, used, height


class MTreeIndex:
    """An `Index` that walks a whole batch of queries down an M-tree together."""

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
        """As `Index.probe`."""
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
    tree, batch, visitors, hits = borrowed((tree, batch, visitors, hits))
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
