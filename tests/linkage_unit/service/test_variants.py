"""A person's variants under one ref, and graded links, by REST alone."""

import numpy as np
import pytest

from protocol.wire import Chunk
from tests.linkage_unit import rest


def under(refs, seed=0):
    """Random filters, under refs that are these numbers."""
    return Chunk(np.repeat(np.array(refs, np.uint8)[:, None], 16, axis=1), rest.records(len(refs), seed).filters)


@pytest.mark.parametrize("grades", [False, True])
def test_people_link_by_any_of_their_variants_and_count_once(any_server, grades):
    left, right = under([9, 9, 9, 4, 6, 6], seed=1), under([1, 2, 2, 3, 3], seed=2)
    right.filters[[2, 3, 4]] = left.filters[[1, 4, 5]]
    inviter, joiner = rest.project(any_server, max_variants=3, max_records=3, grades=grades, pairs="one-to-one")
    inviter.put(1, rest.part(left, 3, 6)).raise_for_status()
    inviter.put(0, rest.part(left, 0, 3)).raise_for_status()
    joiner.call("PUT", "/chunks/0", json=rest.as_json(right)).raise_for_status()
    assert rest.refusal(inviter.put(2, under([7]))) == "too-many-records"
    assert rest.refusal(inviter.seal(2, 6)) == "incomplete-upload"
    for owner, chunks in ((inviter, 2), (joiner, 1)):
        assert owner.seal(chunks, 3).json()["upload"]["records"] == 3

    assert inviter.pairs() == inviter.pairs(limit=1) == [("06" * 16, "03" * 16), ("09" * 16, "02" * 16)]
    last = joiner.call("GET", "/pairs", params={"offset": 1}).json()["pairs"]
    assert last == [{"ref": "03" * 16, "partner_ref": "06" * 16} | ({"grade": "sure"} if grades else {})]


@pytest.mark.parametrize("refs", [[1, 1, 1], [1, 2, 1], [3, 5], [5, 5, 7]])
def test_any_other_repeat_of_a_ref_is_refused_in_both_forms(server, refs):
    inviter, _ = rest.project(server, max_variants=2)
    inviter.put(0, under([4, 4, 5])).raise_for_status()
    assert rest.refusal(inviter.put(1, under(refs))) == "repeated-ref"
    assert rest.refusal(inviter.call("PUT", "/chunks/1", json=rest.as_json(under(refs)))) == "repeated-ref"
    inviter.put(1, under([3, 3, 6, 6])).raise_for_status()
    assert inviter.status()["upload"]["records"] == 4


def test_the_seals_comparison_takes_variants_for_no_repeat(server):
    inviter, _ = rest.project(server, filter_bits=8, max_set_bits=8, max_variants=2)
    many = rest.records(280_000, bits=8)
    many.refs[1::2] = many.refs[::2]
    for number, chunk in enumerate([rest.part(many, 0, 279_000), rest.part(many, 279_000, None)]):
        inviter.put(number, chunk).raise_for_status()
    assert inviter.seal(2, 140_000).json()["upload"]["sealed"]
    inviter.call("DELETE").raise_for_status()
