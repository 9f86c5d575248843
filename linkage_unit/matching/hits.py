"""What a search returns, and the one verb that every index has."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.bits import Counts, Rows, Words, common_bits
from linkage_unit.matching.machine import inlined, item, kernel, prefetch
from protocol.errors import PivotlinkError

MAX_PAIRS = 50_000_000
PENDING = 2048  # candidates to gather before `compare`
_AHEAD = 12

# Dice is 2 * common / total, where total is the sum of the two popcounts.
HIT = np.dtype([("left", np.uint32), ("right", np.uint32), ("common", np.uint16), ("total", np.uint16)])
Hits = NDArray[np.void]


class TooManyPairsError(PivotlinkError):
    """The message gives no count, since an owner could learn the size of the other's file from it."""

    def __str__(self) -> str:
        return (
            f"More than {self.args[0]:,} pairs would reach the threshold, which is the limit. Raise the threshold, "
            "link on more fields, or leave out placeholder records that are all alike."
        )


class Index(Protocol):
    """An index over the left filters, built for one threshold."""

    def probe(self, queries: Words, hits: Hits) -> tuple[int, int]:
        """Write the matching pairs into `hits` while there is room, and return (pairs, candidates compared)."""


@dataclass(frozen=True)
class Found:
    hits: Hits
    candidates: int


class Tally:
    """Runs the probes of one search, from any thread, and stops them at the limit on pairs."""

    def __init__(self, max_pairs: int) -> None:
        self._max_pairs, self._lock = max_pairs, Lock()
        self.pairs = self.candidates = 0

    def collect(self, probe: Callable[[Hits], tuple[int, int]], room: int) -> Hits:
        """A probe that finds more than `room` pairs runs again, with room for all."""
        count, candidates = probe(hits := np.empty(room, HIT))
        with self._lock:
            self.candidates += candidates
            self.resume(self.pairs + count)
        if count <= room:
            return hits[:count].copy()
        probe(hits := np.empty(count, HIT))
        return hits

    def resume(self, pairs: int) -> None:
        """Go on from this many pairs, those of saved steps included."""
        self.pairs = pairs
        if pairs > self._max_pairs:
            raise TooManyPairsError(self._max_pairs)


def join(parts: list[Hits]) -> Hits:
    return np.concatenate([np.empty(0, HIT), *parts])


@inlined
def record(hits: Hits, count: int, left: int, right: int, common: int, total: int) -> int:
    """Add a pair to the `count` found so far. Past the end of `hits` it is only counted."""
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
