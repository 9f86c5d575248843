"""Owners and a linkage unit in one process, with no HTTP between them, under any encoding."""

import hashlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding import Encoding, Filters
from linkage_unit.matching.pipeline import Links, link
from protocol.match_keys.layout import Strangers
from protocol.terms import Terms
from protocol.wire import REF_BYTES


class Upload(NamedTuple):
    """All that the linkage unit gets of a file: its records, each one's person, and any decoys."""

    records: Filters
    people: NDArray[np.uint32]
    strangers: Strangers | None = None


def upload_of(
    encodings: Filters, people: NDArray[np.uint32] | None, encoding: Encoding, master: bytes, owner: str
) -> Upload:
    """What the owner with this name would send, but with the people in the file's order.

    `encodings` are what the encoder gave, and `people` has each one's person, unless each is a person.
    """
    people = np.arange(len(encodings), dtype=np.uint32) if people is None else people
    own_key, everybody = hashlib.sha256(master + owner.encode()).digest(), np.arange(people[-1] + 1, dtype=np.uint32)
    refs = np.frombuffer(hashlib.shake_128(own_key).digest(len(everybody) * REF_BYTES), np.uint8)
    sent = encoding.upload(encodings, people, refs.reshape(-1, REF_BYTES), (master, own_key))
    return Upload(sent.records(everybody), everybody.repeat(sent.counts), sent.decoys or sent.histogram)


def link_uploads(left: Upload, right: Upload, terms: Terms, threads: int) -> Links:
    """The links that the linkage unit would make."""
    people, strangers = (left.people, right.people), (left.strangers, right.strangers)
    return link(left.records, right.records, terms, threads=threads, people=people, strangers=strangers)
