"""Packed pages of pairs."""

import pytest

from protocol.messages import Pair
from protocol.pairs import PackedPairs, pack_page, unpack_page

REFS = {"ref": "01" * 16, "partner_ref": "00" * 16}


@pytest.mark.parametrize(
    ("grades", "endings"),
    [([], []), ([None], [b""]), (["sure", None], [b"", b""]), (["sure", "doubtful", "later"], [b"\1", b"\0", b"\0"])],
)
@pytest.mark.parametrize("more", [False, True])
def test_a_page_comes_back_with_its_grades_if_every_pair_has_one(grades, endings, more):
    pairs = PackedPairs.of([Pair(**REFS, grade=grade) for grade in grades])
    assert pairs.content == b"".join(b"\1" * 16 + bytes(16) + ending for ending in endings)
    assert unpack_page(pack_page(pairs, more)) == (pairs, more)


@pytest.mark.parametrize(
    "body", [b"", b'{"pairs":[],"next_offset":null}', b"PVLP\0\2\0\0", b"PVLP\0\1\1\0" + bytes(32), b"PVLP\0\1\0"]
)
def test_anything_else_is_no_page(body):
    assert unpack_page(body) is None
