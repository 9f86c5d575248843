"""What the sealed comparisons of a pair show: its *pattern*. Owners and the linkage unit must reckon this alike.

In a slot, each field has a word of sixteen *atoms* of two bits. An atom is a hash, under the slot's secret value, of
one byte of the field's signature. So two atoms of equal tags are equal if those bytes are, and otherwise one time in
four. From the lowest bits up, eleven are of MinHashes, three of the whole value, and two say that there is a value.
"""

import numpy as np
from numpy.typing import NDArray

LANES = 11
# The low bit of each atom of one kind.
MINHASH_ATOMS, WHOLE_ATOMS, PRESENT_ATOMS = 0x00155555, 0x05400000, 0x50000000

# A pattern has a digit for each field. Those between these two are for a likeness from 0 up to 0.7 or more, in tenths.
BLANK, EQUAL = 0, 9
MOST_SLOTS_DIGIT = 8  # the last digit is for the shared slots: 0 for one, 1 for two, 2 for up to four, and so on

Patterns = NDArray[np.uint8]  # [pair, digit]
# [pair, field, 3]: in how many shared slots a field shows a blank, in how many it is equal, and its equal MinHashes.
Tallies = NDArray[np.uint16]

_TELLING_SLOTS = 4  # more show no further MinHashes, since a field has 28


def tally(ones: NDArray[np.uint32], others: NDArray[np.uint32]) -> Tallies:
    """The tallies of pairs that share one slot each, from their atoms there, as [pair, field]."""
    differ = ones ^ others
    differ |= differ >> 1
    equal_minhashes = np.bitwise_count(~differ & MINHASH_ATOMS)
    is_equal = differ & (MINHASH_ATOMS | WHOLE_ATOMS) == 0
    return np.stack([differ & PRESENT_ATOMS != 0, is_equal, equal_minhashes], axis=-1, dtype=np.uint16)


def patterns_of(tallies: Tallies, slots: NDArray[np.integer]) -> Patterns:
    """The patterns of pairs that share so many `slots`, with their tallies summed over those.

    A field is equal if it is so in a quarter of the slots, since the others may hold another of a person's variants.
    Otherwise its likeness is the share of its equal MinHashes beyond chance, which estimates the Jaccard similarity
    of the two values' tokens. A share from few slots is drawn towards 0.2, as if 1.5 more MinHashes had shown that.
    """
    blanks, equal, minhashes = np.moveaxis(tallies.astype(np.int32), -1, 0)
    shared = slots.astype(np.int32)[:, None]
    telling = np.minimum(shared, _TELLING_SLOTS)
    beyond_chance = (4 * minhashes - LANES * shared) * telling  # in quarters, and times `shared`
    tenths = (10 * beyond_chance + 12 * shared) // ((3 * LANES * telling + 6) * shared)
    digits = np.where(blanks > 0, BLANK, np.where(4 * equal >= shared, EQUAL, 1 + tenths.clip(0, EQUAL - 2)))
    doublings = np.frexp(shared - 1)[1].clip(max=MOST_SLOTS_DIGIT)
    return np.hstack([digits, doublings]).astype(np.uint8)


def distinct(patterns: Patterns) -> tuple[Patterns, NDArray[np.intp]]:
    """The distinct patterns in order, and the place of each pair's among them."""
    places = np.zeros(len(patterns), np.intp)
    for start in range(0, patterns.shape[1], 9):  # nine digits and a place fit in 64 bits
        digits = patterns[:, start : start + 9]
        places = np.unique(places * 10**9 + digits @ 10 ** np.arange(digits.shape[1])[::-1], return_inverse=True)[1]
    firsts = np.zeros(places.max(initial=-1) + 1, np.intp)
    firsts[places] = np.arange(len(places))
    return patterns[firsts], places


def as_text(patterns: Patterns) -> list[str]:
    """Each pattern as its digits."""
    return [digits.tobytes().decode() for digits in patterns + np.uint8(ord("0"))]


def from_text(texts: list[str], digits: int) -> Patterns:
    """The reverse of `as_text`, for patterns of so many digits."""
    return np.frombuffer("".join(texts).encode(), np.uint8).reshape(-1, digits) - np.uint8(ord("0"))
