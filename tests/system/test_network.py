"""Networks that drop, delay and refuse, and the rule on plain HTTP."""

import json
import socket
import time

import pytest

from data_owner import InputError, RefusedError, UnreachableError
from protocol.terms import MAX_FILTER_BITS
from tests.system.owners import Owners, read_rows, read_truth, write_rows
from tests.system.relay import Reply


def problem(status, code):
    return Reply.of({"title": "No", "status": status, "code": code, "detail": f"Because of {code}."}, status)


@pytest.mark.parametrize("fault", ["request lost", "reply lost", "429", "502"])
def test_every_call_is_safe_to_fail_once(owners, relay, task, fault):
    failed = set()

    def fail_first_time(request):
        call = (request.route, request.headers.get("Authorization"))
        if call in failed:
            return relay.forward(request)
        failed.add(call)
        if fault == "reply lost":
            relay.forward(request)
        return {"429": problem(429, "too-many-requests"), "502": Reply(502, b"<html>")}.get(fault)

    relay.behaviour = fail_first_time
    owners.meet()
    owners.link()
    assert owners.pairs() == read_truth(task)
    assert owners.inviter.was_told("Trying again")
    owners.inviter.delete()
    assert not owners.inviter.home.exists()


def test_retry_after_is_honoured(owners, relay):
    times = []

    def busy_at_first(request):
        times.append(time.monotonic())
        return relay.forward(request) if len(times) > 1 else Reply(429, headers={"Retry-After": "1"})

    relay.behaviour = busy_at_first
    owners.invite()
    assert times[1] - times[0] >= 1


def test_retries_end_whatever_the_server_asks(owners, relay):
    owners.meet()
    relay.behaviour = lambda _: Reply(503, headers={"Retry-After": "86400"})
    with pytest.raises(UnreachableError, match="run the same command again"):
        owners.inviter.link(retry_for=0.2)


@pytest.mark.parametrize(("status", "code"), [(429, "too-many-projects"), (507, "disk-full"), (409, "conflict")])
def test_a_refusal_that_will_not_pass_is_not_retried(owners, relay, status, code):
    relay.behaviour = lambda _: problem(status, code)
    with pytest.raises(RefusedError, match=code):
        owners.invite()
    assert len(relay.requests) == 1


def test_a_wrong_url_fails_and_leaves_the_home_free(owners, relay, monkeypatch):
    monkeypatch.setattr("data_owner.project.transport._FIRST_CONTACT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        owners.url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(UnreachableError, match="Check the URL"):
            owners.invite()
    owners.url = relay.url
    for other_site in (Reply(200, b"<html>"), Reply(404, b"<html>"), Reply(302, headers={"Location": "/login"})):
        relay.behaviour = lambda _, reply=other_site: reply
        with pytest.raises(UnreachableError, match="URL"):
            owners.invite()
    relay.behave()
    assert owners.meet().fingerprint


@pytest.fixture
def interrupted(tmp_path, long_task, server, relay):
    """The inviter has sent the first of its three chunks."""
    owners = Owners(tmp_path, long_task, relay.url, server.api_key, ".json")
    owners.meet(external_bits=MAX_FILTER_BITS)
    relay.on("PUT /chunks/1", lambda _: Reply(503))
    with pytest.raises(UnreachableError):
        owners.inviter.link(retry_for=0)
    relay.behave()
    relay.requests.clear()
    return owners


def test_an_upload_resumes_with_the_missing_chunks(interrupted, relay, long_task):
    interrupted.inviter.link_until_waiting()
    assert [route for route in relay.routes if "chunks" in route] == ["PUT /chunks/1", "PUT /chunks/2"]
    interrupted.link()
    assert interrupted.pairs() == read_truth(long_task)


def test_an_upload_starts_afresh_if_the_file_changed_between_runs(interrupted, long_task):
    clks = json.loads(interrupted.inviter.file.read_text())["clks"]
    interrupted.inviter.file.write_text(json.dumps({"clks": clks[::-1]}))
    interrupted.link()
    assert interrupted.inviter.was_told("starts afresh")
    assert interrupted.pairs() == {(str(len(clks) - 1 - int(left)), right) for left, right in read_truth(long_task)}


def test_a_file_that_changes_during_the_upload_is_not_sealed(owners, relay, task):
    owners.meet()
    rows = read_rows(owners.inviter.file)
    write_rows(owners.inviter.file, rows[:10])

    def finish_the_export(request):
        write_rows(owners.inviter.file, rows)
        return relay.forward(request)

    relay.on("PUT /chunks/0", finish_the_export)
    with pytest.raises(InputError, match="changed while"):
        owners.inviter.link()
    assert "POST /seal" not in relay.routes
    relay.behave()
    owners.link()
    assert owners.pairs() == read_truth(task)


def test_plain_http_off_loopback_is_refused_before_any_connection(owners, relay, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    owners.url = f"http://127.1:{relay.port}"  # this test's own relay, by a name that is not known to be loopback
    with pytest.raises(InputError, match="--allow-http"):
        owners.invite()
    assert not relay.requests

    invitation = owners.invite(allow_http=True)
    relay.requests.clear()
    with pytest.raises(InputError, match="--allow-http"):
        owners.join(invitation)
    assert not relay.requests
    assert owners.join(invitation, allow_http=True).fingerprint


def test_loopback_is_never_sent_through_a_proxy(owners, server, relay, monkeypatch):
    monkeypatch.setenv("http_proxy", relay.url)
    monkeypatch.setenv("no_proxy", "")
    owners.url = server.url
    assert owners.meet().fingerprint
    assert not relay.requests


def test_a_result_of_several_pages_is_whole(owners, relay, task, monkeypatch):
    monkeypatch.setattr("data_owner.project.client.MAX_PAIRS_PER_PAGE", 7)
    owners.meet()
    owners.link()
    assert owners.pairs() == read_truth(task)
    assert sum(reply.body.startswith(b"PVLP") for reply in relay.replies) == 2 * -(-len(read_truth(task)) // 7)
