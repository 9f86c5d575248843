"""A submission, from the home to the linkage unit, so that a crash at any point loses nothing and sends nothing twice.

1. The home gets the tables as they will be, and then the ledger notes the submission as pending.
2. `finish` sends whatever the linkage unit lacks of it, and seals it. That can be repeated: in a study from the home's
   outbox, and for pairs from the file.
3. The ledger turns to the new tables. Then the old ones and the outbox are erased.

A file that the owner holds back gets no further in step 2, and `drop_held_back` gives it up.
"""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.encoding.gold import with_tags
from data_owner.encoding.interface import Roles
from data_owner.project import holding_back
from data_owner.project.selection import as_arrays, with_the_rest
from data_owner.project.session import Session
from data_owner.project.state import Pending, Stage
from data_owner.project.study_tables import StudyTables, erase_tables, read_tables, write_tables
from protocol.errors import Cause, InputError, RefusedError
from protocol.studies import MAX_WITHDRAWALS_PER_LIST, OpenSubmission, SubmissionSeal, Withdrawals
from protocol.wire import MAX_CHUNK_BYTES, REF_BYTES, Chunk, pack

# Small enough to pass a slow line within the timeout, and large enough for the longest upload's chunk numbers.
CHUNK_BYTES = MAX_CHUNK_BYTES // 2
_CHUNKS_AT_ONCE = 4  # match keys are made recipe by recipe, which is slow for a few people at a time

OUTBOX = "outbox"  # a study's variants to send, and its refs to withdraw, which have no filter
REFS, SET_ASIDE = "refs", "set-aside"  # the tables of pairs


class Parts:
    """The chunks and the lists of withdrawals of one submission. Each chunk is made when it is asked for.

    `people` has the person of each of the `encoded` rows and never decreases, and `refs[p]` is the ref of person p.
    Chunks follow the order of the refs, which says nothing of the file's. A person's records are all in one chunk.
    With `roles`, only some of the people are sent. With a gold field, `gold[p]` is the tag of person p.
    """

    def __init__(
        self,
        session: Session,
        encoded: NDArray[np.uint8],
        people: NDArray[np.uint32],
        refs: NDArray[np.uint8],
        withdrawals: pl.Series | None = None,
        roles: Roles | None = None,
        *,
        gold: NDArray[np.uint64] | None = None,
        has_decoys: bool = True,
    ) -> None:
        keys = bytes.fromhex(session.saved.master or ""), bytes.fromhex(session.saved.ref_key or "")
        self._terms, self._refs, self._given = session.terms, refs, (encoded, people)
        self._gold = gold
        self._upload = session.encoding.upload(encoded, people, refs, keys, session.reporter.progress, roles)
        if gold is not None:
            self._upload = with_tags(self._upload, gold)

        order = np.argsort(np.ascontiguousarray(refs).view(f"S{REF_BYTES}").ravel(), kind="stable")
        order = order[roles.is_sent[order]] if roles else order
        # Each cut moves back to the first record of its person, which leaves the chunk well within the limit.
        ends, rows = np.cumsum(self._upload.counts[order]), CHUNK_BYTES // (REF_BYTES + self._terms.record_bytes)
        cuts = np.searchsorted(ends, np.arange(rows, ends.max(initial=0), rows), "right")
        self._people = np.split(order, cuts) if len(order) else []

        withdrawn: list[str] = [] if withdrawals is None else withdrawals.bin.encode("hex").to_list()
        starts = range(0, len(withdrawn), MAX_WITHDRAWALS_PER_LIST)
        self.lists = [Withdrawals(refs=withdrawn[start : start + MAX_WITHDRAWALS_PER_LIST]) for start in starts]
        self.seal = SubmissionSeal(
            chunks=len(self._people),
            records=len(order),
            lists=len(self.lists),
            withdrawals=len(withdrawn),
            decoys=self._upload.decoys if has_decoys else None,
            histogram=self._upload.histogram,
        )

    @classmethod
    def from_outbox(cls, session: Session, pending: Pending) -> Self:
        """Those of a study's pending submission. Those who are not sent are in the tables that wait for its seal."""
        outbox = session.home.read_table(OUTBOX)
        variants = outbox.select("ref", "filter").drop_nulls()
        withdrawals, roles, gold = outbox.filter(pl.col("filter").is_null())["ref"], None, None
        if session.encoding.needs_roles and not variants.is_empty():
            records = read_tables(session.home, session.saved.ledger.spare_slot).records
            variants, roles = with_the_rest(records, variants, session.terms.max_variants)
        if session.terms.gold and not variants.is_empty():
            people = variants.select(pl.col("ref").unique(maintain_order=True))
            tags = outbox.select("ref", "gold").unique("ref")
            gold = people.join(tags, on="ref", how="left", maintain_order="left")["gold"].fill_null(0).to_numpy()
        return cls(session, *as_arrays(variants), withdrawals, roles, gold=gold, has_decoys=pending.has_decoys)

    def digest(self) -> str:
        """Equal only for parts whose chunks are the same."""
        digest, (encoded, people) = hashlib.sha256(CHUNK_BYTES.to_bytes(8)), self._given
        for array in (self._refs.take(people, axis=0), encoded, *(() if self._gold is None else [self._gold])):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def chunks(self, numbers: list[int]) -> Iterator[tuple[int, bytes]]:
        """These packed chunks, with their numbers. The next few are made while the caller sends some."""
        batches = [numbers[start : start + _CHUNKS_AT_ONCE] for start in range(0, len(numbers), _CHUNKS_AT_ONCE)]
        with ThreadPoolExecutor(1) as pool:
            coming = deque(pool.submit(self._packed, batch) for batch in batches[:1])
            for place, batch in enumerate(batches, 1):
                coming.extend(pool.submit(self._packed, later) for later in batches[place : place + 1])
                yield from zip(batch, coming.popleft().result(), strict=True)

    def _packed(self, numbers: list[int]) -> list[bytes]:
        people, counts = [self._people[number] for number in numbers], self._upload.counts
        refs = [self._refs[own].repeat(counts[own], axis=0) for own in people]
        records = np.split(self._upload.records(np.concatenate(people)), np.cumsum(list(map(len, refs))))
        return [pack(Chunk(*chunk), self._terms) for chunk in zip(refs, records, strict=False)]


