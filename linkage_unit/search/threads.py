"""Kernels release the GIL, so plain threads run them in parallel. Between two pieces of work the caller has its say."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")

# Enough queries to pay for fetching an index from memory, and few enough to stay in the second-level cache: 384 KB
# of 1,024-bit filters.
BATCH = 3072

_between_pieces: ContextVar[Callable[[], None]] = ContextVar("between_pieces", default=lambda: None)


class unlocked_property(cached_property[_R]):  # noqa: N801
    """A cached property in which a job may wait for its turn.

    Python 3.11 holds one lock for all instances meanwhile, so the job that has the turn would wait for the paused one.
    """

    def __init__(self, compute: Callable[[Any], _R]) -> None:
        super().__init__(compute)
        self.lock = nullcontext()


@contextmanager
def between_pieces(callback: Callable[[], None]) -> Iterator[None]:
    """Call this after every piece of work that this thread hands out. It may wait, or raise to stop the work."""
    token = _between_pieces.set(callback)
    try:
        yield
    finally:
        _between_pieces.reset(token)


def end_piece() -> None:
    """Let the caller have its say."""
    _between_pieces.get()()


@contextmanager
def streamed(work: Callable[[_T], _R], items: Iterable[_T], threads: int, ahead: int = 1) -> Iterator[Iterator[_R]]:
    """The results in order, as they come. The threads run only so far `ahead`, and rest when the caller does."""
    pool, waiting = ThreadPoolExecutor(threads, "matching"), iter(items)

    def results() -> Iterator[_R]:
        started = deque(pool.submit(work, item) for item in islice(waiting, threads + ahead))
        while started:
            result = started.popleft().result()
            end_piece()
            started.extend(pool.submit(work, item) for item in islice(waiting, 1))
            yield result

    try:
        yield results()
    finally:
        pool.shutdown(cancel_futures=True)


def each(work: Callable[[_T], _R], items: Iterable[_T], threads: int) -> list[_R]:
    """`work` on every item, on that many threads, with the results in the items' order."""
    if threads > 1:
        with streamed(work, items, threads) as results:
            return list(results)
    done = []
    for item in items:
        done.append(work(item))
        end_piece()
    return done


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
