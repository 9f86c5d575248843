"""The conditions that a search runs under: threads, checkpoints, progress and the limit on pairs.

None of them changes which pairs match.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import Lock
from time import monotonic
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import HIT, Hits
from linkage_unit.search.threads import between_pieces
from protocol.errors import PivotlinkError
from protocol.terms import MAX_PAIRS

_READABLE_CHARACTERS = 48  # of a checkpoint's name; Windows allows 260 for the whole path
_SILENCE = 0.25  # seconds without a report, after which the last one is repeated


class Checkpoints(Protocol):
    """Finished parts of a job, kept by the caller so that an interrupted job does not repeat them.

    A name is at most 65 lower-case letters, digits and hyphens, and can be a file's name on any system.
    """

    def load(self, name: str) -> NDArray[Any] | None:
        """The array saved under this name, if any."""

    def save(self, name: str, array: NDArray[Any]) -> None:
        """Keep the array, whole or not at all."""


@dataclass(frozen=True)
class Work:
    """What a step needs besides its data. Hand each step a `scope` of it, so that no two share a checkpoint."""

    threads: int
    max_pairs: int = MAX_PAIRS
    checkpoints: Checkpoints | None = None
    on_progress: Callable[[float], None] | None = None
    scopes: tuple[str, ...] = ()

    def scope(self, name: str, start: float = 0, stop: float = 1) -> Self:
        """A part of this work, with checkpoints of its own. The name may be any text, and scopes may be nested.

        The part's progress from 0 to 1 counts as this work's from `start` to `stop`. So when
        `work.scope("second", 0.5, 1)` reports 0.2, `work` reports 0.6.
        """

        def on_progress(share: float) -> None:
            self.report(start + share * (stop - start))

        return replace(self, scopes=(*self.scopes, name), on_progress=on_progress)

    def load(self, name: str) -> NDArray[Any] | None:
        """This scope's checkpoint of that name, if it has been saved."""
        return None if self.checkpoints is None else self.checkpoints.load(self._stored_name(name))

    def save(self, name: str, array: NDArray[Any]) -> None:
        """Keep a checkpoint in this scope, if the caller keeps any."""
        if self.checkpoints is not None:
            self.checkpoints.save(self._stored_name(name), array)

    def once(self, name: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """The checkpoint of that name, computed and saved first if there is none."""
        if (array := self.load(name)) is None:
            self.save(name, array := compute())
        return array

    def report(self, share: float) -> None:
        """Tell the caller how much of this scope is done. The caller may raise to stop the work."""
        if self.on_progress:
            self.on_progress(share)

    @contextmanager
    def keeping_in_touch(self) -> Iterator[Self]:
        """This work, which repeats its last report while a step has nothing new to say.

        So the caller can pause or stop any step within about a second, whether or not it counts as progress.
        """
        last_share, last_time = 0.0, monotonic()

        def on_progress(share: float) -> None:
            nonlocal last_share, last_time
            self.report(share)
            last_share, last_time = share, monotonic()

        def repeat() -> None:
            if monotonic() - last_time > _SILENCE:
                on_progress(last_share)

        with between_pieces(repeat):
            yield replace(self, on_progress=on_progress)

    def _stored_name(self, name: str) -> str:
        """Such as `link-candidates-hits-0-4000-` and a hash.

        The words are for whoever lists the folder. The hash keeps apart what a file system would confuse, such as
        `A` and `a`, and keeps a name from being one that Windows reserves, such as `nul`.
        """
        path = [*self.scopes, name]
        words = "-".join(re.findall("[a-z0-9]+", " ".join(path).lower()))[-_READABLE_CHARACTERS:]
        return f"{words}-{hashlib.sha256(json.dumps(path).encode()).hexdigest()[:16]}".lstrip("-")


class TooManyPairsError(PivotlinkError):
    """More pairs reach the threshold than one job may hold.

    It gives only the limit, since an owner could learn the size of the other's file from the count.
    """

    def __init__(self, max_pairs: int) -> None:
        super().__init__(
            f"More than {max_pairs:,} pairs would reach the threshold, which is the limit. Link on more fields, "
            "leave out placeholder records that are all alike or, with filters, raise the threshold.",
            code="too-many-pairs",
            max_pairs=max_pairs,
        )


@dataclass(frozen=True)
class Found:
    """A search's pairs, and how many pairs of filters it compared in full to find them."""

    hits: Hits
    comparisons: int


class Tally:
    """Runs the probes of one search, from any thread, and stops them at the limit on pairs."""

    def __init__(self, max_pairs: int) -> None:
        self._max_pairs, self._lock = max_pairs, Lock()
        self.pairs = self.comparisons = 0

    def collect(self, probe: Callable[[Hits], tuple[int, int]], room: int) -> Hits:
        """Run a probe and count its pairs. One that finds more than `room` runs again, with room for all."""
        count, comparisons = probe(hits := np.empty(room, HIT))
        with self._lock:
            self.comparisons += comparisons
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
