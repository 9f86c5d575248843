"""Which pairs of variants are worth comparing. Their number grows with the file's length, never with its square."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from data_owner.duplicates.spelling import Indices
from data_owner.duplicates.variants import FieldRole, Variants

_KEYS = 8  # the fields with most values; every two of them make a blocking key, so more would cost their square
_PAIRS_A_KEY = 1_000_000  # a short file can afford to compare larger blocks in full
_BLOCKS = (6, 100)  # the largest block that is compared in full, in the longest files and in the shortest


def candidate_pairs(variants: Variants) -> tuple[Indices, Indices]:
    """The distinct pairs that share a rare value, or any two values, with the lower variant on the left."""
    columns = sorted((field.codes for field in variants.fields if field.role is not FieldRole.SEX), key=_count_values)
    columns = columns[::-1][:_KEYS]
    if variants.names:  # in alphabetical order, given name and surname are the same two values when they are swapped
        given, surname = (variants.fields[place].codes for place in variants.names)
        columns += [np.minimum(given, surname), np.maximum(given, surname)]
    largest = int(np.clip(_PAIRS_A_KEY // max(len(variants), 1), *_BLOCKS))
    found = np.empty(0, np.int64)
    for pairs in blocked_pairs(columns, largest, _skipped(variants, columns)):
        found = np.concatenate([found, pairs])
        found.sort(kind="stable")  # which merges the two sorted runs in one pass
        found = found[np.diff(found, prepend=-1) > 0]
    return (found >> 32).astype(np.uint32), found.astype(np.uint32)


def _count_values(codes: NDArray[np.uint32]) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _skipped(variants: Variants, columns: list[NDArray[np.uint32]]) -> set[tuple[int, int]]:
    """A name with the first or last of the two names is often one value twice, which would be no key at all."""
    if not variants.names:
        return set()
    names = [at for at, codes in enumerate(columns) if any(codes is variants.fields[p].codes for p in variants.names)]
    return {(name, len(columns) - back) for name in names for back in (1, 2)}


def blocked_pairs(
    columns: Sequence[NDArray[np.uint32]], largest: int, skipped: set[tuple[int, int]]
) -> Iterator[NDArray[np.int64]]:
    """For each key, the sorted pairs as `left << 32 | right`. Code 0 is missing, and shares nothing.

    A value that at most `largest` variants have is a block. Commoner values make blocks two at a time, but for the
    `skipped` pairs of columns. Such a block may still be large, so each variant meets only its next `largest - 1`
    neighbours there. Variants are in the order of their values, so neighbours are alike.
    """
    are_common = []
    for codes in columns:
        is_common = np.bincount(codes)[codes] > largest
        are_common.append(is_common & (codes > 0))
        members = np.flatnonzero(~is_common & (codes > 0))
        yield _neighbours(members, codes[members], largest)
    for one, other in combinations(range(len(columns)), 2):
        if (one, other) not in skipped:
            members = np.flatnonzero(are_common[one] & are_common[other])
            yield _neighbours(members, columns[one][members].astype(np.int64) << 32 | columns[other][members], largest)


def _neighbours(members: Indices, keys: Indices, window: int) -> NDArray[np.int64]:
    order = np.argsort(keys, kind="stable")
    members, keys = members[order].astype(np.int64), keys[order]
    starts, pairs = np.arange(len(keys)), []
    for step in range(1, window):
        starts = starts[starts + step < len(keys)]
        starts = starts[keys[starts] == keys[starts + step]]
        pairs.append(members[starts] << 32 | members[starts + step])
    return np.sort(np.concatenate(pairs))
