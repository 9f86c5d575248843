"""Nothing acknowledged is lost, and no job runs twice: real processes, on SQLite and on PostgreSQL."""

import os
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial

import httpx
import pytest
from sqlalchemy import NullPool, create_engine, text
from sqlalchemy.exc import OperationalError

from protocol.wire import pack
from tests.servers import Server, wait_for
from tests.unit import rest

LEFT, RIGHT = rest.two_sides()
EXPECTED = rest.planted_pairs(LEFT, RIGHT)


@pytest.fixture
def victim(tmp_path, database_url):
    with Server(tmp_path, "--max-attempts", "2", env={"PIVOTLINK_DATABASE_URL": database_url}) as server:
        yield server


def every_call(inviter, invited):
    """A whole run, as calls that are all safe to repeat."""
    joiner = replace(invited, token=invited.project_id)
    owners = (inviter, joiner)
    return [
        partial(invited.call, "POST", "/join", json={"token": joiner.token}),
        *(partial(owner.call, "PUT", "/handshake/key-share", json=rest.KEY_SHARE) for owner in owners),
        *(partial(owner.call, "PUT", "/handshake/confirmation", json=rest.CONFIRMATION) for owner in owners),
        partial(inviter.put, 0, rest.part(LEFT, 0, 30)),
        partial(inviter.put, 1, rest.part(LEFT, 30, 60)),
        partial(inviter.seal, 2, 60),
        partial(joiner.put, 0, RIGHT),
        partial(joiner.seal, 1, 40),
    ]


def test_a_kill_in_any_state_loses_nothing(victim):
    done, _ = rest.submit(victim, LEFT, RIGHT)
    assert done.pairs() == EXPECTED
    stalled = rest.StalledJob(victim)
    inviters, remaining = [done], []
    for made in range(11):
        inviter, invited = rest.invite(victim, filters="pivotlink")
        calls = every_call(inviter, invited)
        for call in calls[:made]:
            call().raise_for_status()
        inviters.append(inviter)
        remaining += calls[max(made - 1, 0) :]  # the last is made again, as if its reply had been lost
    states = {inviter.status()["state"] for inviter in [*inviters, stalled.inviter]}
    assert states == {"invited", "agreeing", "uploading", "queued", "matching", "done"}

    victim.kill()
    stalled.repair()
    stalled.release()
    victim.start()
    for call in remaining:
        call().raise_for_status()
    assert [inviter.pairs() for inviter in [*inviters, stalled.inviter]] == 13 * [EXPECTED]


def test_kills_amid_an_upload_and_a_long_job_lose_no_chunk_and_no_finished_batch(victim):
    left, right = rest.two_sides(40_000, 80_000)
    inviter, joiner = rest.project(victim)
    acknowledged = []

    def send(number):
        with suppress(httpx.TransportError):
            inviter.put(number, rest.part(left, 2000 * number, 2000 * number + 2000)).raise_for_status()
            acknowledged.append(number)

    with ThreadPoolExecutor(4) as pool:
        sending = pool.map(send, range(20))
        wait_for(lambda: acknowledged)
        victim.kill()
        list(sending)
    victim.start()
    assert set(acknowledged) <= set(inviter.status()["upload"]["chunks"])
    inviter.upload(left, size=2000)
    joiner.upload(right)

    def batches():
        with suppress(FileNotFoundError):
            files = rest.project_folder(victim, inviter).glob("work/checkpoints-*/*.npy")
            return {(path.name, path.stat().st_mtime_ns) for path in files}
        return set()

    wait_for(batches)
    victim.kill()
    finished = batches()
    victim.start()
    assert finished < wait_for(lambda: len(now := batches()) > len(finished) and now)  # more, and none made again
    assert inviter.pairs() == rest.planted_pairs(left, right)


def test_a_job_that_keeps_crashing_fails_and_the_others_go_on(victim):
    broken, joiner = rest.project(victim)
    broken.upload(LEFT)
    (rest.project_folder(victim, broken) / "work/inviter/0.chunk").unlink()
    joiner.upload(RIGHT)
    assert "crashed 2 times" in broken.wait("failed")["failure"]
    assert [event["error"] for event in victim.events("job-crashed")] == 2 * ["FileNotFoundError"]

    # This job takes its server down with it, as one that runs out of memory does.
    deadly = rest.StalledJob(victim)
    sound, _ = rest.submit(victim, LEFT, RIGHT)
    victim.kill()
    deadly.release()
    victim.start()
    assert sound.pairs() == EXPECTED
    wait_for(lambda: sum(event["project"] == deadly.inviter.project_id for event in victim.events("job-started")) == 2)
    victim.kill()
    victim.start()
    assert "crashed 2 times" in deadly.inviter.wait("failed")["failure"]
    assert not list(victim.data_dir.glob("projects/*/work"))


