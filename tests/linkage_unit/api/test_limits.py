"""Past a limit, the refusal is quick and takes bounded memory."""

import itertools
import re
import socket
import time

import httpx
import pytest

from linkage_unit.api.gate import RateLimit
from protocol.wire import MAX_CHUNK_BYTES, PACKED_MEDIA_TYPE
from tests.linkage_unit import rest
from tests.servers import Server, wait_for


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    flags = "--max-records 100 --max-pairs 50 --max-open-projects 2"
    with Server(tmp_path_factory.mktemp("strict"), *flags.split()) as server:
        yield server


def send_head(owner, token, length):
    """Announces a chunk, and sends none of it."""
    url = httpx.URL(owner.url)
    connection = socket.create_connection((url.host, url.port), timeout=30)
    connection.sendall(
        f"PUT /v1/projects/{owner.project_id}/chunks/0 HTTP/1.1\r\nHost: {url.host}\r\n"
        f"Authorization: Bearer {token}\r\nContent-Type: {PACKED_MEDIA_TYPE}\r\n"
        f"Content-Length: {length}\r\n\r\n".encode()
    )
    return connection


def test_a_wrong_token_or_size_is_refused_before_the_body_is_sent(server):
    inviter, _ = rest.project(server)
    for token, length, status in [("wrong", 1000, b"404"), (inviter.token, MAX_CHUNK_BYTES + 1, b"413")]:
        with send_head(inviter, token, length) as connection:
            assert connection.recv(100).split()[1] == status


def test_an_endless_chunked_body_is_cut_off(server):
    inviter, invited = rest.invite(server)
    endless = itertools.repeat(b" " * 2**16)
    assert rest.refusal(inviter.put_bytes(0, endless)) == "too-large"
    assert rest.refusal(inviter.call("POST", "/seal", content=endless)) == "too-large"
    assert rest.refusal(invited.put_bytes(0, endless)) == "wrong-project-or-token"


def test_stalled_and_broken_uploads_hold_nobody_up_and_leave_nothing(server):
    inviter, _ = rest.project(server)
    connections = [send_head(inviter, inviter.token, 1000) for _ in range(8)]
    assert inviter.put(1, rest.records(3)).is_success
    for connection in connections:
        connection.close()
    assert inviter.status()["upload"]["chunks"] == [1]


def test_json_that_would_swell_in_memory_is_not_parsed(server):
    inviter, _ = rest.project(server, filter_bits=8, max_set_bits=8)
    response = inviter.put_bytes(0, b'{"records":[' + b"0," * 4_000_000 + b"0]}", "application/json")
    assert "not a list of records" in response.json()["detail"]
    densest = rest.as_json(rest.records((MAX_CHUNK_BYTES - 20) // 59, bits=8))
    assert inviter.call("PUT", "/chunks/0", json=densest).is_success
    inviter.call("DELETE").raise_for_status()


def test_the_operators_limit_counts_every_variant(strict):
    inviter, _ = rest.project(strict, max_variants=4)
    people = rest.records(104)
    people.refs[:] = people.refs[::4].repeat(4, axis=0)
    inviter.put(0, rest.part(people, 0, 96)).raise_for_status()
    assert rest.refusal(inviter.put(1, rest.part(people, 96, 104))) == "too-many-records"
    inviter.put(1, rest.part(people, 96, 100)).raise_for_status()
    inviter.call("DELETE").raise_for_status()


def test_the_operators_limits_on_records_pairs_and_projects(strict):
    inviter, joiner = rest.project(strict)
    assert rest.refusal(inviter.put(0, rest.records(101))) == "too-many-records"
    spare, _ = rest.invite(strict)
    assert rest.refusal(rest.create(strict)) == "too-many-projects"

    left, right = rest.records(17, seed=1), rest.records(13, seed=2)
    left.filters[:] = right.filters[:] = left.filters[0]
    inviter.upload(left)
    joiner.upload(right)
    wait_for(lambda: strict.events("job-failed"))
    failure = inviter.status()["failure"]
    assert re.findall(r"\d+", failure) == ["50"]  # the limit, and no count of either owner's
    assert failure in joiner.call("GET", "/pairs").json()["detail"]
    assert not (rest.project_folder(strict, inviter) / "work").exists()

    assert rest.create(strict).is_success  # a finished project is no longer open
    assert spare.call("DELETE").is_success
    assert rest.create(strict).is_success


def test_a_flood_is_told_when_to_come_back(tmp_path):
    with Server(tmp_path, "--requests-per-second", "1") as server:
        replies = (rest.create(server, "wrong") for _ in range(200))
        refused = next(reply for reply in replies if reply.status_code != 401)
        assert rest.refusal(refused) == "too-many-requests"
        assert rest.http.get(f"{server.url}/healthz").is_success
        time.sleep(int(refused.headers["Retry-After"]))
        assert rest.create(server).is_success


def test_the_rate_limit_is_for_each_address_and_remembers_few():
    limit = RateLimit(per_second=0.5, addresses=2)
    assert [limit.wait("a", now=0) for _ in range(7)] == [0, 0, 0, 0, 0, 2, 2]
    assert limit.wait("b", now=0) == 0
    assert limit.wait("a", now=1) == 1
    limit.wait("b", now=1)
    limit.wait("c", now=1)
    assert limit.wait("a", now=1) == 0
