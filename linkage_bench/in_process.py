"""Owners and a linkage unit in one process, with no HTTP between them, under any encoding."""

import hashlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_owner.encoding import Filters
from data_owner.encoding.vectors import Vectors
from linkage_unit.matching.pipeline import Links, link
from protocol.match_keys.layout import Histogram
from protocol.terms import Terms
from protocol.wire import REF_BYTES


class Upload(NamedTuple):
    """All that the linkage unit gets of a file: filters or vectors, each one's person, and any histogram."""

    records: Filters
    people: NDArray[np.uint32]
    histogram: Histogram | None = None


def upload_of(encodings: Filters, people: NDArray[np.uint32] | None, terms: Terms, master: bytes, owner: str) -> Upload:
    """What the owner with this name would send, but with the people in the file's order.

    `encodings` are what the encoder gave, and `people` has each one's person, unless each is a person.
    """
    people = np.arange(len(encodings), dtype=np.uint32) if people is None else people
    if not terms.match_keys:
        return Upload(encodings, people)
    own_key, everybody = hashlib.sha256(master + owner.encode()).digest(), np.arange(people[-1] + 1, dtype=np.uint32)
    refs = np.frombuffer(hashlib.shake_128(own_key).digest(len(everybody) * REF_BYTES), np.uint8)
    vectors = Vectors(encodings, people, refs.reshape(-1, REF_BYTES), terms.match_keys, (master, own_key))
    return Upload(vectors.of(everybody), everybody, vectors.histogram)


def link_uploads(left: Upload, right: Upload, terms: Terms, threads: int) -> Links:
    """The links that the linkage unit would make."""
    people, histograms = (left.people, right.people), (left.histogram, right.histogram)
    return link(left.records, right.records, terms, threads=threads, people=people, histograms=histograms)
