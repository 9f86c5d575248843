"""Also stored by release 1: projects of owners who speak plain REST, and homes with the test vectors' keys.

`v1-KIND.tar.gz` has a data folder, and the tokens and records to carry on with. `stored_homes` needs no linkage unit.
"""

import json
import shutil
from pathlib import Path

import httpx
import pytest

import data_owner
from protocol.pairs import PackedPairs, pack_page
from tests import ROOT
from tests.releases.archives import DATABASES, audit_trail, readdress_home, restored_server
from tests.servers import wait_for
from tests.system.relay import Relay, Reply

RELEASE = Path(__file__).with_name("1")
HOMES = RELEASE / "stored_homes"
AGREED = json.loads((ROOT / "docs/vectors/key-agreement.json").read_text())
REPLIES = json.loads((HOMES / "replies.json").read_text())


@pytest.mark.parametrize("kind", DATABASES)
def test_a_stored_linkage_unit_carries_on_from_every_state(tmp_path, kind):
    with (
        restored_server(RELEASE / f"v1-{kind}.tar.gz", kind, tmp_path) as (server, notes, _),
        httpx.Client(trust_env=False, timeout=120) as http,
    ):

        def send(method, path, token, body=None):
            headers = {"Authorization": f"Bearer {token}"}
            reply = http.request(method, f"{server.url}/v1/projects{path}", headers=headers, json=body)
            return reply.raise_for_status().content and reply.json()

        def call(state, method="GET", path="", body=None, token=None):
            project_id, own_token = notes["owners"][state]
            return send(method, f"/{project_id}{path}", token or own_token, body)

        send("POST", "", notes["api_key"], {"filter_bits": 256})
        assert call("invited", token=call("invited", "POST", "/join")["token"])["state"] == "uploading"
        assert call("agreeing", path="/handshake")["key_share"] == {"public_key": "1" * 64, "tag": "2" * 64}
        call("uploading", "PUT", "/chunks/1", notes["last_chunk"])
        call("uploading", "POST", "/seal", {"chunks": 2, "records": 60})
        for state in ("uploading", "queued", "matching", "done"):
            wait_for(lambda state=state: call(state)["state"] in ("done", "failed"))
            assert [[pair["ref"], pair["partner_ref"]] for pair in call(state, path="/pairs")["pairs"]] == notes[
                "pairs"
            ]
        assert audit_trail(server, notes["owners"]["done"][0])[0]["action"] == "project-created"


@pytest.fixture
def unit():
    """Stands in for the linkage unit that these homes knew."""
    with Relay() as relay:
        pairs = bytes.fromhex("".join(pair["ref"] + pair["partner_ref"] for pair in REPLIES["GET /pairs"]["pairs"]))
        page = Reply(200, pack_page(PackedPairs(pairs, graded=False), more=False))
        relay.behaviour = lambda request: page if request.route == "GET /pairs" else Reply.of(REPLIES[request.route])
        yield relay


def restore(name, folder, unit):
    home = shutil.copytree(HOMES / name, folder / "home")
    readdress_home(home, unit.url)
    return home


def test_a_home_that_has_invited_agrees_on_the_key(tmp_path, unit):
    assert data_owner.status(home=restore("invited", tmp_path, unit)).fingerprint == AGREED["fingerprint"]


@pytest.mark.parametrize("name", ["sealed", "done"])
def test_a_home_that_has_uploaded_gives_its_result(tmp_path, unit, name):
    result = data_owner.link(HOMES / "records.csv", out=tmp_path / "matches.csv", home=restore(name, tmp_path, unit))
    assert (tmp_path / "matches.csv").read_bytes() == (HOMES / "matches.csv").read_bytes()
    assert (result.pairs, result.records_sent, result.fingerprint) == (2, 3, AGREED["fingerprint"])
    assert bool(unit.requests) == (name == "sealed")
