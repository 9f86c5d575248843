"""Packed pages of pairs."""

import pytest

from protocol.pairs import PackedPairs, pack_page, unpack_page


@pytest.mark.parametrize(
    "pairs",
    [
        PackedPairs(b"", False),
        PackedPairs(bytes(64), False),
        PackedPairs(bytes(33), True),
        PackedPairs(bytes(43), True, True),
    ],
)
@pytest.mark.parametrize("more", [False, True])
def test_a_page_comes_back_as_it_was_packed(pairs, more):
    assert unpack_page(pack_page(pairs, more)) == (pairs, more)


@pytest.mark.parametrize(
    "body", [b"", b'{"pairs":[],"next_offset":null}', b"PVLP\0\2\0\0", b"PVLP\0\1\1\0" + bytes(32), b"PVLP\0\1\0"]
)
def test_anything_else_is_no_page(body):
    assert unpack_page(body) is None
