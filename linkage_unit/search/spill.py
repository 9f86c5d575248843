"""Dealing more rows into buckets than fit in memory, and taking them out a bucket at a time."""

from collections.abc import Callable
from contextlib import ExitStack
from threading import Lock
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.compiling import kernel
from linkage_unit.search.kernels.instructions import item

Keys = NDArray[np.uint64]
Starts = NDArray[np.int64]

_HELD_BYTES = 2**28


class Spill(ExitStack):
    """Rows of `width` words. Any thread may `add` some, and then any may `take` a bucket.

    Once 256 MB are held, they go to a scratch file, with each bucket's rows together. Closing frees both.
    """

    def __init__(self, buckets: int, width: int, scratch: Callable[[], IO[bytes]]) -> None:
        super().__init__()
        self.sizes = np.zeros(buckets, np.int64)
        self._width, self._scratch, self._lock = width, scratch, Lock()
        self._file: IO[bytes] | None = None
        self._held: list[tuple[NDArray[np.uint32], list[int]]] = []
        self._written: list[NDArray[np.int64]] = []  # for each write, where in the file each bucket begins
        self.callback(self._held.clear)

    def add(self, rows: NDArray[Any], starts: Starts) -> None:
        """Bucket b gets the rows from `starts[b]` to `starts[b + 1]`."""
        with self._lock:
            self.sizes += np.diff(starts)
            self._held.append((rows.reshape(-1).view(np.uint32), (starts * self._width).tolist()))
            if sum(words.nbytes for words, _ in self._held) > _HELD_BYTES:
                self._write()

    def take(self, bucket: int) -> NDArray[np.uint32]:
        """[row, word]: all that the bucket was given."""
        words, done = np.empty(self.sizes[bucket] * self._width, np.uint32), 0
        with self._lock:
            for start, stop in (offsets[bucket : bucket + 2].tolist() for offsets in self._written):
                assert self._file
                self._file.seek(start)
                done += self._file.readinto(words[done:][: (stop - start) // 4].data) // 4  # type: ignore[attr-defined]
        np.concatenate([words[:0], *self._pieces(bucket)], out=words[done:])
        return words.reshape(-1, self._width)

    def _pieces(self, bucket: int) -> list[NDArray[np.uint32]]:
        return [words[starts[bucket] : starts[bucket + 1]] for words, starts in self._held]

    def _write(self) -> None:
        self._file = self._file or self.enter_context(self._scratch())
        sizes = [self._file.tell()]
        sizes += [self._file.write(np.concatenate(self._pieces(bucket)).data) for bucket in range(len(self.sizes))]
        self._written.append(np.cumsum(sizes))
        self._held.clear()


def dealt(keys: Keys, buckets: NDArray[np.uint32], count: int) -> tuple[Keys, Starts]:
    """The keys by their `buckets`, of which there are so many, and where each bucket begins. It is a stable sort."""
    ordered, starts = np.empty_like(keys), np.zeros(count + 2, np.int64)
    _deal(keys, buckets, ordered, starts)
    return ordered, starts[:-1]


@kernel
def _deal(keys: Keys, buckets: NDArray[np.uint32], ordered: Keys, starts: Starts) -> None:
    counts, cursors = starts[2:], starts[1:]
    for bucket in buckets:
        counts[bucket] += 1
    for bucket in range(1, len(counts)):
        counts[bucket] += counts[bucket - 1]
    for at in range(len(keys)):
        bucket = item(buckets, at)
        place = cursors[bucket]
        ordered[np.uint64(place)], cursors[bucket] = item(keys, at), place + 1