def keep(session: Session, tables: StudyTables, **learnt: Any) -> None:
    """Change a study's tables in a way that the linkage unit need not hear of."""
    write_tables(session.home, session.saved.ledger.spare_slot, tables)
    session.update_ledger(slot=session.saved.ledger.spare_slot, **learnt)
    tidy(session)


def clear_the_way(session: Session, pending: Pending) -> None:
    """Have the linkage unit drop what it has of any other submission under this number, before the home forgets it."""
    status, earlier = session.status(), session.saved.ledger.pending
    arrived = status.submission
    is_same = earlier and pending.content_digest and earlier.content_digest == pending.content_digest
    if status.sealed and not (session.terms.standing or is_same):
        raise sealed_elsewhere(session)
    if (arrived.chunks or arrived.lists) and not is_same:
        if earlier:
            session.reporter.note("The file has changed since part of it was sent, so the upload starts afresh.")
        session.client.discard(pending.record.number)


def send_from_outbox(
    session: Session, pending: Pending, tables: StudyTables, variants: pl.DataFrame, withdrawals: pl.Series
) -> None:
    """Send a study's submission. `variants` has the columns ref and filter, ref by ref, and `gold` if the terms do."""
    clear_the_way(session, pending)
    write_tables(session.home, session.saved.ledger.spare_slot, tables)
    session.home.write_table(OUTBOX, pl.concat([variants, withdrawals.to_frame("ref")], how="diagonal"))
    session.update_ledger(pending=pending)
    finish(session)


def can_finish(session: Session) -> bool:
    """Whether the home has a pending submission that needs no file: it is in the outbox, or is sealed already."""
    if not (pending := session.saved.ledger.pending):
        return False
    return pending.is_in_outbox or session.status().sealed >= pending.record.number


