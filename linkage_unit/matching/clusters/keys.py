"""Person keys that outlive runs: which cluster inherits which key, when evidence has merged or split people."""

import secrets

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.kernels.bits import Packed, Rows
from protocol.studies import KEY_BYTES


def inherit_keys(clusters: Rows, earlier: NDArray[np.intp], earlier_keys: Packed) -> Packed:
    """Each cluster's key. `earlier` gives each record's cluster in the last run, or -1 for a new record.

    A key is offered to the cluster that has most of its records. A cluster takes the offer that most of its records
    had, and without any it gets a new random key. In a tie, the earlier cluster and the lesser key win.
    """
    count = int(clusters.max()) + 1 if len(clusters) else 0
    keys = np.frombuffer(secrets.token_bytes(count * KEY_BYTES), np.uint8).reshape(count, KEY_BYTES).copy()
    known = earlier >= 0
    pairs, records = np.unique(earlier[known] << 32 | clusters[known], return_counts=True)
    old, new = pairs >> 32, pairs & 0xFFFFFFFF
    offers = _firsts(old, np.lexsort((new, -records, old)))
    old, new, records = old[offers], new[offers], records[offers]
    leading = np.ascontiguousarray(earlier_keys[old, :8]).view(">u8").ravel()
    taken = _firsts(new, np.lexsort((leading, -records, new)))
    keys[new[taken]] = earlier_keys[old[taken]]
    return keys


def _firsts(groups: NDArray[np.intp], order: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.asarray(order[np.diff(groups[order], prepend=-1) != 0])
