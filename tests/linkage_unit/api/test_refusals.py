"""A bad call gets a problem reply that names the cause, repeats none of the input, and changes nothing."""

import json

import pytest

from linkage_unit.api.problems import STATUS
from protocol.errors import Cause
from protocol.terms import Terms
from protocol.wire import Chunk, pack
from tests import ROOT
from tests.linkage_unit import rest

FIRST, SECOND = rest.records(10, seed=1), rest.records(10, seed=2)
MARK = "Zebedee"


def put_json(body):
    return lambda owner: owner.put_bytes(1, json.dumps(body), "application/json; charset=utf-8")


BAD_CALLS = {
    "no body": ("empty-upload", lambda owner: owner.put_bytes(1, b"")),
    "no records": ("empty-upload", put_json({"records": []})),
    "other length": (
        "wrong-filter-length",
        lambda owner: owner.put_bytes(1, pack(rest.records(3, bits=128), Terms(filter_bits=128))),
    ),
    "other length as JSON": ("wrong-filter-length", put_json(rest.as_json(rest.records(3, bits=128)))),
    "cut short": ("wrong-filter-length", lambda owner: owner.put_bytes(1, pack(SECOND, owner.terms)[:-1])),
    "all ones": ("popcount-out-of-bounds", lambda owner: owner.put(1, Chunk(SECOND.refs, SECOND.filters | 255))),
    "all zeros": ("popcount-out-of-bounds", lambda owner: owner.put(1, Chunk(SECOND.refs, SECOND.filters & 0))),
    "ref twice in a chunk": ("repeated-ref", lambda owner: owner.put(1, Chunk(SECOND.refs & 0, SECOND.filters))),
    "ref of another chunk": ("repeated-ref", lambda owner: owner.put(1, rest.part(FIRST, 4, 5))),
    "changed chunk": ("conflict", lambda owner: owner.put(0, SECOND)),
    "past the agreed records": ("too-many-records", lambda owner: owner.put(1, rest.records(11, seed=3))),
    "plain text": ("unsupported-media-type", lambda owner: owner.put_bytes(1, MARK, f"text/{MARK}")),
    "not packed": ("invalid", lambda owner: owner.put_bytes(1, MARK * 9)),
    "not JSON": ("invalid", lambda owner: owner.put_bytes(1, MARK.encode() + b"\xff", "application/json")),
    "deep JSON": ("invalid", lambda owner: owner.put_bytes(1, "[" * 100_000, "application/json")),
    "local ID as ref": ("invalid", put_json({"records": 50 * [{"ref": MARK, "filter": "AA=="}]})),
    "not base64": ("invalid", put_json({"records": [{"ref": "0" * 32, "filter": MARK + "é"}]})),
    "unknown key": ("invalid", put_json({"records": [], MARK: MARK})),
    "many unknown keys": ("invalid", put_json({f"{MARK}{number}": 0 for number in range(99)})),
    "chunk number": ("invalid", lambda owner: owner.put(MARK, SECOND)),
    "huge chunk number": ("invalid", lambda owner: owner.put(2**70, SECOND)),
    "seal with a gap": ("incomplete-upload", lambda owner: owner.seal(2, 10)),
    "seal with other records": ("incomplete-upload", lambda owner: owner.seal(1, 9)),
    "seal as text": ("invalid", lambda owner: owner.seal(MARK, 10)),
    "early pairs": ("out-of-order", lambda owner: owner.call("GET", "/pairs")),
    "page size": ("invalid", lambda owner: owner.call("GET", "/pairs", params={"limit": MARK})),
    "needless handshake": ("out-of-order", lambda owner: owner.call("GET", "/handshake")),
    "route": ("no-such-route", lambda owner: owner.call("GET", f"/{MARK}")),
    "method": ("wrong-method", lambda owner: owner.call("PATCH")),
}


@pytest.fixture(scope="module")
def uploader(server):
    inviter, _ = rest.project(server, min_set_bits=1, max_records=20)
    inviter.put(0, FIRST).raise_for_status()
    return inviter


@pytest.mark.parametrize(("cause", "call"), BAD_CALLS.values(), ids=BAD_CALLS)
def test_a_bad_call_changes_nothing(server, uploader, cause, call):
    def state():
        return uploader.status(), sorted(rest.project_folder(server, uploader).rglob("*"))

    before = state()
    response = call(uploader)
    assert rest.refusal(response) == cause
    assert response.is_client_error
    assert MARK not in response.text + server.log.read_text()
    assert state() == before


@pytest.mark.parametrize(
    ("terms", "place"),
    [
        ({"filter_bits": 2**20}, "filter_bits"),
        ({"threshold": 80}, "threshold"),
        ({"threshold": True}, "threshold"),
        ({"measure": MARK}, "measure"),
        ({"min_set_bits": 250}, "min_set_bits"),
    ],
)
def test_bad_terms_are_refused_by_name(server, terms, place):
    response = rest.create(server, **terms)
    assert rest.refusal(response) == "invalid"
    assert place in response.text
    assert MARK not in response.text


def test_uploads_come_between_the_join_and_the_seal(any_server):
    inviter, invited = rest.invite(any_server)
    assert rest.refusal(inviter.put(0, FIRST)) == rest.refusal(inviter.seal(1, 10)) == "out-of-order"
    rest.join(invited)
    assert rest.refusal(inviter.seal(0, 0)) == "empty-upload"
    inviter.upload(FIRST)
    assert inviter.put(0, FIRST).is_success
    assert rest.refusal(inviter.put(1, SECOND)) == rest.refusal(inviter.call("DELETE", "/chunks")) == "out-of-order"
    assert rest.refusal(inviter.seal(1, 9)) == "conflict"


def test_a_repeat_too_far_back_to_see_on_arrival_is_refused_at_the_seal(server):
    inviter, _ = rest.project(server, filter_bits=8, max_set_bits=8)
    many = rest.records(280_000, bits=8)
    for number, chunk in enumerate([many, rest.part(many, 1234, 1235)]):
        inviter.put(number, chunk).raise_for_status()
    assert rest.refusal(inviter.seal(2, 280_001)) == "repeated-ref"

    inviter.call("DELETE", "/chunks").raise_for_status()
    inviter.upload(many, size=279_000)
    assert inviter.status()["upload"]["sealed"]
    inviter.call("DELETE").raise_for_status()


def test_every_cause_has_a_status_and_is_documented():
    page = (ROOT / "docs" / "rest.md").read_text()
    assert [cause for cause in Cause if f"| {STATUS[cause]} | `{cause}` |" not in page] == []
