"""`kill -9` at every change of state. The same command, run again, must give the pairs of an undisturbed run."""

import resource

import pytest

from tests.servers import Server
from tests.system.owners import Owners, finish, kill_at, read_truth
from tests.system.relay import Relay

INVITE = ["POST /v1/projects", "PUT /handshake/key-share"]
JOIN = ["POST /join", "PUT /handshake/key-share", "GET /handshake", "PUT /handshake/confirmation"]
UPLOAD = ["PUT /handshake/confirmation", "PUT /chunks/0", "POST /seal"]


@pytest.mark.parametrize("delivered", [False, True])
def test_owners_killed_in_every_call_carry_on(owners, relay, task, delivered):
    def start_invite():
        return owners.start_invite()

    def start_join():
        return owners.joiner.start("join", stdin=invitation)

    for route in INVITE:
        kill_at(relay, route, start_invite, delivered=delivered)
    invitation = owners.invite()
    for route in JOIN:
        kill_at(relay, route, start_join, delivered=delivered)
    owners.join(invitation)

    for route in UPLOAD:
        kill_at(relay, route, owners.inviter.start_link, delivered=delivered)
    owners.inviter.link_until_waiting()
    kill_at(relay, "GET /", owners.inviter.start_link, delivered=delivered)
    kill_at(relay, "GET /pairs", owners.joiner.start_link, delivered=delivered)
    assert not owners.joiner.out.exists()

    owners.link()
    assert owners.pairs() == read_truth(task)


def test_link_finishes_a_join_that_was_killed(owners, relay, task):
    invitation = owners.invite()
    kill_at(relay, "POST /join", lambda: owners.joiner.start("join", stdin=invitation), delivered=False)
    owners.link()
    assert owners.pairs() == read_truth(task)


def test_an_owner_whose_disk_fills_is_told_and_loses_nothing(owners, task):
    owners.meet()
    full = owners.joiner
    owners.inviter.link_until_waiting()
    before = full.saved
    limited = full.start_link(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    assert f"Cannot write {full.home}" in finish(limited, 1).stderr
    assert full.saved == before
    owners.link()
    assert owners.pairs() == read_truth(task)


def test_owners_ride_out_a_server_killed_after_every_change(tmp_path, task):
    """The owner has its acknowledgement each time, so whatever the server then forgot would be lost for good."""
    due = [*INVITE, "POST /join", *UPLOAD, "POST /seal", "GET /pairs"]  # the second seal queues the job

    def acknowledge_and_die(request):
        reply = relay.forward(request)
        if reply and request.route in due:
            due.remove(request.route)
            server.kill()
            server.start()
        return reply

    with Server(tmp_path) as server, Relay(server.url) as relay:
        relay.behaviour = acknowledge_and_die
        owners = Owners(tmp_path, task, relay.url, server.api_key)
        owners.meet()
        owners.inviter.link_until_waiting()
        owners.joiner.link()
        relay.behave()
        owners.inviter.link()
    assert not due
    assert owners.pairs() == read_truth(task)
