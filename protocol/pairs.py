"""A result in the packed form, which is a third of the size of JSON and needs no parsing: pairs, or a study's keys."""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from protocol.terms import Delivery, Terms

PAIR_BYTES = 32  # the caller's ref, and then its partner's or, in a study, its key
SURE = 1  # the byte of that grade; any other is doubtful

# A probability or a certainty is in ten-thousandths, and `differs` has bit i for the field at place i of the layout.
CHANCE, DIFFERS = np.dtype(">u2"), np.dtype(">u8")
_WHOLE, _NO_CHANCE = 10_000, 0xFFFF

_MAGIC = b"PVLP"
_HEADER = struct.Struct(">4sH??")  # magic, version, whether there are grades, whether more pairs follow


def row_type(terms: Terms) -> np.dtype[np.void]:
    """One row of a result under these terms. Its fields have the names that they have in JSON."""
    if terms.result is Delivery.KEYS:
        return np.dtype([("ref", "V16"), ("person", "V16"), *[("certainty", CHANCE)] * terms.probabilities])
    return _pair_type(terms.grades, terms.probabilities)


def _pair_type(graded: bool, probabilities: bool) -> np.dtype[np.void]:
    grade, more = [("grade", "u1")], [("probability", CHANCE), ("differs", DIFFERS)]
    return np.dtype([("ref", "V16"), ("partner_ref", "V16"), *grade * graded, *more * probabilities])


def pack_chances(chances: NDArray[np.floating]) -> NDArray[np.uint16]:
    """Probabilities or certainties as a row has them. NaN stands for none."""
    return np.where(np.isnan(chances), _NO_CHANCE, np.rint(chances * _WHOLE)).astype(np.uint16)


def unpack_chances(packed: NDArray[np.integer]) -> NDArray[np.float64]:
    """The reverse of `pack_chances`."""
    return np.where(packed > _WHOLE, np.nan, packed / _WHOLE)


class PackedPairs(NamedTuple):
    """`content` has each pair's two refs, its grade if the page is `graded`, and more if it has `probabilities`."""

    content: bytes
    graded: bool
    probabilities: bool = False

    @property
    def width(self) -> int:
        """The bytes of one pair."""
        return _pair_type(self.graded, self.probabilities).itemsize


def pack_page(pairs: PackedPairs, more: bool) -> bytes:
    """The body of a reply. A page with probabilities has version 2."""
    return _HEADER.pack(_MAGIC, 1 + pairs.probabilities, pairs.graded, more) + pairs.content


def unpack_page(body: bytes) -> tuple[PackedPairs, bool] | None:
    """The pairs, and whether more follow. None if the body is not a whole packed page of a known version."""
    if len(body) < _HEADER.size:
        return None
    magic, version, graded, more = _HEADER.unpack_from(body)
    pairs = PackedPairs(body[_HEADER.size :], graded, probabilities=version == 2)
    is_known = magic == _MAGIC and (version == 1 or (version == 2 and graded))
    return (pairs, more) if is_known and len(pairs.content) % pairs.width == 0 else None
