"""A file's length and CRC-32, kept inside that file, so that one atomic write replaces both.

The writer puts `BLANK` near the end, where release 1 passes over it, and `fill_in` then replaces the zeros. The sum is
of the whole file, with those zeros. A file without a stamp passes, as release 1's must: whatever takes the stamp from
another either leaves the rest as it was, or also breaks the end of the file, without which it cannot be parsed.
"""

import zlib

_MARK = b"pivotlink-crc32-1:"
_ZEROS = b"0" * 24  # 16 hex digits of length, and 8 of CRC-32
_TAIL_BYTES = 2**16

BLANK = (_MARK + _ZEROS).decode()


def fill_in(content: memoryview) -> None:
    """Stamps the content, in place."""
    place = _place(content)
    assert place
    content[place] = _stamp(content, place)


def is_sound(content: bytes) -> bool:
    """False if the content has a stamp, and has changed since it got that."""
    view = memoryview(content)
    place = _place(view)
    return place is None or content[place] == _stamp(view, place)


def _place(content: memoryview) -> slice | None:
    tail = bytes(content[-_TAIL_BYTES:])
    if (found := tail.rfind(_MARK)) < 0:
        return None
    start = len(content) - len(tail) + found + len(_MARK)
    return slice(start, start + len(_ZEROS))


def _stamp(content: memoryview, place: slice) -> bytes:
    crc = 0
    for piece in (content[: place.start], _ZEROS, content[place.stop :]):
        crc = zlib.crc32(piece, crc)
    return b"%016x%08x" % (len(content), crc)
