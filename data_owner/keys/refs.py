"""Refs: the pseudonyms that the linkage unit knows records by. Only this owner has their key."""

import polars as pl
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

from protocol.wire import REF_BYTES

_BATCH_ROWS = 1 << 16  # so many IDs are Python objects at a time


def make_refs(ids: pl.Series, ref_key: bytes) -> pl.Series:
    """The first 128 bits of HMAC-SHA256 of each ID's UTF-8, as a Binary series."""
    keyed = HMAC(ref_key, SHA256())

    def ref(local_id: bytes) -> bytes:
        mac = keyed.copy()  # twice as fast as keying again
        mac.update(local_id)
        return mac.finalize()[:REF_BYTES]

    refs = pl.Series("ref", dtype=pl.Binary)
    for start in range(0, len(ids), _BATCH_ROWS):
        batch = ids.slice(start, _BATCH_ROWS).cast(pl.Binary).to_list()
        refs.append(pl.Series([ref(local_id) for local_id in batch], dtype=pl.Binary))
    return refs
