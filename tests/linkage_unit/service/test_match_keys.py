"""What a linkage unit asks of an upload of match keys, by REST alone."""

from protocol.match_keys.layout import VECTOR_BITS
from protocol.wire import Chunk
from tests.linkage_unit import rest

TERMS = {
    "filter_bits": VECTOR_BITS,
    "threshold": "auto",
    "max_variants": 4,
    "match_keys": {"fields": [{"entropy": 140, "minhash_entropy": 70}] * 2},
}
SEAL = {"chunks": 1, "records": 3, "histogram": {"pairs": 3, "counts": [[], [], []]}}


def test_a_seal_has_a_sound_histogram_with_match_keys_and_none_with_filters(any_server):
    vectors = rest.records(5, bits=VECTOR_BITS)
    inviter, joiner = rest.project(any_server, **TERMS)
    assert rest.refusal(inviter.put(0, Chunk(vectors.refs[[0, 0]], vectors.filters[:2]))) == "repeated-ref"
    for owner, start in ((inviter, 0), (joiner, 2)):
        owner.put(0, rest.part(vectors, start, start + 3)).raise_for_status()
        for histogram in (None, {"pairs": 3, "counts": [[2], [], [2]]}):
            assert rest.refusal(owner.call("POST", "/seal", json=SEAL | {"histogram": histogram})) == "invalid"
        for _ in range(2):
            owner.call("POST", "/seal", json=SEAL).raise_for_status()
    assert inviter.pairs() == [(bytes(vectors.refs[2]).hex(),) * 2]

    of_filters, _ = rest.project(any_server)
    of_filters.put(0, rest.records(3)).raise_for_status()
    assert rest.refusal(of_filters.call("POST", "/seal", json=SEAL)) == "invalid"


def test_first_records_of_match_keys_are_sealed_with_sound_decoys_and_nothing_else_is(any_server):
    terms = TERMS | {"filter_bits": 1792, "match_keys": TERMS["match_keys"] | {"version": 2}}
    records, seal = rest.records(38, bits=1792), {"chunks": 1, "records": 2}
    decoys = {"people": 2, "patterns": {f"{one}{other}0": 2**39 for one in range(10) for other in range(10)}}
    for owner in rest.project(any_server, **terms):
        too_many = Chunk(records.refs[:2].repeat(19, axis=0), records.filters)
        assert rest.refusal(owner.put(0, too_many)) == "repeated-ref"
        owner.put(0, Chunk(records.refs[:2].repeat(6, axis=0), records.filters[:12])).raise_for_status()
        faults = [{}, {"histogram": SEAL["histogram"]}]
        faults += [{"decoys": decoys | {"patterns": patterns}} for patterns in ({"99": 1}, {"999": 1}, {"990": 0})]
        for fault in faults:
            assert rest.refusal(owner.call("POST", "/seal", json=seal | fault)) == "invalid"
        owner.call("POST", "/seal", json=seal | {"decoys": decoys}).raise_for_status()
    assert len(owner.pairs()) <= 2  # the run copes with tags out of order, and with absurd counts

    of_filters, _ = rest.project(any_server)
    of_filters.put(0, rest.records(2)).raise_for_status()
    assert rest.refusal(of_filters.call("POST", "/seal", json=seal | {"decoys": decoys})) == "invalid"
