"""Working on each distinct value or token once, though many records have it. Cleaners and encoders both do."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

Places = NDArray[np.integer]
_Number = TypeVar("_Number", bound=np.generic)

_CHARACTERS_AT_ONCE = 30_000  # their tokens, and what is looked up for those, stay in the processor's cache
_BUCKETS_AN_ITEM = 8  # in a hash table, so that few items meet in one
_GROWTH = 16  # of a cache that is full and below its size
_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # of 2**64, for Fibonacci hashing (Knuth, volume 3, section 6.4)


def factorise(values: pl.Series) -> tuple[pl.Series, Places]:
    """Fewer values, and each one's place among them: a, b, a gives a, b and 0, 1, 0. No value may be null.

    One value of each hash bucket stands for all its equals. The few others are kept as often as they occur, which costs
    less than finding their equals too.
    """
    rows, bits = np.arange(len(values), dtype=np.uint32), (_BUCKETS_AN_ITEM * len(values) // 2).bit_length()
    buckets = (values.hash().to_numpy() & (1 << bits) - 1).view(np.int64)
    chosen = np.empty(1 << bits, np.uint32)
    chosen[buckets] = rows
    chosen = chosen.take(buckets)
    chosen = np.where((values.gather(chosen) == values).to_numpy(), chosen, rows)
    is_kept = chosen == rows
    return values.filter(is_kept), (np.cumsum(is_kept, dtype=np.uint32) - 1).take(chosen)


def by_length(values: pl.Series) -> Iterator[tuple[Places, NDArray[np.uint64]]]:
    """Values of one length are a matrix of characters. Yields such matrices with their rows, and no empty value."""
    lengths = values.str.len_bytes().to_numpy()
    order = np.argsort(lengths.astype(np.uint16), kind="stable")  # which for 16 bits is a radix sort
    rest = np.frombuffer(values.gather(order).str.join("").cast(pl.Binary).item(), np.uint8)
    for length, (first, last) in enumerate(pairwise(np.cumsum(np.bincount(lengths)).tolist()), 1):
        step = _CHARACTERS_AT_ONCE // length
        for start in range(first, last, step):
            rows = order[start : min(start + step, last)]
            yield rows, rest[: len(rows) * length].reshape(-1, length).astype(np.uint64)
            rest = rest[len(rows) * length :]


class RowCache(Generic[_Number]):
    """Remembers a row of numbers for each key, and looks up whole arrays of keys. When it is full, it starts afresh.

    `compute` gives the rows of some keys. About `size` of them are kept, but a small file never takes that room.
    """

    def __init__(self, compute: Callable[[NDArray[np.uint64]], NDArray[_Number]], size: int) -> None:
        self._compute, self._size = compute, size
        self._clear(1)

    def look_up(self, keys: NDArray[np.uint64]) -> tuple[NDArray[_Number], NDArray[np.int32]]:
        """A table, which is good until the next call, and each key's place in it."""
        places = self._places.take(self._buckets(keys))
        if (is_new := self._keys.take(places) != keys).any():
            new, among_new = np.unique(keys[is_new], return_inverse=True)
            own = np.arange(self._used, self._used + len(new))
            if own[-1] >= len(self._keys):
                self._clear(max(min(self._size, _GROWTH * int(own[-1])), keys.size + 1))
                return self.look_up(keys)
            self._keys[own], self._rows[own] = new, self._compute(new)
            self._places[self._buckets(new)] = own  # a key that loses its bucket is computed again when it is next met
            places[is_new] = own[among_new]
            self._used += len(new)
        return self._rows, places

    def _buckets(self, keys: NDArray[np.uint64]) -> NDArray[np.int64]:
        return (keys * np.uint64(_GOLDEN_RATIO) >> 64 - self._bits).view(np.int64)

    def _clear(self, size: int) -> None:
        """An empty bucket points to the first place, which has the key 0."""
        self._bits = (_BUCKETS_AN_ITEM * size).bit_length()
        self._places, self._keys = np.zeros(1 << self._bits, np.int32), np.zeros(size, np.uint64)
        first = self._compute(self._keys[:1])
        self._rows = np.empty((size, first.shape[1]), first.dtype)
        self._rows[:1], self._used = first, 1
