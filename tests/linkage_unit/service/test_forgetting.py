"""Marker bytes are planted as filters and refs, and then looked for in every file of the data folder."""

import secrets
import stat
from datetime import UTC, datetime, timedelta

import pytest

from tests.linkage_unit import rest
from tests.servers import wait_for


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
    wait_for(lambda: rest.events(any_server, "job-abandoned", stalled.joiner))
    assert not rest.project_folder(any_server, stalled.joiner).exists()
    left, right = marked_sides()
    assert rest.submit(any_server, left, right)[0].pairs() == rest.planted_pairs(left, right)


def days_until(moment):
    return round((datetime.fromisoformat(moment) - datetime.now(UTC)) / timedelta(1))


def test_an_invitation_expires(server):
    assert days_until(rest.create(server).json()["invitation_expires_at"]) == 2
    _, invited = rest.invite(server)
    rest.sql(server, "UPDATE parties SET invitation_expires_at = 1, checksum = NULL WHERE project_id = :id", invited)
    assert rest.refusal(invited.call("POST", "/join")) == "invitation-expired"


def test_results_and_abandoned_projects_expire(any_server):
    (left, right), (unsealed, _) = marked_sides(), marked_sides()
    (abandoned, _), (kept, _) = rest.project(any_server), rest.project(any_server)
    abandoned.put(0, unsealed).raise_for_status()
    finished, _ = rest.submit(any_server, left, right)
    assert (days_until(abandoned.status()["expires_at"]), days_until(finished.wait()["expires_at"])) == (3, 4)

    for owner in (abandoned, finished):
        rest.sql(any_server, "UPDATE projects SET expires_at = 1, checksum = NULL WHERE id = :id", owner)
        assert rest.refusal(owner.call("GET")) == "wrong-project-or-token"
    wait_for(lambda: not traces(any_server, left.refs[:20], unsealed.refs, unsealed.filters), longest_pause=1)
    assert rest.actions(any_server, finished)[-2:] == ["job-done", "project-expired"]
    assert kept.status()["state"] == "uploading"
