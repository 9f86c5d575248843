"""Tables that miss no pair within a Hamming distance: Pagh's CoveringLSH (2016), on parts of the filter.

Cut the filter into m parts. A pair that differs in fewer than m·n bits differs in fewer than n bits of some part.
Give each position of a part a label of n bits, and make a table for each non-zero number v of n bits, from the
positions whose label has an odd number of bits in common with v. Fewer than n labels cannot span all n dimensions, so
some v has an even number in common with each of them. That table has none of the differing bits, and the pair meets
there.

The 2^n - 1 tables of a part each hold about half of it. So this pays at high thresholds, where parts can be long.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.buckets import GROUP, Masks, keys_of, price_of_tables
from linkage_unit.search.kernels.bits import Words, popcounts, sample
from linkage_unit.search.similarity import Threshold, farthest

_MOST_TABLES = 2048
_LONGEST_LABEL = 8
_SHORTEST_PART, _LONGEST_PART = 16, 128  # bits. A key of fewer than 8 bits parts too few, and 64 are enough for any
_SAMPLE = 2**15  # records, among whose 500 million pairs the collisions are counted
_TRIES = 16  # sets of labels, of which the most even is taken


class Cover(NamedTuple):
    """Tables for that many `parts` and labels of `label_bits`. In each, a share `collisions` of all pairs meet."""

    parts: int
    label_bits: int
    collisions: float = 0

    @property
    def tables(self) -> int:
        """Their number."""
        return self.parts * ((1 << self.label_bits) - 1)

    def price(self, left: float, right: float) -> float:
        """The nanoseconds that it takes to join so many records."""
        return price_of_tables(self.tables, self.collisions, left, right)


class Covering:
    """Designs and draws covers for these two sets of filters."""

    def __init__(self, left: Words, right: Words) -> None:
        self._greatest_total = int(popcounts(left).max()) + int(popcounts(right).max())
        self._sample = sample(max(left, right, key=len), _SAMPLE, seed=12)
        # Any positions would do. Leaving out those that never vary, such as padding, makes the parts alike.
        varying = np.bitwise_or.reduce(self._sample ^ self._sample[0])
        self._positions = np.flatnonzero(np.unpackbits(varying.view(np.uint8), bitorder="little"))

    def designs(self, threshold: Threshold) -> list[Cover]:
        """Covers that find every pair at or above the threshold."""
        distance = max(0, int(farthest(threshold.needed(64 * self._sample.shape[1]))[self._greatest_total]))
        covers: list[Cover] = []
        for label_bits in range(1, _LONGEST_LABEL + 1):
            cover = Cover(distance // label_bits + 1, label_bits)
            part = len(self._positions) / cover.parts
            if part >= _SHORTEST_PART and cover.tables <= _MOST_TABLES:
                covers.append(cover._replace(collisions=self._collisions(cover)))
            if part >= _LONGEST_PART:
                break
        return covers

    def draw(self, cover: Cover) -> Masks:
        """The tables. The last is repeated to fill its group."""
        tables = self._tables(cover)
        return _grouped(tables[np.minimum(np.arange(len(tables) + -len(tables) % GROUP), len(tables) - 1)])

    def _tables(self, cover: Cover) -> Words:
        parts = np.array_split(self._positions, cover.parts)
        bits = np.zeros((cover.parts, cover.tables // cover.parts, 64 * self._sample.shape[1]), np.bool_)
        for tables, positions in zip(bits, parts, strict=True):
            tables[:, positions] = _memberships(len(positions), cover.label_bits)
        return np.packbits(bits.reshape(cover.tables, -1), axis=1, bitorder="little").view(np.uint64)

    def _collisions(self, cover: Cover) -> float:
        """Counted within the sample, in a group of tables from all over the filter. Equal filters do not count."""
        tables = self._tables(cover)[np.linspace(0, cover.tables - 1, GROUP).astype(int)]
        keys = keys_of(self._sample, _grouped(tables)[0])
        in_all = _equal_pairs(np.bitwise_xor.reduce(keys))
        return (sum(map(_equal_pairs, keys)) / GROUP - in_all) / max(1, len(self._sample) ** 2 / 2)


@cache
def _memberships(length: int, label_bits: int) -> NDArray[np.bool_]:
    """For each table of a part, which positions it holds. A short key would bring most of the collisions."""
    rng, numbers = np.random.default_rng(length), np.arange(1, 1 << label_bits)
    labels = (np.resize(rng.permutation(numbers), length) for _ in range(_TRIES))
    tried = (np.bitwise_count(numbers[:, None] & each) % 2 == 1 for each in labels)
    best: NDArray[np.bool_] = min(tried, key=lambda holds: float(np.sum((2 / 3) ** holds.sum(axis=1))))
    return best


def _grouped(tables: Words) -> Masks:
    return np.ascontiguousarray(tables.reshape(-1, GROUP, tables.shape[1]).transpose(0, 2, 1))


def _equal_pairs(keys: NDArray[np.uint32]) -> float:
    runs = np.diff(np.flatnonzero(np.diff(np.sort(keys))), prepend=-1, append=len(keys) - 1)
    return float(np.sum(runs * (runs - 1))) / 2
