"""Marker bytes are planted as filters and refs, and then looked for in every file of the data folder."""

import secrets
import stat

import pytest

from tests.servers import Server, wait_for
from tests.unit import rest


def marked_sides():
    return rest.two_sides(seed=secrets.randbits(60))


def traces(server, *arrays):
    """How many rows of the arrays lie in the data folder, raw or as hex."""
    content = rest.stored_bytes(server)
    rows = [row.tobytes() for array in arrays for row in array]
    return sum(row in content or row.hex().encode() in content for row in rows)


def test_the_run_leaves_only_matched_refs_and_deleting_leaves_nothing(any_server):
    left, right = marked_sides()
    inviter, joiner = rest.project(any_server)
    inviter.upload(left)
    assert traces(any_server, left.refs, left.filters) == 2 * len(left)
    for path in [any_server.data_dir, *rest.project_folder(any_server, inviter).rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0

    joiner.upload(right)
    inviter.wait("done")
    assert traces(any_server, left.filters, right.filters, left.refs[20:], right.refs[20:]) == 0
    assert traces(any_server, left.refs[:20]) == 20

    joiner.call("DELETE").raise_for_status()
    assert traces(any_server, left.refs, right.refs) == 0
    assert rest.refusal(inviter.call("GET")) == "wrong-project-or-token"


def test_deleted_rows_do_not_linger_in_the_database_file(server):
    inviter, _ = rest.invite(server, filters="pivotlink")
    marker = secrets.token_hex(32)
    inviter.call("PUT", "/handshake/key-share", json=rest.KEY_SHARE | {"tag": marker}).raise_for_status()
    assert marker.encode() in rest.stored_bytes(server)
    inviter.call("DELETE").raise_for_status()
    assert marker.encode() not in rest.stored_bytes(server)


@pytest.mark.parametrize("path", ["", "/chunks"])
def test_an_unfinished_upload_can_be_taken_back(any_server, path):
    left, _ = marked_sides()
    inviter, _ = rest.project(any_server)
    inviter.put(0, left).raise_for_status()
    inviter.call("DELETE", path).raise_for_status()
    assert traces(any_server, left.refs, left.filters) == 0


def test_deleting_cancels_a_running_job(any_server):
    stalled = rest.StalledJob(any_server)
    stalled.joiner.call("DELETE").raise_for_status()
    stalled.release()
    wait_for(lambda: stalled.joiner.project_id in [event["project"] for event in any_server.events("job-abandoned")])
    assert not rest.project_folder(any_server, stalled.joiner).exists()
    left, right = marked_sides()
    assert rest.submit(any_server, left, right)[0].pairs() == rest.planted_pairs(left, right)


def test_invitations_results_and_abandoned_projects_expire(tmp_path):
    left, right = marked_sides()
    instant = 1e-6
    with Server(tmp_path) as server:
        (abandoned, _), (finished, joiner), (kept, _) = (rest.project(server) for _ in range(3))
        abandoned.put(0, rest.part(left, 30, 60)).raise_for_status()
        finished.upload(rest.part(left, 0, 30))
    server.flags = ["--invitation-days", str(instant), "--result-days", str(instant)]
    with server:
        _, invited = rest.invite(server)
        joiner.upload(right)
        wait_for(lambda: finished.call("GET").status_code == 404)
        assert rest.refusal(invited.call("POST", "/join")) == "invitation-expired"
    server.flags = ["--idle-days", str(instant)]
    with server:
        abandoned.seal(1, 30)  # its last step
        wait_for(lambda: not traces(server, left.refs, left.filters, right.refs, right.filters))
        assert rest.refusal(abandoned.call("GET")) == "wrong-project-or-token"
        assert rest.actions(server, finished)[-2:] == ["job-done", "project-expired"]
        assert kept.status()["state"] == "uploading"
