"""The conditions that a search runs under. None of them changes which pairs match."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from linkage_unit.matching.kernels.hits import HIT, Hits
from protocol.errors import PivotlinkError
from protocol.terms import MAX_PAIRS


class Checkpoints(Protocol):
    """Finished steps, kept by the caller so that an interrupted job does not repeat them."""

    def load(self, name: str) -> NDArray[Any] | None: ...

    def save(self, name: str, array: NDArray[Any]) -> None: ...


@dataclass(frozen=True)
class Work:
    threads: int
    max_pairs: int = MAX_PAIRS
    checkpoints: Checkpoints | None = None
    on_progress: Callable[[float], None] | None = None

    def load(self, name: str) -> NDArray[Any] | None:
        return None if self.checkpoints is None else self.checkpoints.load(name)

    def save(self, name: str, array: NDArray[Any]) -> None:
        if self.checkpoints is not None:
            self.checkpoints.save(name, array)

    def once(self, name: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        if (array := self.load(name)) is None:
            self.save(name, array := compute())
        return array

    def report(self, share: float) -> None:
        """Tell the caller how much is done. The caller may raise to stop the work."""
        if self.on_progress:
            self.on_progress(share)


class TooManyPairsError(PivotlinkError):
    """The message gives no count, since an owner could learn the size of the other's file from it."""

    def __str__(self) -> str:
        return (
            f"More than {self.args[0]:,} pairs would reach the threshold, which is the limit. Raise the threshold, "
            "link on more fields, or leave out placeholder records that are all alike."
        )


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
