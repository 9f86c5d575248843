"""The conditions that a search runs under. None of them changes which pairs match."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from linkage_unit.matching.hits import MAX_PAIRS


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
