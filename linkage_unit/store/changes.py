"""A party's current people: those that the last good run left on disk, with its later submissions applied in order."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy.orm import Session

from linkage_unit.rows import Records, StoredRows
from linkage_unit.search.threads import end_piece
from linkage_unit.store.database import parts_of
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.generations import Generation
from linkage_unit.store.models import Attachment, Part, PartKind, Party, StoredChunk, StoredList, Submission
from linkage_unit.store.undo import EarlierRecords
from protocol.studies import KEY_BYTES, Corrections
from protocol.terms import Delivery, Terms
from protocol.wire import REF_BYTES, Chunk, as_strings, is_among, is_first_variant, order_of

_NO_REFS = np.empty((0, REF_BYTES), np.uint8)

_Refs = NDArray[np.uint8]


@dataclass(frozen=True)
class Changes:
    """The parts of one submission, as the database lists them."""

    submission: Submission
    chunks: list[StoredChunk]
    lists: list[StoredList]
    attachments: list[Attachment]

    @classmethod
    def of(cls, session: Session, submission: Submission) -> Self:
        """What has arrived of the submission."""
        return cls(
            submission,
            parts_of(session, StoredChunk, submission),
            parts_of(session, StoredList, submission),
            parts_of(session, Attachment, submission),
        )

    @property
    def parts(self) -> list[Part]:
        """The chunks, the lists, and then the attachments."""
        return [*self.chunks, *self.lists, *self.attachments]

    @property
    def digests(self) -> list[bytes]:
        """The digest of each of the `parts`."""
        return [part.digest for part in self.parts]

    @property
    def is_file(self) -> bool:
        """Whether it has records, dropped refs or corrections, which are what an undo takes back."""
        return bool(self.chunks or self.of_kind(PartKind.CORRECTIONS)) or any(part.dropped for part in self.lists)

    def of_kind(self, kind: PartKind) -> list[Part]:
        """Those of the `parts`, in the order of their numbers."""
        return [part for part in self.parts if part.kind == kind]

    def sent(self, folder: DataFolder, width: int) -> Records:
        """The records of all the chunks in their order. Their filters stay in their files.

        A chunk is checked as its filters are first read, since a large upload would otherwise come from the disk twice.
        So the refs count only once all have been read, or have passed `StoredRows.check`.
        """
        starts = np.cumsum([0, *(chunk.records for chunk in self.chunks)])
        refs, checked = np.empty((starts[-1], REF_BYTES), np.uint8), set[int]()
        for chunk, (start, stop) in zip(self.chunks, pairwise(starts), strict=True):
            refs[start:stop] = folder.peek_refs(chunk)
            end_piece()

        def filters(number: int) -> NDArray[np.uint8]:
            chunk = self.chunks[number]
            if number not in checked:
                folder.require_refs(chunk, refs[starts[number] : starts[number + 1]])
                checked.add(number)
            return folder.map_filters(chunk, width)

        return Records(refs, StoredRows([partial(filters, at) for at in range(len(self.chunks))], starts, range(width)))

    def listed(self, folder: DataFolder, *, dropped: bool) -> _Refs:
        """The refs that it drops, or those that it withdraws."""
        lists = (part for part in self.lists if bool(part.dropped) == dropped)
        return np.concatenate([_NO_REFS, *map(folder.read_list, lists)])

    def claims(self, folder: DataFolder) -> Records:
        """The refs that it claims keys for, each with its key in the place of a filter."""
        lists = map(folder.read_part, self.of_kind(PartKind.CLAIMS))
        rows = np.concatenate([np.empty(0, np.uint8), *lists]).reshape(-1, REF_BYTES + KEY_BYTES)
        return Records.of(Chunk(*np.hsplit(rows, [REF_BYTES])))

    def corrections(self, folder: DataFolder) -> Corrections | None:
        """Its corrections, if it has any."""
        contents = map(folder.read_part, self.of_kind(PartKind.CORRECTIONS))
        return next((Corrections.model_validate_json(content.tobytes()) for content in contents), None)

    def undo_key(self, folder: DataFolder) -> bytes | None:
        """The key that came with its seal."""
        return next((folder.read_part(part).tobytes() for part in self.of_kind(PartKind.UNDO_KEY)), None)


@dataclass(repr=False)
class Applied:
    """What a run must know of a party's submissions, besides the people that they leave.

    `claims` are as from `Changes.claims`, and sorted. The party's undo log is that of submission `logged`. `log` has
    its records if the party has submitted, and `log_key` its key if it is a new one. `undoing` is the key of the log
    that the last run left, if that has been undone. `successions` has an earlier home's people and those that replace
    them, for each new home's first file. `corrections` has those of each file that counts.
    """

    withdrawn: _Refs = field(default_factory=_NO_REFS.copy)
    claims: Records = field(default_factory=lambda: _nobody(KEY_BYTES))
    logged: int | None = None
    log: EarlierRecords | None = None
    log_key: bytes | None = None
    undoing: bytes | None = None
    successions: list[tuple[Records, Records]] = field(default_factory=list)
    corrections: list[Corrections | None] = field(default_factory=list)


def current_people(
    folder: DataFolder, party: Party, changes: Sequence[Changes], terms: Terms
) -> tuple[Records, Applied]:
    """All the party's records after the `changes`. A person's variants keep their order.

    A study's are sorted by ref. For pairs there is one submission, which keeps its order, since that breaks ties.
    """
    if terms.result is Delivery.PAIRS:
        return changes[0].sent(folder, terms.record_bytes), Applied()
    kept, nobody = Generation.holding(folder, party), _nobody(terms.record_bytes)
    people = kept.read_people(party.position) if kept else nobody
    now = Applied(logged=party.logged)
    if kept and party.logged and changes and not changes[0].is_file:
        now.log = kept.read_undo_log(party.position)
    undone = {change.submission.undoes for change in changes}
    for change in changes:
        sent, dropped, withdrawn = nobody, _NO_REFS, change.listed(folder, dropped=False)
        key, number = change.undo_key(folder), change.submission.number
        if change.submission.undoes and now.log and key:
            # All that the file sent goes first, since those whom it only corrected come back.
            people = fold(people, nobody, now.log.sent)
            sent, now.undoing = Records.of(now.log.replaced.decrypted(key)), key
        if change.submission.undoes or change.is_file:
            now.log = now.logged = now.log_key = None
        if change.is_file and number not in undone:
            sent, dropped = change.sent(folder, terms.record_bytes), change.listed(folder, dropped=True)
            sent.filters.check()
            now.corrections.append(change.corrections(folder))
            if change.submission.succeeds:
                now.successions.append((people, fold(nobody, sent, withdrawn)))
                dropped = np.concatenate([dropped, people.refs[~is_among(people.refs, sent.refs)]])
            if key:
                now.log, now.logged, now.log_key = EarlierRecords.of(key, people, sent.refs, dropped), number, key
        people = fold(people, sent, np.concatenate([dropped, withdrawn]))
        now.claims = fold(now.claims, change.claims(folder), withdrawn)
        now.withdrawn = np.concatenate([now.withdrawn, withdrawn])
        now.log = now.log and now.log.without(withdrawn)
        if len(withdrawn) and now.logged and party.submissions[now.logged - 1].succeeds:
            now.log = now.logged = now.log_key = None  # it has the person under an earlier home's ref
    return people, now


def count_people(folder: DataFolder, party: Party, changes: Sequence[Changes]) -> int:
    """How many people the party has after the `changes`. It reads no filter but those of an undo log."""
    kept = Generation.holding(folder, party)
    people = _bare(kept.read_refs(party.position) if kept else _NO_REFS)
    undone = {change.submission.undoes for change in changes}
    if kept and party.logged and party.logged in undone:
        log = kept.read_undo_log(party.position)
        people = fold(fold(people, _bare(_NO_REFS), log.sent), _bare(log.replaced.refs[log.replaced.kept]), _NO_REFS)
    for change in changes:
        if change.submission.number not in undone:
            sent = np.concatenate([_NO_REFS, *map(folder.read_refs, change.chunks)])
            people = _bare(_NO_REFS) if change.submission.succeeds else people
            people = fold(people, _bare(sent), change.listed(folder, dropped=True))
        people = fold(people, _bare(_NO_REFS), change.listed(folder, dropped=False))
    return int(first_variants(people.refs).sum())


def fold(people: Records, sent: Records, removed: _Refs) -> Records:
    """The sorted `people` after one submission, which has `sent` some records and `removed` some refs.

    The records replace all the variants of their refs, and then the removals apply. So a ref that is both sent and
    removed is removed.
    """
    old = np.flatnonzero(~is_among(people.refs, np.concatenate([sent.refs, removed])))
    new = np.flatnonzero(~is_among(sent.refs, removed))
    new = new[order_of(sent.refs.take(new, axis=0))]
    if not len(old) and np.array_equal(new, np.arange(len(sent.refs))):
        return sent
    # Merging two sorted lists spares a top-up the sorting of everyone.
    places = np.searchsorted(as_strings(people.refs)[old], as_strings(sent.refs)[new])
    order = np.insert(old, places, len(people.refs) + new)
    return Records(np.vstack([people.refs, sent.refs]).take(order, axis=0), people.filters.merged(sent.filters, order))


def first_variants(refs: _Refs) -> NDArray[np.bool_]:
    """For each of the records' refs, of which there may be none, whether it begins a person."""
    return is_first_variant(refs)[: len(refs)]


def distinct_refs(refs: _Refs) -> tuple[_Refs, NDArray[np.uint32]]:
    """Each person's ref, and each record's person."""
    firsts = first_variants(refs)
    return refs if firsts.all() else refs.compress(firsts, axis=0), np.cumsum(firsts, dtype=np.uint32) - np.uint32(1)


def _bare(refs: _Refs) -> Records:
    return Records.of(Chunk(refs, np.empty((len(refs), 0), np.uint8)))


def _nobody(width: int) -> Records:
    return Records.of(Chunk(_NO_REFS, np.empty((0, width), np.uint8)))
