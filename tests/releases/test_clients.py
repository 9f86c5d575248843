"""A past release's client with today's server: running for real, and as a recording."""

import json
from datetime import datetime

import httpx
import pytest

import data_owner
from tests.releases import release_id, releases_with
from tests.releases.archives import unpack
from tests.releases.owners import link_both, linked_ids, old_client, read_rows
from tests.servers import wait_for

# Release 1's client refuses any other key in these objects, and any other word in these places.
CLOSED_OBJECTS = {"terms", "key_share", "confirmation"}
CLOSED_WORDS = {
    "state": {"invited", "agreeing", "uploading", "queued", "matching", "done", "failed"},
    "basis": {"terms", "estimated", "cautious"},
}
DRAWN = {"project_id", "token", "join_token"}
# Wording may improve, and so may an estimate.
FREE = {"title", "detail", "outcome.threshold", "outcome.basis", "outcome.false_link_share"}
RUNNING = ("queued", "matching")


@pytest.fixture(scope="module", params=releases_with("client.tar.gz"), ids=release_id)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def source(release, tmp_path_factory):
    return unpack(release / "client.tar.gz", tmp_path_factory.mktemp("client"))


@pytest.fixture(scope="module")
def old(source):
    with old_client(source) as client:
        yield client


def test_two_old_clients_link(release, source, old, server, tmp_path):
    files = [release / "inputs" / name for name in ("left.csv", "right.csv")]
    schema = release / "inputs/schemas/plain.toml"
    with old_client(source) as other:
        invitation = old.invite(server.url, home=tmp_path / "inviter", api_key=server.api_key, schema=schema)
        other.join(invitation, home=tmp_path / "joiner")
        link_both([old, other], tmp_path, files)
        assert linked_ids(tmp_path) == [[f"L{person}", f"R{person}"] for person in range(10, 32)]
        other.delete(home=tmp_path / "joiner")


def link_a_file_to_itself(inviter, joiner, server, schema, file, folder):
    """At the threshold 1, a record links only if both clients make the same filter of it, bit for bit."""
    invitation = inviter.invite(server.url, home=folder / "inviter", api_key=server.api_key, schema=schema, threshold=1)
    joined = joiner.join(invitation, home=folder / "joiner")
    link_both([inviter, joiner], folder, [file, file])
    assert linked_ids(folder) == [[row["id"]] * 2 for row in read_rows(file)], schema.name
    return joined


def test_a_new_owner_joins_an_old_inviter(release, old, server, tmp_path):
    inputs = release / "inputs"
    link_a_file_to_itself(old, data_owner, server, inputs / "schemas/tuned.toml", inputs / "left.csv", tmp_path)


def test_an_old_owner_joins_a_new_inviter_under_every_schema(release, old, server, tmp_path):
    for schema in (release / "inputs/schemas").iterdir():
        # The line that keeps a new project to the encoding that an old partner knows.
        pinned, folder = tmp_path / schema.name, tmp_path / schema.stem
        pinned.write_text("version = 1\n" + schema.read_text())
        joined = link_a_file_to_itself(data_owner, old, server, pinned, release / "inputs/left.csv", folder)

        # Both followed today's reading of the schema, which must also be the old client's own.
        old.invite(server.url, home=folder / "own", api_key=server.api_key, schema=schema, threshold=1)
        own = old.status(home=folder / "own")
        assert (joined["schema"], joined["terms"]) == (own["schema"], own["terms"])


def test_the_recorded_requests_get_replies_that_the_old_client_can_read(release, server):
    calls = json.loads((release / "exchange.json").read_text())
    # What the recording's server drew at random, and what today's has drawn in its place.
    drawn = {calls[0]["headers"]["Authorization"].removeprefix("Bearer "): server.api_key}

    def redrawn(text):
        for then, today in drawn.items():
            text = text.replace(then, today)
        return text

    with httpx.Client(base_url=server.url, trust_env=False, timeout=120) as http:
        for call in calls:
            body = bytes.fromhex(call["body"]) if "/chunks/" in call["path"] else call["body"].encode()
            headers = {name: redrawn(value) for name, value in call["headers"].items()}
            request = httpx.Request(call["method"], server.url + redrawn(call["path"]), headers=headers, content=body)
            then, free = call["reply"] or {}, FREE
            if then.get("partner_sealed") and then["upload"]["sealed"]:
                if call["method"] == "GET" and then["state"] == "done":
                    wait_for(lambda request=request: http.send(request).json().get("state") not in RUNNING)
                else:  # the job runs at its own pace
                    free = FREE | {"state", "progress", "outcome"}

            reply = http.send(request)
            assert reply.status_code == call["status"], (call["method"], call["path"], reply.text)
            if then:
                if call["status"] == 201:
                    drawn |= {then[key]: reply.json()[key] for key in DRAWN}
                assert_readable(reply.json(), json.loads(redrawn(json.dumps(then))), free)


def assert_readable(today, then, free, path=""):
    """A reply may have gained keys, where the old client allows that. Values are the same, unless they are `free`."""
    key = path.rpartition(".")[2]
    if key in CLOSED_WORDS:
        assert today in CLOSED_WORDS[key], path
    if path in free:
        assert None in (today, then) or type(today) is type(then), path
    elif key.endswith("expires_at"):
        assert datetime.fromisoformat(today).tzinfo, path
    elif isinstance(then, dict):
        assert today.keys() == then.keys() if key in CLOSED_OBJECTS else today.keys() >= then.keys(), path
        for name, value in then.items():
            assert_readable(today[name], value, free, f"{path}.{name}".lstrip("."))
    elif isinstance(then, list):
        for pair in zip(today, then, strict=True):
            assert_readable(*pair, free, path)
    else:
        assert today == then, path
