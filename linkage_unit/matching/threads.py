"""Kernels release the GIL, so plain threads run them in parallel."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")

BATCH = 3072  # enough queries to pay for fetching an index from memory; few enough to stay in the cache


def each(work: Callable[[_T], _R], items: Iterable[_T], threads: int) -> list[_R]:
    with ThreadPoolExecutor(threads, "matching") as pool:
        return list(pool.map(work, items))


def spans(stop: int, size: int, start: int = 0) -> list[slice]:
    return [slice(at, min(at + size, stop)) for at in range(start, stop, size)]


def shares(count: int, parts: int) -> list[slice]:
    """At most that many spans, of one size but for the last."""
    return spans(count, max(1, -(-count // parts)))


def batches(queries: slice, threads: int) -> list[slice]:
    """Spans of one size, no more than `BATCH`, and as many as keep every thread busy to the end."""
    count = queries.stop - queries.start
    parts = max(1, threads * -(-count // (threads * BATCH)))
    return spans(queries.stop, max(1, -(-count // parts)), queries.start)
