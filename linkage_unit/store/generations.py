"""A party's current people: those that the last good run left on disk, with its later submissions applied in order.

Each attempt at a study's run writes a folder of its own, a *generation*, which counts once the database says so.

    run-NUMBER-LEASE/party-POSITION.keys.npz     a row of the result for each of the party's people, in blocks
    run-NUMBER-LEASE/party-POSITION.people.npz   their refs and filters, if the run changed them
    run-NUMBER-LEASE/memory.npz                  what the matcher needs at the next run

Only a standing study has the last two. An unchanged party's people stay in the folder of the run that last changed
them. Every file is an archive with checksums, as `archives.py` describes.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy.orm import Session

from linkage_unit.store import archives
from linkage_unit.store.archives import Sums, make_folder, require_room
from linkage_unit.store.database import chunks_of, lists_of
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.models import Party, Run, StoredChunk, StoredList, Submission
from protocol.terms import Delivery, Terms
from protocol.wire import REF_BYTES, Chunk, is_first_variant

_PEOPLE_PER_BLOCK = 2**15  # a page of keys reads and checks whole blocks, and this many make one of 1 MiB
_MEMORY = "memory-"  # before each of the matcher's names, so that none can be `format` or `names`
_KEPT, _KEYS = "A file that the study keeps", "The file of your keys"
_ROWS_PER_COPY = 2**14  # so that merging needs no third copy of the filters
_NO_REFS = np.empty((0, REF_BYTES), np.uint8)

_Refs = NDArray[np.uint8]


@dataclass(frozen=True)
class Generation:
    """The folder of one attempt at a run. A read raises `DamagedError` if a file is not as it was written."""

    path: Path

    @classmethod
    def of(cls, folder: DataFolder, run: Run, lease: int | None = None) -> Self:
        """The folder that the holder of `lease` writes to or, without one, the folder that has the run's result."""
        return cls(folder.project_folder(run.project_id) / f"run-{run.number}-{lease or run.result_lease}")

    @classmethod
    def holding(cls, folder: DataFolder, party: Party) -> Self | None:
        """The folder that has the party's people, if a run has kept any."""
        return cls(folder.project_folder(party.project_id) / party.generation) if party.generation else None

    @property
    def name(self) -> str:
        """What `Party.generation` stores."""
        return self.path.name

    @property
    def memory_file(self) -> Path:
        """Where the matcher's memory lies."""
        return self.path / "memory.npz"

    def keys_file(self, position: int) -> Path:
        """Where a party's keys lie."""
        return self.path / f"party-{position}.keys.npz"

    def people_file(self, position: int) -> Path:
        """Where a party's refs and filters lie."""
        return self.path / f"party-{position}.people.npz"

    def create(self) -> None:
        """Call it under the lease. No write makes the folder, so a job that has lost its lease cannot bring it back."""
        make_folder(self.path)

    def write_people(self, position: int, people: Chunk) -> None:
        """Stores all of a party's records, sorted by ref."""
        archives.write(self.people_file(position), {"refs": people.refs, "filters": people.filters})

    def read_people(self, position: int) -> Chunk:
        """What `write_people` stored."""
        return Chunk(**archives.read(_KEPT, self.people_file(position), ["refs", "filters"]))

    def read_refs(self, position: int) -> NDArray[np.uint8]:
        """The refs of `read_people` alone."""
        return archives.read(_KEPT, self.people_file(position), ["refs"])["refs"]

    def write_memory(self, memory: Mapping[str, NDArray[Any]]) -> None:
        """Stores the matcher's arrays."""
        archives.write(self.memory_file, {_MEMORY + name: array for name, array in memory.items()})

    def read_memory(self) -> archives.Arrays:
        """What `write_memory` stored."""
        return {name.removeprefix(_MEMORY): array for name, array in archives.read(_KEPT, self.memory_file).items()}

    def write_keys(self, position: int, *columns: NDArray[np.uint8]) -> Sums:
        """Stores a party's result: its refs, their keys, and any certainties."""
        rows, sums = np.hstack(columns), Sums()
        blocks = np.split(rows, range(_PEOPLE_PER_BLOCK, len(rows), _PEOPLE_PER_BLOCK))
        archives.write(self.keys_file(position), {str(number): block for number, block in enumerate(blocks)})
        sums.add(rows.ravel().data)
        return sums

    def read_keys(self, position: int, start: int, stop: int) -> bytes:
        """The row of each person from `start` up to `stop`, which must not pass the party's last."""
        if start >= stop:
            return b""
        first, skipped = divmod(start, _PEOPLE_PER_BLOCK)
        names = map(str, range(first, (stop - 1) // _PEOPLE_PER_BLOCK + 1))
        blocks = archives.read(_KEYS, self.keys_file(position), names)
        return np.concatenate(list(blocks.values()))[skipped : skipped + stop - start].tobytes()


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

    def sent(self, folder: DataFolder, filter_bytes: int, on_chunk: Callable[[], None]) -> Chunk:
        """The records of all the chunks in their order, mapped from disk rather than held in memory."""
        if not (records := sum(chunk.records for chunk in self.chunks)):
            return _room_for(0, filter_bytes)
        require_room(folder.root, records * (REF_BYTES + filter_bytes))
        with folder.scratch() as refs, folder.scratch() as filters:
            for chunk in map(folder.read_chunk, self.chunks):
                refs.write(chunk.refs.data)
                filters.write(chunk.filters.data)
                on_chunk()
            return Chunk(_mapped(refs, records), _mapped(filters, records))

    def withdrawn(self, folder: DataFolder) -> _Refs:
        """The refs of all the lists."""
        return np.concatenate([_NO_REFS, *map(folder.read_list, self.lists)])


def current_people(
    folder: DataFolder, party: Party, changes: Iterable[Changes], terms: Terms, on_chunk: Callable[[], None]
) -> Chunk:
    """All the party's records after the `changes`. A person's variants keep their order.

    A study's are sorted by ref. For pairs there is one submission, which keeps its order, since that breaks ties.
    """
    kept = Generation.holding(folder, party)
    people = kept.read_people(party.position) if kept else _room_for(0, terms.record_bytes)
    for change in changes:
        sent = change.sent(folder, terms.record_bytes, on_chunk)
        people = fold(people, sent, change.withdrawn(folder)) if terms.result is Delivery.KEYS else sent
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
    """The sorted `people` after one submission, which has `sent` some records and `withdrawn` some refs.

    The records replace all the variants of their refs, and then the withdrawals apply. So a ref that is both sent and
    withdrawn is withdrawn.
    """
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
    """For each of the records' refs, of which there may be none, whether it begins a person."""
    return is_first_variant(refs)[: len(refs)]


def distinct_refs(folder: DataFolder, refs: _Refs) -> tuple[_Refs, NDArray[np.uint32]]:
    """Each person's ref, and each record's person. Refs that need a copy are mapped from disk."""
    firsts = first_variants(refs)
    people = np.cumsum(firsts, dtype=np.uint32) - np.uint32(1)
    if firsts.all():
        return refs, people
    require_room(folder.root, int(firsts.sum()) * REF_BYTES)
    with folder.scratch() as file:
        file.write(refs.compress(firsts, axis=0).data)
        return _mapped(file, int(firsts.sum())), people


def without_gold(
    folder: DataFolder, records: NDArray[np.uint8], terms: Terms
) -> tuple[NDArray[np.uint8], NDArray[np.uint8] | None]:
    """The filters of these records, and their gold tags. Filters that need a copy are mapped from disk."""
    if not terms.gold:
        return records, None
    filters, tags = np.hsplit(records, [terms.filter_bytes])
    if not len(records):
        return filters, tags
    require_room(folder.root, filters.size)
    with folder.scratch() as file:
        for start in range(0, len(filters), _ROWS_PER_COPY):
            file.write(filters[start : start + _ROWS_PER_COPY].tobytes())
        return _mapped(file, len(filters)), tags.copy()


def _mapped(file: IO[bytes], rows: int) -> NDArray[np.uint8]:
    file.flush()
    return np.asarray(np.memmap(file, np.uint8, "r")).reshape(rows, -1)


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
