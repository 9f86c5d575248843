"""Filters stored as an array [group, word, record], so that a vector holds the same word of a group of records.

The distances from one filter to a whole stride of others then take three instructions a word and a vector, and no
sum across a vector.
"""

from typing import Any

import numpy as np

from linkage_unit.search.kernels.bits import Words, aligned_zeros
from linkage_unit.search.kernels.compiling import inlined, kernel
from linkage_unit.search.kernels.instructions import (
    LANE_WORDS,
    VECTOR_POPCOUNT,
    add_bits,
    item,
    load,
    popcount_each,
    spread,
    store,
)

STRIDE = 4 * LANE_WORDS  # records in one step: four vectors, whose sums need not wait for each other


def to_columns(words: Words, width: int) -> Words:
    """The filters as columns of `width` words. Narrower than their own, each is a sketch: word i is XORed into word
    i mod `width`."""
    columns = aligned_zeros((len(words) + 2 * STRIDE) // LANE_WORDS, width, LANE_WORDS)  # a step may pass the end
    if width:
        _xor_into_columns(words, columns)
    return columns


@kernel
def _xor_into_columns(words: Words, columns: Words) -> None:
    for row in range(len(words)):
        group, target = columns[row // LANE_WORDS], 0
        for word in words[row]:
            group[np.uint64(target), row % LANE_WORDS] ^= word
            target = target + 1 if target + 1 < len(group) else 0


@inlined
def _differences_in_three(ours: tuple[Any, Any, Any], columns: Words, first: int) -> Any:
    """Where a vector's popcount takes seven instructions, a full adder saves one of three (Harley and Seal)."""
    carry, unit = add_bits(
        ours[0] ^ load(columns, first),
        ours[1] ^ load(columns, first + LANE_WORDS),
        ours[2] ^ load(columns, first + 2 * LANE_WORDS),
    )
    return popcount_each(unit) + (popcount_each(carry) << spread(1))


@inlined
def stride_distances(columns: Words, at: int, width: int, words: Words, start: int, step: int) -> tuple[Any, ...]:
    """From the filter `words.flat[start::step]` to the stride of records that begins the group at `at`."""
    a = b = c = d = spread(0)
    group = width * LANE_WORDS
    in_threes = 0 if VECTOR_POPCOUNT else width - width % 3
    for word in range(0, in_threes, 3):
        own, first = start + word * step, at * width + word * LANE_WORDS
        three = spread(item(words, own)), spread(item(words, own + step)), spread(item(words, own + 2 * step))
        a = a + _differences_in_three(three, columns, first)
        b = b + _differences_in_three(three, columns, first + group)
        c = c + _differences_in_three(three, columns, first + 2 * group)
        d = d + _differences_in_three(three, columns, first + 3 * group)
    for word in range(in_threes, width):
        ours, first = spread(item(words, start + word * step)), at * width + word * LANE_WORDS
        a = a + popcount_each(ours ^ load(columns, first))
        b = b + popcount_each(ours ^ load(columns, first + group))
        c = c + popcount_each(ours ^ load(columns, first + 2 * group))
        d = d + popcount_each(ours ^ load(columns, first + 3 * group))
    return a, b, c, d


@inlined
def all_distances(columns: Words, count: int, words: Words, row: int, distances: Any) -> None:
    """From `words[row]` to the first `count` records. `distances` is int64, with a stride to spare."""
    width = words.shape[1]
    for at in range(0, count, STRIDE):
        if width == 16:  # spelled out, as in `common_bits`
            a, b, c, d = stride_distances(columns, at, 16, words, row * 16, 1)
        else:
            a, b, c, d = stride_distances(columns, at, width, words, row * width, 1)
        store(distances, at, a)
        store(distances, at + LANE_WORDS, b)
        store(distances, at + 2 * LANE_WORDS, c)
        store(distances, at + 3 * LANE_WORDS, d)
