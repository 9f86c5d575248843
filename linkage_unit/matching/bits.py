"""Filters as rows of 64-bit words, the form that every kernel reads."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.machine import (
    LANE_WORDS,
    add_up,
    inlined,
    item,
    kernel,
    load,
    popcount,
    popcount_each,
    spread,
)

Packed = NDArray[np.uint8]
Words = NDArray[np.uint64]
Counts = NDArray[np.int32]
Rows = NDArray[np.uint32]

_Filters = TypeVar("_Filters", Packed, Words)


def frozen(words: _Filters) -> _Filters:
    """A read-only view. Numba compiles anew for writable arrays, so every kernel gets filters in this one form."""
    view = np.asarray(words).view()
    view.flags.writeable = False
    return view


def to_words(filters: Packed) -> Words:
    """Pad with zero bits, which change no similarity. Filters that are whole words already are not copied."""
    if spare := -filters.shape[1] % 8:
        filters = np.pad(filters, ((0, 0), (0, spare)))
    return frozen(np.require(filters, requirements="C").view(np.uint64))


def take(words: _Filters, rows: NDArray[np.integer]) -> _Filters:
    taken: _Filters = words[rows]
    return frozen(taken)


def sample(words: _Filters, count: int, seed: int) -> _Filters:
    """Up to `count` rows in random order. The seed is fixed so that a resumed job plans the same work."""
    return take(words, np.random.default_rng(seed).choice(len(words), min(count, len(words)), replace=False))


def popcounts(words: Words) -> Counts:
    counts = np.empty(len(words), np.int32)
    _count_rows(frozen(words), counts)
    return counts


@inlined
def common_bits(left: Words, i: int, right: Words, j: int) -> int:
    width = left.shape[1]
    total, word = spread(0), 0
    while word + LANE_WORDS <= width:
        total = total + popcount_each(load(left, i * width + word) & load(right, j * width + word))
        word += LANE_WORDS
    count: int = add_up(total)
    while word < width:
        count += popcount(item(left, i * width + word) & item(right, j * width + word))
        word += 1
    return count


@kernel
def _count_rows(words: Words, counts: Counts) -> None:
    for row in range(len(words)):
        counts[row] = common_bits(words, row, words, row)
