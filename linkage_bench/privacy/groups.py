"""Groups of records that seem to share a value, found from the filters alone."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.kernels.bits import Packed

_SEEDS = 800  # records that a search starts from; more find rarer values, at a cost in time and memory
_FIRST_MEMBERS = 6  # fewer follow one record's own bits; more blur a rare value with its neighbours
# Each round keeps the bits that are this strong beside the strongest, and admits the records that are this far on
# the way from the average record to the group's. The first rounds grow a group beyond its members' other values,
# and the last ones shed values that are merely like the commonest.
_ROUNDS = [(0.5, 0.7)] * 3 + [(0.15, 0.85)] * 3
_KEPT = 300


@dataclass(frozen=True)
class Groups:
    """`members[g]` has the rows of group g, and `bits[g]` is about how many bits set it apart. Largest first."""

    members: list[NDArray[np.intp]]
    bits: NDArray[np.float64]


def equal_filters(filters: Packed) -> Groups:
    """With one field, equal values give equal filters."""
    distinct, group, counts = np.unique(filters, axis=0, return_inverse=True, return_counts=True)
    largest = np.argsort(-counts, kind="stable")[:_KEPT]
    bits = np.bitwise_count(distinct[largest]).sum(axis=1, dtype=np.float64)
    return Groups([np.flatnonzero(group == number) for number in largest], bits)


def shared_patterns(filters: Packed) -> Groups:
    """With several fields, a frequent value is a pattern of bits that many records have in common.

    A search starts from a record's nearest neighbours, and then alternates: the pattern is how the members differ
    from the average record, and the members are those that differ in that way. It needs no bit to be certain, so
    it sees through the noise of folding too.
    """
    centred = np.unpackbits(filters, axis=1).astype(np.float32)
    centred -= centred.mean(axis=0)
    seeds = np.random.default_rng(0).choice(len(centred), min(_SEEDS, len(centred)), replace=False)
    fit = centred[seeds] @ centred.T
    belongs = fit >= np.partition(fit, -_FIRST_MEMBERS, axis=1)[:, -_FIRST_MEMBERS, None]
    for strong, far in _ROUNDS:
        patterns = np.array([centred[rows].mean(axis=0) for rows in belongs])
        patterns *= np.abs(patterns) >= strong * patterns.max(axis=1, keepdims=True)
        strength = np.square(patterns).sum(axis=1)
        belongs = patterns @ centred.T >= far * strength[:, None]

    # Many seeds end in the same group.
    kept: list[int] = []
    shared = belongs.astype(np.float32) @ belongs.T
    counts = shared.diagonal()
    for group in np.argsort(-counts, kind="stable"):
        if not (2 * shared[group, kept] > counts[kept]).any():
            kept.append(group)
    return Groups([np.flatnonzero(belongs[group]) for group in kept[:_KEPT]], strength[kept[:_KEPT]].astype(float))