def finish(session: Session, parts: Parts | None = None, before_seal: Callable[[], None] = lambda: None) -> None:
    """Bring the pending submission to its seal. A study's file that the linkage unit refuses is given up."""
    pending, status = session.saved.ledger.pending, session.status()
    assert pending
    record = pending.record
    parts = Parts.from_outbox(session, pending) if pending.is_in_outbox else parts
    is_in_step = status.sealed in (record.number - 1, record.number)
    if status.sealed == record.number - 1:
        assert parts
        try:
            _upload(session, pending, parts, status.submission)
            before_seal()
            _refuse_if_held_back(session, pending)
            session.client.seal(record.number, parts.seal)
        except RefusedError:
            if pending.file and pending.is_in_outbox:  # or every later command would send it again
                abandon(session)
            raise
    elif is_in_step and parts:
        try:  # a repeat is refused if another copy of this home has sealed something else under this number
            session.client.seal(record.number, parts.seal)
        except RefusedError as refusal:
            if refusal.code != Cause.CONFLICT:
                raise
            is_in_step = False
    elif is_in_step:  # without the file, only the count shows whose seal it was
        is_in_step = status.submission.records == record.people_sent
    if not (is_in_step or session.terms.standing):
        raise sealed_elsewhere(session)
    if status.sealed < record.number or not record.sealed_at:
        record = record.model_copy(update={"sealed_at": datetime.now(UTC)})

    ledger = session.saved.ledger
    slot = ledger.spare_slot if pending.is_in_outbox else ledger.slot
    learnt = {"slot": slot, "pending": None, "file": pending.file or ledger.file, "in_step": is_in_step}
    if session.encoding.needs_roles and pending.is_in_outbox:
        learnt["since_decoys"] = 0 if pending.has_decoys else ledger.since_decoys + record.people_sent
    submissions = (*session.saved.submissions, record)
    session.enter(Stage.SEALED, sealed=True, submissions=submissions, ledger=ledger.model_copy(update=learnt))
    tidy(session)


def sealed_elsewhere(session: Session) -> InputError:
    """Erase what this copy of the home no longer needs, since another has sealed the project's one submission."""
    session.update_ledger(pending=None)
    tidy(session)
    session.enter(Stage.SEALED, sealed=True)
    cause = f"This project's submission was sealed from another copy of {session.home.folder}."
    return InputError(cause, code="sealed-elsewhere")


def _upload(session: Session, pending: Pending, parts: Parts, arrived: OpenSubmission) -> None:
    submission, chunks = pending.record.number, parts.seal.chunks
    due = sorted(set(range(chunks)).difference(arrived.chunks))
    for done, (number, packed) in enumerate(parts.chunks(due), chunks - len(due) + 1):
        _refuse_if_held_back(session, pending)
        session.client.put_chunk(submission, number, packed)
        session.reporter.progress("Uploading", done / chunks)
    if chunks and not due:
        session.reporter.progress("Uploading", 1)
    for number, withdrawals in enumerate(parts.lists):
        if number not in arrived.lists:
            session.client.put_withdrawals(submission, number, withdrawals)


def _refuse_if_held_back(session: Session, pending: Pending) -> None:
    if pending.file:
        holding_back.refuse_if_held_back(session.home)


def abandon(session: Session) -> bool:
    """Give up the pending submission, and say whether that could be done. One that is sealed already cannot be."""
    pending = session.saved.ledger.pending
    assert pending
    try:  # asked first, since the seal of a command that was killed may still be on its way
        session.client.discard(pending.record.number)
    except RefusedError:
        if session.status().sealed >= pending.record.number:
            return False
    session.update_ledger(pending=None)
    tidy(session)
    return True


def drop_held_back(session: Session) -> None:
    """Give up a file that the owner has held back or, if it was sealed before that, record it. A withdrawal stays."""
    if not holding_back.is_held_back(session.home):
        return
    if (pending := session.saved.ledger.pending) and pending.file:
        if is_sealed := not abandon(session):
            finish(session)
        session.reporter.note(holding_back.outcome(pending.record.file_name, is_sealed=is_sealed))
    holding_back.lift(session.home)


def tidy(session: Session) -> None:
    """Erase the tables that no longer count, and which may hold people who have been withdrawn."""
    if session.saved.ledger.pending:
        return
    erase_tables(session.home, session.saved.ledger.spare_slot)
    for table in (OUTBOX, *(() if session.saved.sealed else (REFS, SET_ASIDE))):
        session.home.remove_table(table)
