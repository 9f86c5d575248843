"""Refs: the pseudonyms that the linkage unit knows records by. Only this owner has their key."""

import polars as pl
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

from protocol.wire import REF_BYTES

_BATCH_ROWS = 1 << 16  # so many labels are Python objects at a time


def make_refs(labels: pl.Series, ref_key: bytes) -> pl.Series:
    """The first 128 bits of HMAC-SHA256 of each label, as a Binary series. An ID's label is its UTF-8."""
    keyed = HMAC(ref_key, SHA256())

    def ref(label: bytes) -> bytes:
        mac = keyed.copy()  # twice as fast as keying again
        mac.update(label)
        return mac.finalize()[:REF_BYTES]

    refs = pl.Series("ref", dtype=pl.Binary)
    for start in range(0, len(labels), _BATCH_ROWS):
        batch = labels.slice(start, _BATCH_ROWS).cast(pl.Binary).to_list()
        refs.append(pl.Series([ref(label) for label in batch], dtype=pl.Binary))
    return refs
