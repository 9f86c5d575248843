"""A chunk of records on the wire, packed or as JSON. Both forms are held to the terms here."""

import base64
import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from protocol.errors import Cause, RefusedError
from protocol.messages import Records
from protocol.terms import GOLD_BYTES, Terms

PACKED_MEDIA_TYPE = "application/octet-stream"
MAX_CHUNK_BYTES = 8 * 2**20  # the server holds a few at once, and a proxy must allow bodies of this size
REF_BYTES = 16

_MAGIC = b"PVLK"
_VERSION = 1
_HEADER = struct.Struct(">4sHH")  # magic, version, filter bits; then each record's ref, filter and any gold tag


@dataclass(frozen=True, repr=False)
class Chunk:
    """Row i of `refs` is the pseudonym of row i of `filters`. Consecutive rows with one ref are a person's variants.

    A row of `filters` has the terms' `record_bytes`, so it ends in its gold tag if they have one.
    """

    refs: NDArray[np.uint8]
    filters: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.refs)


def is_first_variant(refs: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """For each ref, one a row, whether it differs from the one before, and so begins a person."""
    low, high = (refs if refs.strides[1] == 1 else refs.copy()).view(np.uint64).T
    return np.concatenate([[True], (low[1:] != low[:-1]) | (high[1:] != high[:-1])])


def as_strings(refs: NDArray[np.uint8]) -> NDArray[np.bytes_]:
    """Each ref, one a row, as one value that sorts as its bytes do."""
    return np.ascontiguousarray(refs).view(f"S{REF_BYTES}").ravel()


def order_of(refs: NDArray[np.uint8]) -> NDArray[np.intp]:
    """The places of the refs, one a row, in a stable sort."""
    prefixes = np.ascontiguousarray(refs).view(">u8")[:, 0].astype(np.uint64)
    if not (prefixes[1:] >= prefixes[:-1]).all():  # a stable sort takes one pass over refs that are in order already
        order = np.argsort(prefixes)  # which is several times as fast as that of whole refs
        if np.diff(prefixes[order]).all():
            return order
    return np.argsort(as_strings(refs), kind="stable")


def ranks_of(refs: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Each ref's place in that order."""
    ranks = np.empty(len(refs), np.intp)
    ranks[order_of(refs)] = np.arange(len(refs))
    return ranks


def is_among(refs: NDArray[np.uint8], others: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """For each ref, whether it is one of the `others`."""
    if not (len(refs) and len(others)):
        return np.zeros(len(refs), np.bool_)
    # A person's records follow each other, and are looked up once.
    others, is_first = others.compress(is_first_variant(others), axis=0), is_first_variant(refs)
    ordered, people = as_strings(others)[order_of(others)], as_strings(refs)[is_first]
    nearest = ordered.take(np.searchsorted(ordered, people), mode="clip")
    return np.asarray(nearest == people).take(np.cumsum(is_first) - 1)


def count_set_bits(filters: NDArray[np.uint8]) -> NDArray[np.uint16]:
    """How many bits each filter has set."""
    has_words = filters.shape[1] % 8 == 0 and filters.strides[1] == 1  # which are counted eight times as fast
    counts = np.bitwise_count(filters.view(np.uint64) if has_words else filters)
    return np.asarray(np.einsum("ij->i", counts, dtype=np.uint16))


def pack(chunk: Chunk, terms: Terms) -> bytes:
    """A chunk in the packed form."""
    records = np.ascontiguousarray(np.hstack([chunk.refs, chunk.filters]))
    return b"".join([_HEADER.pack(_MAGIC, _VERSION, terms.filter_bits), records.data])


def unpack(body: bytes, terms: Terms) -> Chunk:
    """The records of a packed chunk. A chunk that breaks the format or the terms is refused."""
    if not body:
        raise RefusedError(Cause.EMPTY_UPLOAD, "The chunk is empty. Send at least one record.")
    if len(body) < _HEADER.size or not body.startswith(_MAGIC):
        raise RefusedError(Cause.INVALID, "A packed chunk starts with PVLK, the version and the filter length.")
    _, version, bits = _HEADER.unpack_from(body)
    if version != _VERSION:
        raise RefusedError(Cause.INVALID, f"The chunk has format version {version}; this release reads {_VERSION}.")
    if bits != terms.filter_bits:
        raise RefusedError(
            Cause.WRONG_FILTER_LENGTH, f"The chunk has filters of {bits} bits, but the terms say {terms.filter_bits}."
        )
    return _checked(memoryview(body)[_HEADER.size :], terms)


def from_records(message: Records, terms: Terms) -> Chunk:
    """The records of a JSON chunk, held to the same rules."""
    rows = bytearray()
    for number, record in enumerate(message.records, 1):
        try:
            packed = base64.b64decode(record.filter, validate=True)
        except ValueError:
            raise RefusedError(Cause.INVALID, f"The filter of record {number} is not base64.") from None
        if len(packed) != terms.record_bytes:
            raise RefusedError(
                Cause.WRONG_FILTER_LENGTH,
                f"The filter of record {number} has {len(packed)} bytes, but the terms need {_length(terms)}.",
            )
        rows += bytes.fromhex(record.ref) + packed
    return _checked(memoryview(rows), terms)


def _length(terms: Terms) -> str:
    return f"{terms.filter_bytes}, followed by a gold tag of {GOLD_BYTES}" if terms.gold else str(terms.filter_bytes)


def _checked(body: memoryview, terms: Terms) -> Chunk:
    width = REF_BYTES + terms.record_bytes
    if not body:
        raise RefusedError(Cause.EMPTY_UPLOAD, "The chunk holds no records. Send at least one.")
    if len(body) % width:
        raise RefusedError(
            Cause.WRONG_FILTER_LENGTH,
            f"The chunk is no whole number of records: each is a ref of {REF_BYTES} bytes "
            f"and a filter of {_length(terms)}.",
        )
    rows = np.frombuffer(body, np.uint8).reshape(-1, width)
    chunk = Chunk(rows[:, :REF_BYTES], rows[:, REF_BYTES:])
    filters = chunk.filters[:, : terms.filter_bytes]

    spare_bits = (1 << -terms.filter_bits % 8) - 1
    if (overlong := np.flatnonzero(filters[:, -1] & spare_bits)).size:
        raise RefusedError(
            Cause.WRONG_FILTER_LENGTH,
            f"The filter of record {overlong[0] + 1} sets a bit past the agreed {terms.filter_bits}.",
        )
    set_bits = count_set_bits(filters)
    if (outside := np.flatnonzero((set_bits < terms.min_set_bits) | (set_bits > terms.max_set_bits))).size:
        raise RefusedError(
            Cause.POPCOUNT_OUT_OF_BOUNDS,
            f"The filter of record {outside[0] + 1} is outside the agreed bounds "
            f"of {terms.min_set_bits} to {terms.max_set_bits} set bits.",
        )
    _refuse_repeated_refs(chunk.refs, terms.records_per_ref)
    return chunk


def _refuse_repeated_refs(refs: NDArray[np.uint8], max_variants: int) -> None:
    starts = np.flatnonzero(is_first_variant(refs))
    people = refs[starts]
    prefixes = people.view(">u8")[:, 0]
    is_rising = (prefixes[1:] > prefixes[:-1]).all()  # as our own client sends them, which spares the sort
    is_scattered = not is_rising and len(np.unique(people.view(f"V{REF_BYTES}"))) < len(starts)
    if is_scattered or np.diff(starts, append=len(refs)).max() > max_variants:
        rule = (
            "Every record needs its own."
            if max_variants == 1
            else f"The terms allow a ref at most {max_variants} records, and they must follow each other."
        )
        raise RefusedError(Cause.REPEATED_REF, f"A ref is repeated within the chunk. {rule}")
