"""What goes over the wire for one submission: its chunks, lists, claims and notes, and the seal that counts them."""

import hashlib
from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.encoding.gold import with_tags
from data_owner.encoding.interface import Roles
from data_owner.project import register, served
from data_owner.project.keys import derive
from data_owner.project.selection import as_arrays, with_the_rest
from data_owner.project.session import Session
from data_owner.project.state import Pending
from data_owner.project.study_tables import read_tables
from protocol.studies import (
    MAX_CLAIMS_PER_LIST,
    MAX_NOTE_BYTES,
    MAX_WITHDRAWALS_PER_LIST,
    Claim,
    Claims,
    Corrections,
    SubmissionSeal,
    Withdrawals,
)
from protocol.wire import MAX_CHUNK_BYTES, REF_BYTES, Chunk, order_of, pack

# Small enough to pass a slow line within the timeout, and large enough for the longest upload's chunk numbers.
CHUNK_BYTES = MAX_CHUNK_BYTES // 2
# A large upload needs a fast line anyway, and each chunk costs the linkage unit a wait for its disk. Only match keys 2
# get the large chunks, since an upload that release 2 began must be cut in the same places to be finished.
_LARGE_UPLOAD_BYTES, _LARGE_CHUNK_BYTES = 2**28, MAX_CHUNK_BYTES * 15 // 16
_CHUNKS_AHEAD = 4

OUTBOX = "outbox"  # a study's variants to send, and its refs to withdraw or drop, which have no filter
NOTE, CORRECTIONS = "outbox-note", "outbox-corrections"


