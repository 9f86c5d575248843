"""What every kernel reads and writes: filters as rows of 64-bit words, and hits, which are the pairs that it finds."""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.compiling import inlined, kernel
from linkage_unit.search.kernels.instructions import (
    LANE_WORDS,
    add_up,
    borrowed,
    item,
    load,
    popcount,
    popcount_each,
    prefetch,
    spread,
)
from linkage_unit.search.threads import each, shares

Packed = NDArray[np.uint8]  # [record, byte]: filters as they are uploaded
Words = NDArray[np.uint64]  # [record, word]: the same, padded to whole words
Counts = NDArray[np.int32]  # numbers of bits, such as popcounts and distances
Rows = NDArray[np.uint32]  # row numbers

NO_ROW = 2**32 - 1  # in `Rows`, where there is none

# Two row numbers and their score. Dice is 2 * common / total, where total is the sum of the two popcounts.
HIT = np.dtype([("left", np.uint32), ("right", np.uint32), ("common", np.uint16), ("total", np.uint16)])
Hits = NDArray[np.void]

PENDING = 2048  # candidates to gather before `compare`: a long run to fetch ahead in, and only 16 KB
_AHEAD = 12  # candidates between fetching a pair and comparing it, about the wait for main memory; found by trial

_Filters = TypeVar("_Filters", Packed, Words)


def frozen(words: _Filters) -> _Filters:
    """A read-only view. Numba compiles anew for writable arrays, so every kernel gets filters in this one form."""
    view = np.asarray(words).view()
    view.flags.writeable = False
    return view


def to_words(filters: Packed, threads: int = 1) -> Words:
    """Filters padded with zero bits, which change no similarity. Those that are whole words are not copied."""
    if filters.shape[1] % 8 == 0 and filters.flags.c_contiguous:
        return frozen(filters.view(np.uint64))
    words = aligned_zeros(len(filters), -(-filters.shape[1] // 8))
    padded = words.view(np.uint8)[:, : filters.shape[1]]
    each(lambda part: np.copyto(padded[part], filters[part]), shares(len(filters), threads), threads)
    return frozen(words)


def aligned_zeros(*shape: int) -> Words:
    """Words that start on a cache line, since a load that straddles two lines costs two."""
    memory = np.zeros(math.prod(shape) + 8, np.uint64)
    return memory[-memory.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)


def take(words: _Filters, rows: NDArray[np.integer]) -> _Filters:
    """These rows of the filters, as a read-only copy. The rows are not checked.

    It starts on a cache line. Otherwise a filter would reach into one line more than is fetched ahead for it, which
    more than doubles the time to compare two.
    """
    if not words.flags.c_contiguous:  # `take` would first copy the whole of it
        picked: _Filters = words[rows]
        return frozen(picked)
    size = len(rows) * words.shape[1]
    memory = aligned_zeros(-(-size * words.itemsize // 8)).view(words.dtype)
    taken: _Filters = memory[:size].reshape(len(rows), words.shape[1])
    words.take(rows, axis=0, out=taken, mode="clip")  # any other mode goes through a second copy
    return frozen(taken)


def sample(words: _Filters, count: int, seed: int) -> _Filters:
    """Up to `count` rows in random order. The seed is fixed so that a resumed job plans the same work."""
    return take(words, np.random.default_rng(seed).choice(len(words), min(count, len(words)), replace=False))


def popcounts(words: Words) -> Counts:
    """Each filter's popcount: the number of its bits that are set."""
    counts = np.empty(len(words), np.int32)
    _count_rows(frozen(words), counts)
    return counts


def bit_frequencies(words: Words) -> NDArray[np.float64]:
    """For each bit position, the share of these filters that set it."""
    counts = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").sum(axis=0, dtype=np.uint32)
    return np.asarray(counts / len(words))


@inlined
def common_bits(left: Words, i: int, right: Words, j: int) -> int:
    """The number of bits that are set in both `left[i]` and `right[j]`."""
    width = left.shape[1]
    # The usual length is spelled out, so that the compiler makes a copy without loops for it.
    return _common_bits(left, i, right, j, 16) if width == 16 else _common_bits(left, i, right, j, width)


@inlined
def _common_bits(left: Words, i: int, right: Words, j: int, width: int) -> int:
    total, rest = spread(0), width & LANE_WORDS - 1
    for word in range(0, width - rest, LANE_WORDS):
        total = total + popcount_each(load(left, i * width + word) & load(right, j * width + word))
    count: int = add_up(total)
    for back in range(rest):  # the compiler sees that these are few, and spends no time on vectorising them
        count += popcount(item(left, (i + 1) * width - 1 - back) & item(right, (j + 1) * width - 1 - back))
    return count


@kernel
def _count_rows(words: Words, counts: Counts) -> None:
    for row in range(len(words)):
        counts[row] = common_bits(words, row, words, row)


def join(parts: list[Hits]) -> Hits:
    """The hits of all the parts in one array, which is empty if there are none."""
    return np.concatenate([np.empty(0, HIT), *parts])


@inlined
def record(hits: Hits, count: int, left: int, right: int, common: int, total: int) -> int:
    """Add a pair to the `count` found so far. Past the end of `hits` it is only counted."""
    hits = borrowed(hits)
    if count < len(hits):
        hit = hits[count]
        hit["left"], hit["right"], hit["common"], hit["total"] = left, right, common, total
    return count + 1


@kernel
def compare(left: Words, right: Words, candidates: Rows, needed: Counts, hits: Hits, count: int) -> int:
    """Record the matches among pairs of rows. The rows lie anywhere in memory, so they are fetched ahead."""
    width = left.shape[1]
    for at in range(len(candidates)):
        ahead = min(at + _AHEAD, len(candidates) - 1)
        for word in range(0, width, 8):
            prefetch(left, candidates[ahead, 0] * width + word)
            prefetch(right, candidates[ahead, 1] * width + word)
        i, j = candidates[at, 0], candidates[at, 1]
        common, total = common_bits(left, i, right, j), common_bits(left, i, left, i) + common_bits(right, j, right, j)
        if common >= item(needed, total):
            count = record(hits, count, i, j, common, total)
    return count


@kernel
def count_pairs(left: Words, left_rows: Rows, right: Words, right_rows: Rows, counts: Counts) -> None:
    """Fill the three rows of `counts` with each pair's two popcounts and its common bits."""
    width = left.shape[1]
    for at in range(len(left_rows)):
        ahead = min(at + _AHEAD, len(left_rows) - 1)
        for word in range(0, width, 8):
            prefetch(left, left_rows[ahead] * width + word)
            prefetch(right, right_rows[ahead] * width + word)
        i, j = left_rows[at], right_rows[at]
        counts[0, at], counts[1, at] = common_bits(left, i, left, i), common_bits(right, j, right, j)
        counts[2, at] = common_bits(left, i, right, j)
