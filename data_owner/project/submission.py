"""Encoded records to the linkage unit: in the order of their refs, in chunks that are safe to repeat."""

import hashlib

import numpy as np
import polars as pl

from data_owner.home.state import Sent, Stage
from data_owner.keys.refs import make_refs
from data_owner.project.session import Session
from data_owner.records.people.encoded import EncodedFile
from protocol.messages import Seal
from protocol.terms import Terms
from protocol.wire import MAX_CHUNK_BYTES, REF_BYTES, Chunk, pack

# Small enough to pass a slow line within the timeout, and large enough for the longest upload's chunk numbers.
CHUNK_BYTES = MAX_CHUNK_BYTES // 2


class Submission:
    """One file's filters under their people's refs, ready to send.

    The order of refs says nothing of the file's order. A person's variants follow each other in one chunk. Chunks are
    gathered on demand, so filters are held once.
    """

    def __init__(self, encoded: EncodedFile, ref_key: bytes, terms: Terms) -> None:
        self._encoded = encoded
        self._terms = terms
        refs = make_refs(encoded.labels, ref_key)
        self._table = pl.DataFrame({"id": encoded.ids, "ref": refs.gather(encoded.row_people), "rows": encoded.id_rows})
        self._refs = refs.bin.reinterpret(dtype=pl.Array(pl.UInt8, REF_BYTES)).to_numpy()
        numbers = refs.bin.reinterpret(dtype=pl.UInt128, endianness="big").gather(encoded.people)
        order = numbers.to_frame().select(pl.arg_sort_by("ref", maintain_order=True)).to_series().to_numpy()
        # Each cut moves back to the first variant of its person, which leaves the chunk well within the limit.
        rows = CHUNK_BYTES // (REF_BYTES + terms.filter_bytes)
        cuts = np.arange(rows, len(order), rows)
        cuts -= order[cuts] - np.searchsorted(encoded.people, encoded.people[order[cuts]])
        self._chunk_rows = np.split(order, cuts)
        self.seal = Seal(chunks=len(self._chunk_rows), records=len(refs))

    def send(self, session: Session, file_name: str | None, digests: tuple[str, str]) -> None:
        """Send the chunks that the linkage unit lacks. The home learns of them first, so a crash loses nothing.

        `digests` are those of `Source.digests`. A data frame has no `file_name`.
        """
        sent = Sent(
            source_digest=digests[1],
            content_digest=self._digest(),
            records=self.seal.records,
            set_aside=len(self._encoded.set_aside),
            rows=self._encoded.rows,
            file_name=file_name,
            file_sha256=digests[0] if file_name else None,
        )
        held = set(session.live_status().upload.chunks)
        earlier = session.saved.sent
        if held and not (earlier and earlier.content_digest == sent.content_digest):
            session.reporter.note("The file has changed since part of it was sent, so the upload starts afresh.")
            session.client.discard_chunks()
            held.clear()
        session.home.write_table("refs", self._table)
        if sent.set_aside:
            session.home.write_table("set-aside", self._encoded.set_aside)
        session.enter(Stage.SENDING, sent=sent)

        for number in range(self.seal.chunks):
            if number not in held:
                session.client.put_chunk(number, self._chunk(number))
            session.reporter.progress("Uploading", (number + 1) / self.seal.chunks)

    def _chunk(self, number: int) -> bytes:
        rows = self._chunk_rows[number]
        return pack(Chunk(self._refs[self._encoded.people[rows]], self._encoded.filters[rows]), self._terms)

    def _digest(self) -> str:
        # The chunk size is part of it, should a later release resume this upload with another.
        digest = hashlib.sha256(CHUNK_BYTES.to_bytes(8))
        for array in (self._refs[self._encoded.people], self._encoded.filters):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
