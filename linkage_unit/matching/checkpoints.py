"""Finished steps of a job, kept by the caller so that an interrupted job does not repeat them."""

from collections.abc import Callable
from typing import Any, Protocol

from numpy.typing import NDArray


class Checkpoints(Protocol):
    def load(self, name: str) -> NDArray[Any] | None: ...

    def save(self, name: str, array: NDArray[Any]) -> None: ...


def once(checkpoints: Checkpoints | None, name: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    if checkpoints is None:
        return compute()
    if (array := checkpoints.load(name)) is None:
        checkpoints.save(name, array := compute())
    return array
