"""A file's people as the chunks of an upload, in the order of their refs. Each chunk is made when it is asked for."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.encoding import Filters
from data_owner.encoding.vectors import Vectors
from data_owner.project.session import Session, StudySession
from protocol.wire import MAX_CHUNK_BYTES, REF_BYTES, Chunk, pack

# Small enough to pass a slow line within the timeout, and large enough for the longest upload's chunk numbers.
CHUNK_BYTES = MAX_CHUNK_BYTES // 2


class Chunks:
    """`people` has the person of each of the `encodings` and never decreases, and `refs[p]` is the ref of person p.

    The order of refs says nothing of the file's order. A person's filters follow each other in one chunk. With match
    keys the encodings are sketches, which stay here: a chunk has each person's vector, and there is a `histogram`.
    """

    def __init__(
        self, session: Session | StudySession, encodings: Filters, people: NDArray[np.uint32], refs: NDArray[np.uint8]
    ) -> None:
        self._terms, self._encodings, self._refs = session.terms, encodings, refs
        self._vectors = None
        if self._terms.match_keys and len(refs):
            assert session.saved.master  # both are dropped only at the seal
            assert session.saved.ref_key
            keys = bytes.fromhex(session.saved.master), bytes.fromhex(session.saved.ref_key)
            progress = partial(session.reporter.progress, "Finding repeated tags")
            self._vectors = Vectors(encodings, people, refs, self._terms.match_keys, keys, progress)
            people = np.arange(len(refs), dtype=np.uint32)
        self.histogram = self._vectors.histogram if self._vectors else None
        self._people = people

        halves = pl.DataFrame(np.ascontiguousarray(refs).view(">u8").astype(np.uint64)[people], orient="row")
        order = halves.select(pl.arg_sort_by(halves.columns, maintain_order=True)).to_series().to_numpy()
        # Each cut moves back to the first variant of its person, which leaves the chunk well within the limit.
        rows = CHUNK_BYTES // (REF_BYTES + self._terms.filter_bytes)
        cuts = np.arange(rows, len(order), rows)
        cuts -= order[cuts] - np.searchsorted(people, people[order[cuts]])
        self._rows = np.split(order, cuts) if len(order) else []

    def __len__(self) -> int:
        return len(self._rows)

    def packed(self, number: int) -> bytes:
        """The chunk with this number, which is the same whenever it is made."""
        rows = self._rows[number]
        records = self._vectors.of(rows) if self._vectors else self._encodings.take(rows, axis=0)
        return pack(Chunk(self._refs.take(self._people[rows], axis=0), np.asarray(records)), self._terms)

    def ahead(self, numbers: list[int]) -> Iterator[tuple[int, bytes]]:
        """These chunks with their numbers. The next is made while the caller sends one."""
        with ThreadPoolExecutor(1) as pool:
            coming = deque(pool.submit(self.packed, number) for number in numbers[:1])
            for place, number in enumerate(numbers, 1):
                coming.extend(pool.submit(self.packed, later) for later in numbers[place : place + 1])
                yield number, coming.popleft().result()
