"""A threshold, turned into whole numbers of bits so that a pair exactly at it is kept."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from linkage_unit.search.kernels.bits import Counts
from protocol.terms import Measure


@dataclass(frozen=True)
class Threshold:
    """The least similarity of a match: Dice, 2|q∧x| / (|q| + |x|), or Jaccard, |q∧x| / |q∨x|, for filters q and x."""

    measure: Measure
    value: float

    @property
    def dice(self) -> Fraction:
        """The same threshold as a Dice coefficient. The value counts as the decimal written, not as a float."""
        value = Fraction(str(self.value))
        return value if self.measure is Measure.DICE else 2 * value / (1 + value)

    def needed(self, bits: int) -> Counts:
        """Filters q and x match if they share at least `needed[|q| + |x|]` bits.

        This is equation 5 of Sehili and Rahm. It is never less than 1, so an all-zero filter matches nothing, and
        it rises by at most 1 a step, which the bounds of the indexes rely on.
        """
        top, bottom = (self.dice / 2).as_integer_ratio()
        totals = np.arange(2 * bits + 1, dtype=np.int64 if bottom < 2**40 else object)
        return np.array(np.maximum(1, -(-top * totals // bottom)), np.int32)

    def slack(self, bits: int) -> tuple[Counts, Counts]:
        """Filters x and q that match are at most `first[|x|] + second[|q|]` apart.

        Equation 5 allows a distance of (1 - Dice) for each set bit of either. A distance is whole, so one of the
        two shares can be rounded down.
        """
        top, bottom = (1 - self.dice).as_integer_ratio()
        up, down = zip(*((-(-top * size // bottom), top * size // bottom) for size in range(bits + 1)), strict=True)
        return np.array(up, np.int32), np.array(down, np.int32)


def farthest(needed: Counts) -> Counts:
    """For each sum of popcounts, the greatest Hamming distance at which a pair of that sum, or less, matches."""
    return np.maximum.accumulate(np.arange(len(needed), dtype=np.int32) - 2 * needed)


def radii(sizes: Counts, needed: Counts) -> Counts:
    """rad(q) for queries of these popcounts: no match is farther away. It is negative if nothing can match.

    A query cannot share more bits than it has, which limits the sum of popcounts, and so the distance.
    """
    greatest_total = np.searchsorted(needed, sizes, side="right") - 1
    return np.where(greatest_total < 0, -1, farthest(needed)[greatest_total]).astype(np.int32)
