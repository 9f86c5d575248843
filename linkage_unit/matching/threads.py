"""Kernels release the GIL, so plain threads run them in parallel."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")

# Enough queries to pay for fetching an index from memory, and few enough to stay in the second-level cache: 384 KB
# of 1,024-bit filters.
BATCH = 3072


@contextmanager
def streamed(work: Callable[[_T], _R], items: Iterable[_T], threads: int) -> Iterator[Iterator[_R]]:
    """The results in order, as they come. Leaving the block drops the items that have not started."""
    pool = ThreadPoolExecutor(threads, "matching")
    try:
        yield pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)


def each(work: Callable[[_T], _R], items: Iterable[_T], threads: int) -> list[_R]:
    """`work` on every item, on that many threads, with the results in the items' order."""
    if threads == 1:
        return list(map(work, items))
    with streamed(work, items, threads) as results:
        return list(results)


def spans(stop: int, size: int, start: int = 0) -> list[slice]:
    """The range from `start` to `stop` in slices of that size, but for a shorter last one."""
    return [slice(at, min(at + size, stop)) for at in range(start, stop, size)]


def shares(count: int, parts: int) -> list[slice]:
    """At most that many spans, of one size but for the last."""
    return spans(count, max(1, -(-count // parts)))


def batches(queries: slice, threads: int) -> list[slice]:
    """Spans of one size, no more than `BATCH`, and as many as keep every thread busy to the end."""
    count = queries.stop - queries.start
    parts = max(1, threads * -(-count // (threads * BATCH)))
    return spans(queries.stop, max(1, -(-count // parts)), queries.start)