class Parts:
    """The parts of one submission. Each chunk is made when it is asked for.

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
        roles: Roles | None = None,
        *,
        gold: NDArray[np.uint64] | None = None,
        has_decoys: bool = True,
        amendments: int = 0,
    ) -> None:
        keys = bytes.fromhex(session.saved.master or ""), bytes.fromhex(session.saved.ref_key or "")
        self._terms, self._refs, self._given = session.terms, refs, (encoded, people)
        self._gold = gold
        encoding = session.encoding_under(session.saved.membership_after(amendments).terms)
        self._upload = encoding.upload(encoded, people, refs, keys, session.reporter.progress, roles, has_decoys)
        if gold is not None:
            self._upload = with_tags(self._upload, gold)

        order = order_of(refs)
        order = order[roles.is_sent[order]] if roles else order
        # Each cut moves back to the first record of its person, which leaves the chunk well within the limit.
        ends, width = np.cumsum(self._upload.counts[order]), REF_BYTES + self._terms.record_bytes
        self.is_large = bool(width * ends.max(initial=0) > _LARGE_UPLOAD_BYTES)
        self._chunk_bytes = _LARGE_CHUNK_BYTES if self.is_large and encoding.name == "match-keys" else CHUNK_BYTES
        rows = self._chunk_bytes // width
        cuts = np.searchsorted(ends, np.arange(rows, ends.max(initial=0), rows), "right")
        self._people = np.split(order, cuts) if len(order) else []

        self.lists: list[Withdrawals] = []
        self.claims: list[Claims] = []
        self.corrections: Corrections | None = None
        self.notes: list[bytes] = []
        self.seal = SubmissionSeal(
            chunks=len(self._people),
            records=len(order),
            decoys=self._upload.decoys,
            histogram=self._upload.histogram,
        )

    @classmethod
    def from_outbox(cls, session: Session, pending: Pending) -> Self:
        """Those of a study's pending submission. Those who are not sent are in the tables that wait for its seal."""
        outbox = session.home.read_table(OUTBOX)
        variants = outbox.select("ref", "filter").drop_nulls()
        roles, gold = None, None
        if session.encoding.needs_roles and not variants.is_empty():
            records = read_tables(session.home, session.saved.ledger.spare_slot).records
            variants, roles = with_the_rest(records, variants, session.terms.max_variants)
        if session.terms.gold and not variants.is_empty():
            people = variants.select(pl.col("ref").unique(maintain_order=True))
            tags = outbox.select("ref", "gold").unique("ref")
            gold = people.join(tags, on="ref", how="left", maintain_order="left")["gold"].fill_null(0).to_numpy()
        parts = cls(
            session,
            *as_arrays(variants),
            roles,
            gold=gold,
            has_decoys=pending.has_decoys,
            amendments=pending.amendments,
        )
        parts._add_the_rest(session, pending, outbox.filter(pl.col("filter").is_null()))
        return parts

    def _add_the_rest(self, session: Session, pending: Pending, erased: pl.DataFrame) -> None:
        """What only a standing study sends."""
        is_dropped = pl.col("dropped") if "dropped" in erased.columns else pl.lit(False)  # release 2 dropped nobody
        self.lists = [
            Withdrawals(refs=some["ref"].bin.encode("hex").to_list(), dropped=dropped)
            for dropped in (False, True)
            for some in erased.filter(is_dropped == dropped).iter_slices(MAX_WITHDRAWALS_PER_LIST)
        ]
        if (lost := pending.claims) and lost.run_id:
            withdrawn = register.withdrawn_refs(read_tables(session.home, session.saved.ledger.spare_slot))
            keys = served.keys(session, withdrawn).select(pl.all().bin.encode("hex"))
            self.claims = [
                Claims(run=lost.run, run_id=lost.run_id, keys=[Claim(**row) for row in some.iter_rows(named=True)])
                for some in list(keys.iter_slices(MAX_CLAIMS_PER_LIST)) or [keys]
            ]
        if pending.has_corrections:
            self.corrections = Corrections.model_validate_json(session.home.read_table(CORRECTIONS).item())
        if pending.record.stamp:
            note = session.home.read_table(NOTE).item()
            self.notes = [note[start : start + MAX_NOTE_BYTES] for start in range(0, len(note), MAX_NOTE_BYTES)]
        rest: dict[str, Any] = {"lists": len(self.lists), "withdrawals": erased.height, "stamp": pending.record.stamp}
        rest |= {"claims": len(self.claims), "notes": len(self.notes), "corrections": pending.has_corrections}
        point = session.saved.ledger.undo if pending.record.undoes else pending.is_file and pending.undo
        if point and point.is_at_unit:
            key = derive(session.ref_key, session.saved.project_id, "undo", (point.record.stamp or "").encode())
            rest |= {"undo_key": key.hex(), "undoes": pending.record.undoes or 0}
        self.seal = self.seal.model_copy(update=rest)

    def digest(self) -> str:
        """Equal only for parts whose chunks are the same."""
        digest, (encoded, people) = hashlib.sha256(self._chunk_bytes.to_bytes(8)), self._given
        for array in (self._refs.take(people, axis=0), encoded, *(() if self._gold is None else [self._gold])):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def chunks(self, numbers: list[int]) -> Generator[tuple[int, bytes]]:
        """These packed chunks, with their numbers. The next few are made while the caller sends some."""
        size = _CHUNKS_AHEAD if self._upload.needs_many else 1
        batches = iter([numbers[start : start + size] for start in range(0, len(numbers), size)])
        with ThreadPoolExecutor(1) as pool:
            coming = deque(pool.submit(self._packed, batch) for batch in islice(batches, _CHUNKS_AHEAD // size))
            while coming:
                coming.extend(pool.submit(self._packed, batch) for batch in islice(batches, 1))
                yield from coming.popleft().result()

    def _packed(self, numbers: list[int]) -> list[tuple[int, bytes]]:
        people, counts = [self._people[number] for number in numbers], self._upload.counts
        refs = [self._refs[own].repeat(counts[own], axis=0) for own in people]
        records = np.split(self._upload.records(np.concatenate(people)), np.cumsum(list(map(len, refs))))
        return [(number, pack(Chunk(*own), self._terms)) for number, *own in zip(numbers, refs, records, strict=False)]
