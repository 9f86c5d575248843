"""Running a search on an existing Dask cluster, as tiles of a left shard against a right shard.

The join of match keys is cut the other way: a worker gets one band of tags, for everybody, and none of their atoms.

A tile's filters travel as the argument of its task, not as scattered data. So the scheduler can hand the tile to
another worker when one dies, and the filters never enter a worker's store, which is all that Dask spills to disk.
"""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, TypeVar

import dask.config
import numpy as np
from distributed import Client, Future, Scheduler, get_worker, wait
from distributed.client import ClosedClientError

from linkage_unit.jobs.leases import PostponedError
from linkage_unit.search.candidates import JOIN, Task
from linkage_unit.search.join_1 import BAND_BYTES, refuse_too_many_hits
from linkage_unit.search.kernels.bits import Hits, Packed, Words, frozen, join
from linkage_unit.search.threads import shares
from linkage_unit.search.work import Found, Tally, Work
from protocol.match_keys.version1.agreement import BANDS

# Records on each side of a tile. An exact tile is the work that a dying worker loses. LSH hashes each record once
# for every tile that it is in, so its tiles are as large as an ordinary worker's memory allows: 1.3 GB of filters.
_EXACT_SHARD = 1_000_000
_HASHED_SHARD = 5_000_000
_FEWEST_SHARDS = 3  # so that even a small search has nine tiles to share out
_WAIT_FOR_WORKERS = 10  # seconds; the wait for the scheduler is Dask's own setting

_T = TypeVar("_T")
_R = TypeVar("_R")


@dataclass(frozen=True, repr=False)  # Dask logs the arguments of a task that fails
class Tile:
    """One worker's piece of a search: a shard of the left filters against a shard of the right."""

    task: Task
    left: Words
    right: Packed
    max_pairs: int


class _Place(NamedTuple):
    """Where a tile lies: its left `rows`, its right rows or `queries` and, in a join, its `band`."""

    rows: slice
    queries: slice
    band: int | None = None

    @property
    def name(self) -> str:
        if self.band is not None:
            return f"band-{self.band}"
        return f"tile-{self.rows.start}-{self.rows.stop}-{self.queries.start}-{self.queries.stop}"

    def cut(self, left: Words, right: Packed) -> tuple[Words, Packed]:
        if self.band is None:
            return left[self.rows], right[self.queries]
        own = slice(self.band * BAND_BYTES, (self.band + 1) * BAND_BYTES)
        return np.array(left.view(np.uint8)[:, own]).view(np.uint64), np.array(right[:, own])


def search_tile(tile: Tile) -> Hits:
    """Runs on a worker, with all its threads. The rows of the hits count from the start of each shard."""
    return tile.task.run(frozen(tile.left), tile.right, Work(get_worker().state.nthreads, tile.max_pairs)).hits


def keep_no_messages(dask_scheduler: Scheduler) -> None:
    """A scheduler keeps its latest messages to each worker for debugging, and small tiles would be among them."""
    dask.config.set({"distributed.admin.low-level-log-length": 0})
    for stream in dask_scheduler.stream_comms.values():
        stream.recent_message_log = deque(maxlen=0)


@dataclass(frozen=True)
class Cluster:
    """A `Runner` that spreads a search over the workers of the Dask scheduler at this address."""

    address: str

    def __call__(self, task: Task, left: Words, right: Packed, work: Work) -> Found:
        parts, tally = [], Tally(work.max_pairs)
        with closing(self._search_tiles(task, left, right, work)) as found:
            for hits in found:
                parts.append(hits)
                if task is JOIN:
                    refuse_too_many_hits(sum(map(len, parts)), len(left), len(right), work)
                else:
                    tally.resume(tally.pairs + len(hits))
        return Found(join(parts), comparisons=0)

    def spread(
        self, work: Callable[[_T], _R], items: Iterable[_T], waiting: Callable[[], None]
    ) -> Generator[_R, None, None]:
        """As `Spreader.spread`."""
        return (result for _, result in self._completed(work, items, waiting))

    def _search_tiles(self, task: Task, left: Words, right: Packed, work: Work) -> Generator[Hits, None, None]:
        places, due = _places(task, len(left), len(right)), []
        for place in places:
            if (saved := work.load(place.name)) is None:
                due.append(place)
            else:
                yield saved
        unfinished = set(range(len(due)))
        tiles = (Tile(task, *place.cut(left, right), work.max_pairs) for place in due)
        for number, found in self._completed(
            search_tile, tiles, lambda: work.report(1 - len(unfinished) / len(places))
        ):
            unfinished.remove(number)
            place, hits = due[number], found.copy()
            hits["left"] += place.rows.start
            hits["right"] += place.queries.start
            hits["total"] += place.band or 0
            work.save(place.name, hits)
            yield hits

    def _completed(
        self, work: Callable[[_T], _R], items: Iterable[_T], waiting: Callable[[], None]
    ) -> Iterator[tuple[int, _R]]:
        """Each item's number and result. No worker is given more than the one item that it is working on."""
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})  # tiles are meant to be large
        logger = logging.getLogger("distributed")
        logger.handlers, logger.propagate = [], True  # into the server's structured log
        numbered, running = enumerate(items), dict["Future[_R]", int]()
        coming = next(numbered, None)
        with ExitStack() as stack:
            with _cluster_may_be_away():
                client = stack.enter_context(Client(self.address))  # closing it withdraws the tiles that are still out
                client.run_on_scheduler(keep_no_messages)
            while coming or running:
                with _cluster_may_be_away():
                    client.wait_for_workers(1, _WAIT_FOR_WORKERS)
                    workers = len(client.nthreads())
                while coming and len(running) < max(workers, 1):
                    with _cluster_may_be_away():
                        running[client.submit(work, coming[1], pure=False)] = coming[0]
                    coming = next(numbered, None)
                with _cluster_may_be_away():
                    with suppress(TimeoutError):  # in time to notice a cancelled job
                        wait(list(running), timeout=1, return_when="FIRST_COMPLETED")
                    finished = {future: future.result() for future in running if future.done()}
                yield from ((running.pop(future), result) for future, result in finished.items())
                waiting()


@contextmanager
def _cluster_may_be_away() -> Iterator[None]:
    try:
        yield
    except (OSError, CancelledError, ClosedClientError) as error:
        raise PostponedError(
            "The linkage unit cannot reach its Dask scheduler, or the scheduler has no workers. "
            "The matching goes on by itself when they are back."
        ) from error


def _places(task: Task, left: int, right: int) -> list[_Place]:
    if task is JOIN:
        return [_Place(slice(0, left), slice(0, right), band) for band in range(BANDS)]
    size = _EXACT_SHARD if task.masks is None else _HASHED_SHARD
    return [_Place(rows, queries) for rows, queries in product(_shards(left, size), _shards(right, size))]


def _shards(count: int, most: int) -> list[slice]:
    """The same for any cluster, so that saved tiles stay valid when workers come and go."""
    return shares(count, max(_FEWEST_SHARDS, -(-count // most)))
