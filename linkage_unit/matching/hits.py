"""What a search returns, and the one verb that every index has."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.bits import Words
from linkage_unit.matching.machine import inlined
from protocol.errors import PivotlinkError

MAX_PAIRS = 50_000_000

# Dice is 2 * common / total, where total is the sum of the two popcounts.
HIT = np.dtype([("left", np.uint32), ("right", np.uint32), ("common", np.uint16), ("total", np.uint16)])
Hits = NDArray[np.void]


class TooManyPairsError(PivotlinkError):
    """The message gives no count, since an owner could learn the size of the other's file from it."""

    def __init__(self, limit: int) -> None:
        super().__init__(
            f"More than {limit:,} pairs would reach the threshold, which is the limit. Raise the threshold, link on "
            "more fields, or leave out placeholder records that are all alike."
        )


class Index(Protocol):
    """An index over the left filters, built for one threshold."""

    def probe(self, queries: Words, hits: Hits) -> tuple[int, int]:
        """Write the matching pairs into `hits` while there is room, and return (pairs, candidates compared)."""


@dataclass(frozen=True)
class Found:
    hits: Hits
    candidates: int


def join(parts: list[Hits]) -> Hits:
    return np.concatenate([np.empty(0, HIT), *parts])


@inlined
def record(hits: Hits, count: int, left: int, right: int, common: int, total: int) -> int:
    """Add a pair to the `count` found so far. Past the end of `hits` it is only counted."""
    if count < len(hits):
        hit = hits[count]
        hit["left"], hit["right"], hit["common"], hit["total"] = left, right, common, total
    return count + 1