def test_a_damaged_upload_fails_rather_than_links_wrongly(server):
    inviter, joiner = rest.project(server)
    inviter.upload(LEFT)
    path = rest.project_folder(server, inviter) / "work/inviter/0.chunk"
    path.write_bytes(path.read_bytes()[::-1])
    joiner.upload(RIGHT)
    assert "damaged" in inviter.wait("failed")["failure"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_is_named_and_corrupts_nothing(victim):
    def allow(size):
        resource.prlimit(victim.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    left, right = rest.two_sides(40_000, 40)
    inviter, joiner = rest.project(victim)
    wait_for(lambda: victim.events("kernels-compiled"))
    allow(2**20)
    assert rest.refusal(inviter.put(0, left)) == "disk-full"
    assert inviter.status()["upload"]["chunks"] == []

    inviter.upload(left, size=10_000)  # these fit, but the job's file of all the filters does not
    joiner.upload(right)
    wait_for(lambda: sum("project" in event for event in victim.events("disk-full")) > 2)  # more than --max-attempts
    assert "disk is full" in wait_for(lambda: inviter.status()["failure"])
    allow(resource.RLIM_INFINITY)
    assert inviter.pairs() == rest.planted_pairs(left, right)
    assert inviter.status()["failure"] is None


def test_sigterm_finishes_requests_and_hands_the_job_back_uncounted(tmp_path, database_url):
    with Server(tmp_path, "--max-attempts", "1", env={"PIVOTLINK_DATABASE_URL": database_url}) as server:
        stalled = rest.StalledJob(server)
        uploader, _ = rest.project(server)

        def body():
            content = pack(LEFT, uploader.terms)
            yield content[:100]
            uploader.status()  # by now the server has the head of the request
            server.process.terminate()
            wait_for(lambda: not accepts_connections(server))
            yield content[100:]

        assert uploader.put_bytes(0, body()).is_success
        assert server.process.wait(60) == 0
        stalled.repair()
        stalled.release()
        server.start()
        assert stalled.inviter.pairs() == EXPECTED
        assert uploader.status()["upload"]["records"] == len(LEFT)
        assert server.stop() == 0


def accepts_connections(server):
    with suppress(httpx.TransportError):
        return rest.http.get(f"{server.url}/healthz").is_success
    return False


def test_two_servers_share_the_jobs_and_one_that_lost_its_lease_publishes_nothing(tmp_path, database_url):
    env = {
        "PIVOTLINK_DATABASE_URL": database_url,
        "PIVOTLINK_DATA_DIR": tmp_path / "data",
        "PIVOTLINK_LEASE_SECONDS": 3,
    }
    servers = [Server(tmp_path / name, env=env) for name in ("one", "two")]
    with ExitStack() as stack:
        with ThreadPoolExecutor(2) as pool:  # both find the store empty, and race to set it up
            list(pool.map(stack.enter_context, servers))
        for server in servers:
            wait_for(partial(server.events, "kernels-compiled"))

        def runs(server, owner):
            return sum(event["project"] == owner.project_id for event in server.events("job-started"))

        inviters = []
        for _ in range(6):
            inviter, joiner = rest.project(servers[0])
            inviter.upload(LEFT)
            replace(joiner, url=servers[1].url).upload(RIGHT)
            inviters.append(inviter)
        assert [inviter.pairs() for inviter in inviters] == 6 * [EXPECTED]
        assert [sum(runs(server, inviter) for server in servers) for inviter in inviters] == 6 * [1]

        stalled = rest.StalledJob(servers[0])
        holder, heir = servers if runs(servers[0], stalled.inviter) else servers[::-1]
        time.sleep(4)  # longer than the lease, which the holder renews though its job makes no progress
        assert not runs(heir, stalled.inviter)
        stalled.repair()
        freeze_between_transactions(holder)
        watcher = replace(stalled.inviter, url=heir.url)
        assert watcher.pairs() == EXPECTED

        holder.process.send_signal(signal.SIGCONT)
        stalled.release()
        wait_for(lambda: holder.events("job-abandoned"))
        assert rest.actions(heir, watcher).count("job-done") == 1
        assert len(list(rest.project_folder(heir, watcher).iterdir())) == 2
        assert watcher.pairs() == EXPECTED


def freeze_between_transactions(server):
    """Frozen inside one, a server would hold the database's lock, and nobody could take its job."""
    url = server.env["PIVOTLINK_DATABASE_URL"] or f"sqlite:///{server.data_dir}/pivotlink.sqlite?timeout=0"
    probe = "LOCK TABLE projects NOWAIT" if url.startswith("postgresql") else "BEGIN EXCLUSIVE"

    def frozen():
        server.process.send_signal(signal.SIGSTOP)
        os.waitpid(server.process.pid, os.WUNTRACED)
        with suppress(OperationalError), create_engine(url, poolclass=NullPool).connect() as connection:
            return connection.execute(text(probe))
        server.process.send_signal(signal.SIGCONT)
        return None

    wait_for(frozen)
