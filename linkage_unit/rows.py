"""Rows of bytes that stay in their files, and are read a few at a time. A million people's match keys take 2.6 GB."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import IO, Self

import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.threads import each, end_piece
from protocol.wire import Chunk

Bytes = NDArray[np.uint8]  # [row, byte]
Scratch = Callable[[int], IO[bytes]]  # gives a file with no name, and room for so many bytes

_BLOCK_BYTES = 2**24


@dataclass(frozen=True, repr=False)
class StoredRows:
    """The rows of some `parts`, one after another, or only those in `order`. Part i has those from `starts[i]` on.

    A part is a function that maps its file, so that its pages count as this process's only during a read. `scratch`
    is where working copies of the rows may go.
    """

    parts: Sequence[Callable[[], Bytes]]
    starts: NDArray[np.int64]
    columns: range
    order: NDArray[np.int64] | None = None
    scratch: Scratch = lambda _: tempfile.TemporaryFile()  # noqa: SIM115
    held: Bytes | None = None  # all the rows, if they are in memory anyway

    @classmethod
    def of(cls, rows: "NDArray[np.uint8] | NDArray[np.uint64] | Self") -> "StoredRows":
        """The same rows, whether they are stored or an array."""
        if isinstance(rows, StoredRows):
            return rows
        held = rows.view(np.uint8)
        return cls([lambda: held], np.array([0, len(held)]), range(held.shape[1]), held=held)

    def __len__(self) -> int:
        return int(self.starts[-1]) if self.order is None else len(self.order)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.columns)

    @property
    def nbytes(self) -> int:
        return len(self) * len(self.columns)

    def __getitem__(self, rows: slice | NDArray[np.integer]) -> Bytes:
        """A contiguous copy of these rows."""
        places = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        places = places if self.order is None else self.order[places]
        copy = np.empty((len(places), len(self.columns)), np.uint8)
        parts = np.searchsorted(self.starts, places, "right") - 1
        by_part = np.argsort(parts, kind="stable")
        for start, stop in pairwise([*np.flatnonzero(np.diff(parts[by_part], prepend=-1)), len(parts)]):
            own, part = by_part[start:stop], parts[by_part[start]]
            source = self.parts[part]()[:, self.columns.start : self.columns.stop]
            copy[_as_slice(own)] = source[_as_slice(places[own] - self.starts[part])]
        return copy

    def span(self, start: int, stop: int) -> Bytes:
        """These rows, to be read and let go of. Those that lie together in one part are not copied."""
        part = int(np.searchsorted(self.starts, start, "right")) - 1
        if self.order is None and start < stop <= self.starts[part + 1]:
            first, columns = self.starts[part], slice(self.columns.start, self.columns.stop)
            rows = np.ascontiguousarray(self.parts[part]()[start - first : stop - first, columns])
        else:
            rows = self[start:stop]
        rows.flags.writeable = False
        return rows

    def cuts(self, size: int) -> list[int]:
        """Places from 0 to the end, at most `size` apart. A span between two does not run into a large part."""
        large = np.flatnonzero(8 * np.diff(self.starts) >= size) if self.order is None else self.starts[:0]
        edges = sorted({0, len(self), *self.starts[large].tolist(), *self.starts[large + 1].tolist()})
        return [*(cut for start, stop in pairwise(edges) for cut in range(start, stop, size)), len(self)]

    def blocks(self) -> Iterator[Bytes]:
        """All the rows, some megabytes at a time."""
        for start, stop in pairwise(self.cuts(max(_BLOCK_BYTES // max(len(self.columns), 1), 1))):
            yield self.span(start, stop)
            end_piece()

    def check(self) -> None:
        """Opens every part, and so raises for a damaged one that nothing has read."""
        each(lambda part: len(part()), self.parts, threads=2)  # one reads while the other sums

    def whole(self) -> Bytes:
        """All the rows as one array. Stored ones are mapped from a scratch file."""
        if self.held is not None:
            return self.held
        if not self.nbytes:
            return self[:]
        with self.scratch(self.nbytes) as file:
            file.writelines(block.data for block in self.blocks())
            file.flush()
            return np.asarray(np.memmap(file, np.uint8, "r", shape=self.shape))

    def cut(self, columns: slice) -> Self:
        """Only these bytes of each row."""
        return replace(self, columns=self.columns[columns], held=None)

    def merged(self, others: "StoredRows", order: NDArray[np.int64]) -> "StoredRows":
        """These rows and then the `others`, which are as wide, in this order. Nothing is copied."""
        places = [own.order if own.order is not None else np.arange(len(own)) for own in (self, others)]
        return StoredRows(
            [*self.parts, *others.parts],
            np.append(self.starts[:-1], others.starts + self.starts[-1]),
            self.columns,
            np.append(places[0], places[1] + self.starts[-1])[order],
        )


@dataclass(frozen=True, repr=False)
class Records:
    """As a `Chunk`, but the `filters` may be stored."""

    refs: Bytes
    filters: StoredRows

    @classmethod
    def of(cls, chunk: Chunk) -> Self:
        """Those of a chunk in memory."""
        return cls(chunk.refs, StoredRows.of(chunk.filters))


def _as_slice(places: NDArray[np.int64]) -> slice | NDArray[np.int64]:
    """Rows that follow each other are copied once, where others are copied twice."""
    return slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places
