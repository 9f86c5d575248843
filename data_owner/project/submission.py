"""Encoded records to the linkage unit: in the order of their refs, in chunks that are safe to repeat."""

import hashlib

import numpy as np
import polars as pl

from data_owner.encoding.files import EncodedFile
from data_owner.project.chunks import CHUNK_BYTES, Chunks
from data_owner.project.holding_back import refuse_if_held_back
from data_owner.project.pseudonyms import make_refs
from data_owner.project.session import Session
from data_owner.project.source import Source
from data_owner.project.state import Sent, Stage
from protocol.messages import Seal
from protocol.wire import REF_BYTES


class Submission:
    """One file's people under their refs, ready to send."""

    def __init__(self, session: Session, encoded: EncodedFile, ref_key: bytes) -> None:
        self._session, self._encoded = session, encoded
        refs = make_refs(encoded.labels, ref_key)
        self._table = pl.DataFrame({"id": encoded.ids, "ref": refs.gather(encoded.row_people), "rows": encoded.id_rows})
        self._refs = refs.bin.reinterpret(dtype=pl.Array(pl.UInt8, REF_BYTES)).to_numpy()
        self._chunks = Chunks(session, encoded.filters, encoded.people, self._refs)
        self.seal = Seal(chunks=len(self._chunks), records=len(refs), histogram=self._chunks.histogram)

    def send(self, source: Source, digests: tuple[str, str]) -> None:
        """Send the chunks that the linkage unit lacks. The home learns of them first, so a crash loses nothing.

        `digests` are those of `Source.digests`.
        """
        session, file_name = self._session, source.path.name if source.files else None
        sent = Sent(
            source_digest=digests[1],
            content_digest=self._digest(),
            records=self.seal.records,
            set_aside=len(self._encoded.set_aside),
            rows=self._encoded.rows,
            file_name=file_name,
            file_sha256=digests[0] if file_name else None,
            id_columns=source.id_columns,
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

        due = [number for number in range(self.seal.chunks) if number not in held]
        for done, (number, packed) in enumerate(self._chunks.ahead(due), self.seal.chunks - len(due) + 1):
            refuse_if_held_back(session.home)
            session.client.put_chunk(number, packed)
            session.reporter.progress("Uploading", done / self.seal.chunks)
        if not due:
            session.reporter.progress("Uploading", 1)

    def _digest(self) -> str:
        # The chunk size is part of it, should a later release resume this upload with another.
        digest = hashlib.sha256(CHUNK_BYTES.to_bytes(8))
        for array in (self._refs.take(self._encoded.people, axis=0), self._encoded.filters):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
