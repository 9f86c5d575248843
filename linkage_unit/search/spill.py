"""Dealing more rows into buckets than fit in memory, and taking them out a bucket at a time."""

from contextlib import ExitStack
from threading import Lock
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from linkage_unit.rows import Scratch
from linkage_unit.search.kernels.compiling import four_items, inlined, kernel

Keys = NDArray[np.uint64]
Starts = NDArray[np.int64]
_Held = list[tuple[NDArray[np.uint32], list[int]]]  # words, and where each bucket's begin

_HELD_BYTES, _MOST_WRITES = 2**28, 12


class Spill(ExitStack):
    """At most so many `rows` of `width` words. Any thread may `add` some, and then any may `take` a bucket.

    Once 256 MB are held, and a twelfth of the whole, they go to a scratch file with each bucket's rows together. So a
    bucket is read back in a few large pieces. Closing frees both.
    """

    def __init__(self, buckets: int, rows: int, width: int, scratch: Scratch) -> None:
        super().__init__()
        self.sizes = np.zeros(buckets, np.int64)
        self._width, self._bytes, self._scratch = width, 4 * width * rows, scratch
        self._adding, self._filing = Lock(), Lock()  # so that one thread adds on while another writes
        self._file: IO[bytes] | None = None
        self._held: _Held = []
        self._written: list[NDArray[np.int64]] = []  # for each write, where in the file each bucket begins
        self.callback(self._held.clear)

    def add(self, rows: NDArray[Any], starts: Starts) -> None:
        """Bucket b gets the rows from `starts[b]` to `starts[b + 1]`."""
        with self._adding:
            self.sizes += np.diff(starts)
            self._held.append((rows.reshape(-1).view(np.uint32), (starts * self._width).tolist()))
            if sum(words.nbytes for words, _ in self._held) <= max(_HELD_BYTES, self._bytes // _MOST_WRITES):
                return
            self._filing.acquire()  # first, so that no more is held than two writes take
            held = self._held.copy()
            self._held.clear()
        try:
            self._file = file = self._file or self.enter_context(self._scratch(self._bytes))
            sizes = [file.tell()]
            sizes += [file.write(np.concatenate(_pieces(held, bucket)).data) for bucket in range(len(self.sizes))]
            self._written.append(np.cumsum(sizes))
        finally:
            self._filing.release()

    def take(self, bucket: int) -> NDArray[np.uint32]:
        """[row, word]: all that the bucket was given."""
        words, done = np.empty(self.sizes[bucket] * self._width, np.uint32), 0
        with self._filing:
            for start, stop in (offsets[bucket : bucket + 2].tolist() for offsets in self._written):
                assert self._file
                self._file.seek(start)
                done += self._file.readinto(words[done:][: (stop - start) // 4].data) // 4  # type: ignore[attr-defined]
        np.concatenate([words[:0], *_pieces(self._held, bucket)], out=words[done:])
        return words.reshape(-1, self._width)


def _pieces(held: _Held, bucket: int) -> list[NDArray[np.uint32]]:
    return [words[starts[bucket] : starts[bucket + 1]] for words, starts in held]


def dealt(keys: Keys, buckets: NDArray[np.uint32], count: int) -> tuple[Keys, Starts]:
    """The keys by their `buckets`, of which there are so many, and where each bucket begins. It is a stable sort."""
    ordered, starts = np.empty_like(keys), np.zeros(count + 2, np.int64)
    _deal(keys, buckets, ordered, starts)
    return ordered, starts[:-1]


@kernel
def _deal(keys: Keys, buckets: NDArray[np.uint32], ordered: Keys, starts: Starts) -> None:
    """Four keys are read before any is written, for the reason that `plumbing.compiling` gives."""
    counts, cursors, fours = starts[2:], starts[1:], len(keys) // 4 * 4
    for at in range(0, fours, 4):
        for bucket in four_items(buckets, at):
            counts[bucket] += 1
    for bucket in buckets[fours:]:
        counts[bucket] += 1
    for bucket in range(1, len(counts)):
        counts[bucket] += counts[bucket - 1]
    for at in range(0, fours, 4):
        (a, b, c, d), own = four_items(buckets, at), four_items(keys, at)
        places = _next(cursors, a), _next(cursors, b), _next(cursors, c), _next(cursors, d)
        for number in range(4):
            ordered[places[number]] = own[number]
    for at in range(fours, len(keys)):
        ordered[_next(cursors, buckets[at])] = keys[at]


@inlined
def _next(cursors: Starts, bucket: np.uint32) -> np.uint64:
    place = cursors[bucket]
    cursors[bucket] = place + 1
    return np.uint64(place)
