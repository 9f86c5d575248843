"""Bit slices: a block of records stored transposed, so that one vector load reads a bit position of them all.

A record that lacks more than `allowed` of a query's set bits cannot match it. Those misses are counted for every
record of a block at once, rarest bit first, and the count stops when no record is left. That takes about two
instructions a bit position for the whole block, and a fifth to a half of the query's bits are read.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import NO_ROW, PENDING, Rows, Words, aligned_zeros, bit_frequencies
from linkage_unit.search.kernels.compiling import inlined, kernel, lowest_bit
from linkage_unit.search.kernels.instructions import (
    AVX512,
    DIGITS,
    LANE_WORDS,
    LANES,
    add_bits,
    all_set,
    item,
    load,
    prefetch,
    spread,
    store,
)
from linkage_unit.search.threads import each, spans

ROUND = 16  # bit positions read between two looks at who is left: what two `_add_eight`s take
MAX_ALLOWED = 2**DIGITS - 1
HEAD_DIGITS = 5  # of what a lane may start with
_BLOCKS_AT_ONCE = 64
_AHEAD = 8  # records between fetching one and transposing it

Offsets = NDArray[np.uint16] | NDArray[np.uint32]

# Each binary digit of each counter value, as a word of all ones or all zeros.
_DIGITS = -(np.arange(MAX_ALLOWED + 1)[:, None] >> np.arange(DIGITS) & 1)


def slice_blocks(words: Words, rows: Rows, threads: int) -> Words:
    """For blocks of `rows`, an array [block, bit position, word] that marks the records which LACK that bit.

    One more position follows the real ones. Nobody lacks it, so it pads a query's bits to whole rounds. A lane
    that has no record is `NO_ROW` in `rows`.
    """
    lacking = aligned_zeros(len(rows), 64 * words.shape[1] + 1, LANE_WORDS)
    each(lambda part: _transpose(words, rows[part], lacking[part]), spans(len(rows), _BLOCKS_AT_ONCE), threads)
    return lacking


@kernel
def _transpose(words: Words, rows: Rows, lacking: Words) -> None:
    for block in range(len(rows)):
        for lane in range(LANES):
            row, ahead = rows[block, lane], rows[block, min(lane + _AHEAD, LANES - 1)]
            for word in range(0, words.shape[1] if ahead != NO_ROW else 0, 8):
                prefetch(words, ahead * words.shape[1] + word)
            for word in range(words.shape[1]):
                lacking[block, 64 * word + lane % 64, lane // 64] = ~(
                    np.uint64(0) if row == NO_ROW else words[row, word]
                )
        for square in range(0, 64 * words.shape[1], 64):
            transpose_square(lacking, (block * lacking.shape[1] + square) * LANE_WORDS)


@inlined
def transpose_square(vectors: Words, first: int) -> None:
    """Each word of 64 vectors makes a square of bits. Its off-diagonal halves are swapped, then quarters, and so on."""
    step, mask = 32, np.uint64(0xFFFFFFFF)
    while step:
        for pair in range(32):
            at = first + (pair + (pair & -step)) * LANE_WORDS
            a, b = load(vectors, at), load(vectors, at + step * LANE_WORDS)
            moved = (a >> spread(step) ^ b) & spread(mask)
            store(vectors, at, a ^ moved << spread(step))
            store(vectors, at + step * LANE_WORDS, b ^ moved)
        step >>= 1
        mask ^= mask << np.uint64(step)


def rarest_first(words: Words) -> Rows:
    """The bit positions, from the one that fewest of these filters set."""
    return np.argsort(bit_frequencies(words), kind="stable").astype(np.uint32)


def list_bits(queries: Words, rows: NDArray[np.int64], most_bits: int, order: Rows | None) -> Offsets:
    """For these rows, where in a block their set bits are found, in any given order and padded to whole rounds."""
    padding = 64 * queries.shape[1] * LANE_WORDS
    narrowest = np.uint16 if padding < 2**16 else np.uint32  # so that a batch's lists fit in the cache
    offsets: Offsets = np.full((len(rows), most_bits + ROUND), padding, narrowest)
    if order is None:
        _list_as_they_come(queries, rows, offsets)
    else:
        _list_bits(queries, rows, order, offsets)
    return offsets


@kernel
def _list_as_they_come(queries: Words, rows: NDArray[np.int64], offsets: Offsets) -> None:
    for q in range(len(rows)):
        listed, count = offsets[q], np.uint64(0)
        for word, bits in enumerate(queries[rows[q]]):
            while bits:
                listed[count] = (64 * word + lowest_bit(bits)) * LANE_WORDS
                bits, count = bits & bits - np.uint64(1), count + np.uint64(1)


@kernel
def _list_bits(queries: Words, rows: NDArray[np.int64], order: Rows, offsets: Offsets) -> None:
    for q in range(len(rows)):
        query, listed, count = queries[rows[q]], offsets[q], np.uint64(0)
        for position in order:
            listed[count] = position * LANE_WORDS  # overwritten by the next unless the bit is set
            count += item(query, position >> 6) >> np.uint64(position & 63) & np.uint64(1)
        listed[count] = len(order) * LANE_WORDS


@inlined
def _add_three(block: Words, offsets: Offsets, at: int) -> Any:
    a, b, c = item(offsets, at), item(offsets, at + 1), item(offsets, at + 2)
    return add_bits(load(block, a), load(block, b), load(block, c))


@inlined
def _add_eight(block: Words, offsets: Offsets, at: int, ones: Any, twos: Any, fours: Any) -> tuple[Any, Any, Any, Any]:
    """Add eight bit positions to three digits, and return the carry with them.

    The digits enter last, so that the next eight need not wait for these.
    """
    two_a, one_a = _add_three(block, offsets, at)
    two_b, one_b = _add_three(block, offsets, at + 3)
    two_c, one_c = add_bits(one_a, one_b, load(block, item(offsets, at + 6)))
    two_d, ones = add_bits(ones, one_c, load(block, item(offsets, at + 7)))
    four_a, two_e = add_bits(two_a, two_b, two_c)
    four_b, twos = add_bits(twos, two_e, two_d)
    carry, fours = add_bits(fours, four_a, four_b)
    return carry, ones, twos, fours


@inlined
def _add_pairs(digit: Any, one: Any, other: Any) -> tuple[Any, Any]:
    """Add two pairs of bits to a digit, and return the pair of carries with it. A pair is a bit and the XOR of both.

    It takes eight instructions where two full adders take ten (Demenkov, Kojevnikov, Kulikov and Yaroslavtsev 2010).
    """
    either, unit = one[1] | one[0] ^ digit, one[1] ^ digit
    return (either ^ unit, either ^ (other[0] ^ unit) & (other[1] ^ spread(-1))), unit ^ other[1]


@inlined
def _add_four(block: Words, offsets: Offsets, at: int, ones: Any) -> Any:
    a, b = load(block, item(offsets, at)), load(block, item(offsets, at + 1))
    c, d = load(block, item(offsets, at + 2)), load(block, item(offsets, at + 3))
    return _add_pairs(ones, (a, a ^ b), (c, c ^ d))


@inlined
def _add_round(block: Words, offsets: Offsets, at: int, d0: Any, d1: Any, d2: Any, d3: Any) -> tuple[Any, ...]:
    """Add sixteen bit positions to four digits, and return the carry with them."""
    if AVX512:
        low, d0, d1, d2 = _add_eight(block, offsets, at, d0, d1, d2)
        high, d0, d1, d2 = _add_eight(block, offsets, at + 8, d0, d1, d2)
        carry, d3 = add_bits(d3, low, high)
        return carry, d0, d1, d2, d3
    a, d0 = _add_four(block, offsets, at, d0)
    b, d0 = _add_four(block, offsets, at + 4, d0)
    first, d1 = _add_pairs(d1, a, b)
    a, d0 = _add_four(block, offsets, at + 8, d0)
    b, d0 = _add_four(block, offsets, at + 12, d0)
    second, d1 = _add_pairs(d1, a, b)
    (bit, differ), d2 = _add_pairs(d2, first, second)
    return bit ^ (bit ^ d3) & differ, d0, d1, d2, d3 ^ differ


@inlined
def _digit(number: int, place: int) -> Any:
    return spread(item(_DIGITS, DIGITS * number + place))


@inlined
def rule_out(
    block: Words, offsets: Offsets, start: int, stop: int, allowed: int, digits: Words, head: Words | None
) -> tuple[Any, int]:
    """The lanes whose record lacks more than `allowed` of the bits `offsets.flat[start:stop]`, and the bits read.

    Each lane's counter is spread over ten vectors, one a binary digit. It starts `allowed` short of its greatest
    value, so that a carry out of the top digit rules the record out. If any record is left, the counters are
    written to `digits`. A `head` has the digits of a number that each lane starts with.
    """
    out = spread(0)
    if allowed > MAX_ALLOWED:
        return out, 0
    first = MAX_ALLOWED - allowed
    d0, d1, d2, d3, d4 = _digit(first, 0), _digit(first, 1), _digit(first, 2), _digit(first, 3), _digit(first, 4)
    d5, d6, d7, d8, d9 = _digit(first, 5), _digit(first, 6), _digit(first, 7), _digit(first, 8), _digit(first, 9)
    if head is not None:
        out, d0 = add_bits(d0, load(head, 0), out)
        out, d1 = add_bits(d1, load(head, LANE_WORDS), out)
        out, d2 = add_bits(d2, load(head, 2 * LANE_WORDS), out)
        out, d3 = add_bits(d3, load(head, 3 * LANE_WORDS), out)
        out, d4 = add_bits(d4, load(head, 4 * LANE_WORDS), out)
        out, d5 = d5 & out, d5 ^ out
        out, d6 = d6 & out, d6 ^ out
        if allowed >= 128:
            out, d7 = d7 & out, d7 ^ out
            out, d8 = d8 & out, d8 ^ out
            out, d9 = d9 & out, d9 ^ out
    at = start
    while at < stop:
        carry, d0, d1, d2, d3 = _add_round(block, offsets, at, d0, d1, d2, d3)
        carry, d4 = d4 & carry, d4 ^ carry
        carry, d5 = d5 & carry, d5 ^ carry
        carry, d6 = d6 & carry, d6 ^ carry
        if allowed >= 128:  # otherwise the top digits are all ones, and would only pass the carry on
            carry, d7 = d7 & carry, d7 ^ carry
            carry, d8 = d8 & carry, d8 ^ carry
            carry, d9 = d9 & carry, d9 ^ carry
        out = out | carry
        at += ROUND
        if all_set(out):
            return out, at - start
    for place, digit in enumerate((d0, d1, d2, d3, d4, d5, d6, d7, d8, d9)):
        store(digits, place * LANE_WORDS, digit)
    return out, at - start


def survivor_room() -> tuple[Words, Rows]:
    """The scratch of `rule_out` and `add_survivors`."""
    return np.empty(DIGITS * LANE_WORDS, np.uint64), np.empty((PENDING + LANES, 2), np.uint32)


@inlined
def add_survivors(out: Any, members: Rows, query: int, lanes: Words, pending: Rows, count: int) -> int:
    """Add the query's pairs with the members that were not ruled out to so many `pending`, and return their number."""
    if all_set(out):
        return count
    store(lanes, 0, out)
    for word in range(LANE_WORDS):
        left = ~item(lanes, word)
        while left:
            row = item(members, 64 * word + lowest_bit(left))
            pending[np.uint64(count), 0], pending[np.uint64(count), 1] = row, query
            count += row != NO_ROW
            left &= left - np.uint64(1)
    return count
