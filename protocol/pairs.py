"""A page of matched pairs in the packed form, which is a third of the size of JSON and needs no parsing."""

import struct
from typing import NamedTuple

PAIR_BYTES = 32  # the caller's ref, and then its partner's
SURE = 1  # the byte of that grade; any other is doubtful

_MAGIC = b"PVLP"
_VERSION = 1
_HEADER = struct.Struct(">4sH??")  # magic, version, whether there are grades, whether more pairs follow


class PackedPairs(NamedTuple):
    """`content` has each pair's two refs and, if the page is `graded`, the byte of its grade."""

    content: bytes
    graded: bool

    @property
    def width(self) -> int:
        """The bytes of one pair."""
        return PAIR_BYTES + self.graded


def pack_page(pairs: PackedPairs, more: bool) -> bytes:
    """The body of a reply."""
    return _HEADER.pack(_MAGIC, _VERSION, pairs.graded, more) + pairs.content


def unpack_page(body: bytes) -> tuple[PackedPairs, bool] | None:
    """The pairs, and whether more follow. None if the body is not a whole packed page of this version."""
    if len(body) < _HEADER.size:
        return None
    magic, version, graded, more = _HEADER.unpack_from(body)
    pairs = PackedPairs(body[_HEADER.size :], graded)
    return (pairs, more) if (magic, version, len(pairs.content) % pairs.width) == (_MAGIC, _VERSION, 0) else None
