"""Kernels release the GIL, so plain threads run them in parallel."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")


def each(work: Callable[[_T], _R], items: Iterable[_T], threads: int) -> list[_R]:
    with ThreadPoolExecutor(threads, "matching") as pool:
        return list(pool.map(work, items))


def spans(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def shares(count: int, threads: int) -> list[slice]:
    """One span for each thread."""
    return spans(count, max(1, -(-count // threads)))
