"""A study party's current people: those that the last good run kept, with its later submissions applied in order.

Within one submission, the records replace all the variants of their refs, and then the withdrawals apply. So a ref that
is both sent and withdrawn is withdrawn.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy.orm import Session

from linkage_unit.store.database import chunks_of, lists_of
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.generations import Generation
from linkage_unit.store.models import Party, StoredChunk, StoredList, Submission
from protocol.wire import REF_BYTES, Chunk, is_first_variant

_Refs = NDArray[np.uint8]

_ROWS_PER_COPY = 2**14  # so that merging needs no third copy of the filters
_NO_REFS = np.empty((0, REF_BYTES), np.uint8)


@dataclass(frozen=True)
class Changes:
    """The parts of one submission, as the database lists them."""

    chunks: list[StoredChunk]
    lists: list[StoredList]

    @classmethod
    def of(cls, session: Session, submission: Submission) -> Self:
        """What has arrived of the submission."""
        return cls(chunks_of(session, submission), lists_of(session, submission))

    @property
    def parts(self) -> list[StoredChunk | StoredList]:
        """The chunks, and then the lists."""
        return [*self.chunks, *self.lists]

    @property
    def digests(self) -> list[bytes]:
        """The digest of each of the `parts`."""
        return [part.digest for part in self.parts]

    def sent(self, folder: DataFolder, filter_bytes: int) -> Chunk:
        """The records of all the chunks."""
        records, start = _room_for(sum(chunk.records for chunk in self.chunks), filter_bytes), 0
        for chunk in map(folder.read_chunk, self.chunks):
            rows = slice(start, start + len(chunk))
            records.refs[rows], records.filters[rows] = chunk.refs, chunk.filters
            start = rows.stop
        return records

    def withdrawn(self, folder: DataFolder) -> _Refs:
        """The refs of all the lists."""
        return np.concatenate([_NO_REFS, *map(folder.read_list, self.lists)])


def current_people(folder: DataFolder, party: Party, changes: Iterable[Changes], filter_bytes: int) -> Chunk:
    """All the party's records after the `changes`, sorted by ref. A person's variants keep their order."""
    kept = Generation.holding(folder, party)
    people = kept.read_people(party.position) if kept else _room_for(0, filter_bytes)
    for change in changes:
        people = fold(people, change.sent(folder, filter_bytes), change.withdrawn(folder))
    return people


def count_people(folder: DataFolder, party: Party, changes: Iterable[Changes]) -> int:
    """How many people the party has after the `changes`. It keeps no filter in memory."""
    kept = Generation.holding(folder, party)
    people = _bare(kept.read_refs(party.position) if kept else _NO_REFS)
    for change in changes:
        sent = np.concatenate([_NO_REFS, *map(folder.read_refs, change.chunks)])
        people = fold(people, _bare(sent), change.withdrawn(folder))
    return int(first_variants(people.refs).sum())


def fold(people: Chunk, sent: Chunk, withdrawn: _Refs) -> Chunk:
    """The sorted `people` after one submission, which has `sent` some records and `withdrawn` some refs."""
    old = np.flatnonzero(~_is_among(people.refs, np.concatenate([sent.refs, withdrawn])))
    new = np.flatnonzero(~_is_among(sent.refs, withdrawn))
    new = new[np.argsort(_whole(sent.refs)[new], kind="stable")]
    if not len(old) and np.array_equal(new, np.arange(len(sent))):
        return sent
    # Merging two sorted lists spares a top-up the sorting of everyone.
    places = np.searchsorted(_whole(people.refs)[old], _whole(sent.refs)[new])
    is_new = np.insert(np.zeros(len(old), np.bool_), places, True)
    merged = _room_for(len(is_new), people.filters.shape[1])
    for source, rows, targets in ((people, old, np.flatnonzero(~is_new)), (sent, new, np.flatnonzero(is_new))):
        for start in range(0, len(rows), _ROWS_PER_COPY):
            taken, put = (numbers[start : start + _ROWS_PER_COPY] for numbers in (rows, targets))
            merged.refs[put], merged.filters[put] = source.refs[taken], source.filters[taken]
    return merged


def first_variants(refs: _Refs) -> NDArray[np.bool_]:
    """For each of the sorted refs, of which there may be none, whether it begins a person."""
    return is_first_variant(refs)[: len(refs)]


def _is_among(refs: _Refs, others: _Refs) -> NDArray[np.bool_]:
    if not len(others):
        return np.zeros(len(refs), np.bool_)
    ordered = np.sort(_whole(others))
    nearest = ordered.take(np.searchsorted(ordered, _whole(refs)), mode="clip")
    return np.asarray(nearest == _whole(refs))


def _whole(refs: _Refs) -> NDArray[np.bytes_]:
    return np.ascontiguousarray(refs).view(f"S{REF_BYTES}").ravel()


def _bare(refs: _Refs) -> Chunk:
    return Chunk(refs, np.empty((len(refs), 0), np.uint8))


def _room_for(records: int, filter_bytes: int) -> Chunk:
    return Chunk(np.empty((records, REF_BYTES), np.uint8), np.empty((records, filter_bytes), np.uint8))
