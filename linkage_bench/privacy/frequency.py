"""A frequency attack: groups of records that share a value are named by their sizes.

The attacker finds such groups in the attacked file, and in its own list, which it has encoded under a key of its own.
It pairs off groups of like size and like number of bits, and each group gets the commonest name of its counterpart.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array, hstack

from linkage_bench.privacy.vectors import Names, Vectors, guess_blindly
from linkage_unit.search.kernels.bits import Packed

_SEEDS = 800  # records that a search starts from; more find rarer values, at a cost in time and memory
_FIRST_MEMBERS = 6  # fewer follow one record's own bits; more blur a rare value with its neighbours
# Each round keeps the bits that are this strong beside the strongest, and admits the records that are this far on
# the way from the average record to the group's. The first rounds grow a group beyond its members' other values,
# and the last ones shed values that are merely like the commonest.
_ROUNDS = [(0.5, 0.7)] * 3 + [(0.15, 0.85)] * 3
_KEPT = 300
_RECORDS_AT_ONCE = 8192  # unpacked, they take 32 MB
_BITS_VARY = 0.08  # between two keys, as a share of a value's bits


@dataclass(frozen=True)
class Groups:
    """`members[g]` has the rows of group g, and `bits[g]` is about how many bits set it apart. Largest first."""

    members: list[NDArray[np.intp]]
    bits: NDArray[np.float64]


def equal_filters(filters: Packed) -> Groups:
    """With few fields, many people have equal filters."""
    whole = np.ascontiguousarray(filters).view(f"V{filters.shape[1]}").ravel()
    _, firsts, group, counts = np.unique(whole, return_index=True, return_inverse=True, return_counts=True)
    largest = np.argsort(-counts, kind="stable")[:_KEPT]
    bits = np.bitwise_count(filters[firsts[largest]]).sum(axis=1, dtype=np.float64)
    return Groups([np.flatnonzero(group == number) for number in largest], bits)


def shared_patterns(filters: Packed) -> Groups:
    """With several fields, a frequent value is a pattern of bits that many records have in common.

    A search starts from a record's nearest neighbours, and then alternates: the pattern is how the members differ
    from the average record, and the members are those that differ in that way. It needs no bit to be certain, so
    it sees through the noise of folding too.
    """
    average = np.sum([bits.sum(axis=0) for _, bits in _blocks(filters, 0)], axis=0) / len(filters)
    seeds = np.random.default_rng(0).choice(len(filters), min(_SEEDS, len(filters)), replace=False)
    patterns = _first_patterns(filters, seeds, average)
    for strong, far in _ROUNDS:
        patterns *= np.abs(patterns) >= strong * patterns.max(axis=1, keepdims=True)
        strength = np.square(patterns).sum(axis=1)
        belongs, patterns = _admit(filters, average, patterns, far * strength)

    # Many seeds end in the same group.
    members = np.split(belongs.indices.astype(np.intp), belongs.indptr[1:-1])
    shared = (belongs @ belongs.T).toarray()
    counts = shared.diagonal()
    kept: list[int] = []
    for group in np.argsort(-counts, kind="stable"):
        if counts[group] and not (2 * shared[group, kept] > counts[kept]).any():
            kept.append(group)
    return Groups([members[group] for group in kept[:_KEPT]], strength[kept[:_KEPT]].astype(float))


def _blocks(filters: Packed, average: Vectors | int) -> Iterator[tuple[int, Vectors]]:
    """Each block's first row, and how its records' bits differ from the average."""
    for start in range(0, len(filters), _RECORDS_AT_ONCE):
        bits = np.unpackbits(filters[start : start + _RECORDS_AT_ONCE], axis=1)
        yield start, np.subtract(bits, average, dtype=np.float32)


def _first_patterns(filters: Packed, seeds: NDArray[np.intp], average: Vectors) -> Vectors:
    """The mean of each seed's nearest records."""
    queries = np.unpackbits(filters[seeds], axis=1) - average
    rows, fits = [], []
    for start, centred in _blocks(filters, average):
        fit, count = queries @ centred.T, min(_FIRST_MEMBERS, len(centred))
        best = np.argpartition(fit, -count, axis=1)[:, -count:]
        rows.append(start + best)
        fits.append(np.take_along_axis(fit, best, axis=1))
    nearest = np.take_along_axis(np.hstack(rows), np.hstack(fits).argsort(axis=1)[:, -_FIRST_MEMBERS:], axis=1)
    return np.asarray(np.unpackbits(filters[nearest], axis=2).mean(axis=1) - average, np.float32)


def _admit(filters: Packed, average: Vectors, patterns: Vectors, least: Vectors) -> tuple[csr_array, Vectors]:
    """[group, record] for the records that fit each pattern by at least `least`, and those members' own pattern."""
    parts, sums = [], np.zeros_like(patterns)
    for _, centred in _blocks(filters, average):
        parts.append(csr_array(patterns @ centred.T >= least[:, None], dtype=np.float32))
        sums += parts[-1] @ centred
    belongs = hstack(parts, format="csr")
    return belongs, sums / np.maximum(belongs.sum(axis=1), 1)[:, None]


def guess_names(groups: Groups, listed: Groups, listed_names: Names, count: int) -> Names:
    """A name for each of the `count` attacked records. One that is in no group gets the commonest of all."""
    sizes, listed_sizes = (np.array([len(rows) for rows in side.members]) for side in (groups, listed))
    # Both terms are squared standard errors: the root of a count varies by a half, whatever the count.
    cost = 2 * (np.sqrt(sizes[:, None]) - np.sqrt(listed_sizes * count / len(listed_names))) ** 2
    cost += ((groups.bits[:, None] - listed.bits) / (_BITS_VARY * np.maximum(listed.bits, 1))) ** 2
    guesses = guess_blindly(listed_names, count)
    # A record in several groups keeps the guess of the largest, whose rank is the surest.
    for group, counterpart in reversed(list(zip(*linear_sum_assignment(np.log1p(cost)), strict=True))):
        bearers = np.bincount(listed_names[listed.members[counterpart]].ravel())
        # Otherwise the group shares something else, such as a date, or is no group at all.
        if 2 * bearers.max() > listed_sizes[counterpart] > 1:
            guesses[groups.members[group]] = bearers.argmax()
    return guesses
