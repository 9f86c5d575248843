"""Probabilities, certainties and the measures of gold tags, by REST alone."""

import zlib

import numpy as np
import pytest

from data_owner.encoding import encoding_of
from protocol.pairs import row_type, unpack_chances, unpack_page
from protocol.wire import PACKED_MEDIA_TYPE, Chunk
from tests.linkage_unit import rest, studies
from tests.linkage_unit.matching.test_match_keys import FOUR, PEOPLE, uploads

MATCH_KEYS = {"filters": "external", "threshold": "auto", "probabilities": True, "gold": True} | {
    name: value.model_dump() if name == "match_keys" else value for name, value in encoding_of(FOUR).terms().items()
}
PACKED = {"Accept": PACKED_MEDIA_TYPE}


def tagged(records, numbers):
    return Chunk(records.refs, np.hstack([records.filters, np.array(numbers, "<u8")[:, None].view(np.uint8)]))


def match_keys(left, right):
    """Each file's chunk and seal. A person's ref and gold tag are their place, counted from 1."""
    for upload, rows in zip(uploads(left, right), (left, right), strict=True):
        refs = np.stack([upload.people * 0, upload.people + 1], axis=1).astype(">u8").view(np.uint8)
        seal = {"chunks": 1, "records": len(rows), "decoys": upload.strangers.model_dump()}
        yield tagged(Chunk(refs, upload.records), upload.people + 1), seal


def test_a_pair_of_match_keys_has_its_probability_and_the_fields_that_differ(server):
    moved = [*PEOPLE[0][:3], PEOPLE[399][3]]
    blank = [*PEOPLE[1][:3], ""]
    owners = rest.project(server, **MATCH_KEYS, grades=True)
    for owner, (chunk, seal) in zip(owners, match_keys(PEOPLE[:150], [moved, blank, *PEOPLE[2:120]]), strict=True):
        owner.put(0, chunk).raise_for_status()
        owner.call("POST", "/seal", json=seal).raise_for_status()
    status, pairs = owner.wait(), owner.call("GET", "/pairs").json()["pairs"]
    assert [pair["differs"] for pair in pairs] == [[sorted(FOUR.fields).index(list(FOUR.fields)[3])]] + [[]] * 119
    assert 0.5 < pairs[0]["probability"] <= pairs[2]["probability"] <= 1
    assert [equal > 0 > differing for equal, differing in status["outcome"]["field_weights"]] == [True] * 4
    assert status["outcome"]["measured"]["recall"] == {"value": 1, "low": 0.96, "high": 1}

    packed, _ = unpack_page(owner.call("GET", "/pairs", PACKED).content)
    assert status["result"] == {"count": 120, "crc32": zlib.crc32(packed.content)}
    rows = np.frombuffer(packed.content, row_type(owner.terms))
    assert unpack_chances(rows["probability"]).tolist() == [pair["probability"] for pair in pairs]


def test_a_sure_link_and_no_link_show_the_same_certainty(server):
    parties = studies.study(server, **MATCH_KEYS, parties=["one", "other"])
    for party, (chunk, seal) in zip(parties, match_keys(PEOPLE[:150], PEOPLE[:120]), strict=True):
        party.put(1, 0, chunk).raise_for_status()
        party.seal(1, **seal).raise_for_status()
    one = parties[0]
    assert len(set(one.keys().values()) & set(party.keys().values())) == 120
    assert [key["certainty"] for key in one.call("GET", "/keys").json()["keys"]] == [1] * 150
    packed, status = one.call("GET", "/keys", PACKED).content, one.status()
    assert (len(packed), status["result"]) == (150 * 34, {"count": 150, "crc32": zlib.crc32(packed)})
    assert len(status["outcome"]["field_weights"]) == 4


@pytest.mark.parametrize("pairing", ["one-to-one", "all"])
def test_gold_tags_measure_the_links_and_make_none(server, pairing):
    """Of 300 links, 200 have two tags, and 10 of those differ. Another 60 tags are shared by strangers."""
    left, right = rest.records(400, 1), rest.records(400, 2)
    right.filters[:300] = left.filters[:300]
    ours, theirs = np.arange(1, 401), np.arange(1, 401)
    theirs[:10] += 1000
    theirs[200:290], theirs[360:] = 0, 0
    ours[290:300] = theirs[290:300] = 9999  # a placeholder
    terms = {"gold": True, "grades": True, "probabilities": True, "pairs": pairing}
    inviter, joiner = rest.project(server, **terms)
    assert rest.refusal(inviter.put(0, rest.part(left, 0, 1))) == "wrong-filter-length"
    inviter.upload(tagged(left, ours))
    joiner.call("PUT", "/chunks/0", json=rest.as_json(tagged(right, theirs))).raise_for_status()
    joiner.seal(1, 400).raise_for_status()
    assert inviter.pairs() == sorted(zip(rest.hexes(left.refs[:300]), rest.hexes(right.refs[:300]), strict=True))
    assert inviter.status()["outcome"]["measured"] == {
        "precision": {"value": 0.95, "low": 0.91, "high": 0.975},  # Wilson's is 0.9104 to 0.9726
        "recall": {"value": 0.76, "low": 0.7, "high": 0.81},
    }
    (pair,) = inviter.call("GET", "/pairs?limit=1").json()["pairs"]
    assert (pair["probability"], pair["differs"]) == (None, None)  # a threshold in the terms has no estimate


def test_a_standing_study_keeps_its_measures_until_a_hundred_people_with_tags_have_changed(server):
    def measured():
        parties[0].keys()
        return [part and part["value"] for part in parties[0].status()["outcome"]["measured"].values()]

    parties, files = studies.study(server, gold=True, probabilities=True), [rest.records(300, at) for at in range(3)]
    for records in files:
        records.filters[50:] = files[0].filters[50:]
    for party, records in zip(parties, files, strict=True):
        party.submit(tagged(records, np.arange(1, 301)))
    assert measured() == [1, 0.835]
    assert parties[0].call("GET", "/keys?limit=1").json()["keys"][0]["certainty"] is None

    parties[0].submit(withdrawn=files[0].refs[:50])
    assert measured() == [1, 0.835]
    for _ in range(2):  # people who are corrected twice count once
        parties[1].submit(tagged(Chunk(files[1].refs[:49], rest.records(49, 10 + _).filters), np.arange(1, 50)))
        assert measured() == [1, 0.835]
    parties[2].submit(withdrawn=files[2].refs[:1])
    assert measured() == [1, 0.94]  # 750 of 799 pairs

    parties[1].leave()
    parties[2].submit(withdrawn=files[2].refs[:201])
    assert measured() == [None, None]  # 99 people are left in two files
