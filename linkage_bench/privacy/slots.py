"""From two uploads of match keys back to filters, so that the attacks on filters can read the graph of shared slots.

Two records with an equal tag are equal in each part of that slot's recipe. A part is in several recipes, so chains of
shared slots sort the records into classes that are equal in it. A bit for each of a record's classes makes a filter
much like a Bloom filter of its values, and relatives are near each other in it. Dummies break the chains.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from linkage_unit.matching.kernels.bits import Packed
from protocol.match_keys.layout import Layout
from protocol.match_keys.recipes import recipes_of

Tags = NDArray[np.uint32]  # [record, slot]

_BITS = 256  # for each field


def rebuild_filters(tags: Tags, others: Tags, layout: Layout) -> Packed:
    """[record, field, byte] for the first upload, with a bit for each part that a record is seen to share within it."""
    recipes = recipes_of(layout)
    # A mirrored slot also agrees if the names are swapped, so it does not show that either agrees.
    slots = [slot for slot, recipe in enumerate(recipes) if not recipe.mirrored]
    edges = {slot: _equal_pairs(np.concatenate([tags[:, slot], others[:, slot]])) for slot in slots}
    filters, total = np.zeros((len(tags), len(layout.fields), _BITS // 8), np.uint8), len(tags) + len(others)
    rng = np.random.default_rng(0)
    for part in sorted({part for slot in slots for part in recipes[slot].parts}):
        ends = np.hstack([edges[slot] for slot in slots if part in recipes[slot].parts])
        graph = coo_array((np.ones(ends.shape[1], np.bool_), tuple(ends)), (total, total))
        classes = connected_components(graph, directed=False)[1][: len(tags)]
        rows = np.flatnonzero(np.bincount(classes)[classes] > 1)
        bits = rng.integers(_BITS, size=total)[classes[rows]]
        filters[rows, part[0], bits >> 3] |= (1 << (bits & 7)).astype(np.uint8)
    return filters


def _equal_pairs(slot: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """[end, edge]: each record is joined to the next that has its tag."""
    keys = np.sort(slot.astype(np.uint64) << 32 | np.arange(len(slot), dtype=np.uint64))
    places = np.flatnonzero(keys[1:] >> 32 == keys[:-1] >> 32)
    return np.stack([keys[places], keys[places + 1]]).astype(np.uint32)
