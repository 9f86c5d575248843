"""Nothing acknowledged is lost, and no job runs twice: real processes, on SQLite and on PostgreSQL."""

import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx
import pytest
from sqlalchemy import text
from sqlalchemy.exc import OperationalError

from protocol.wire import pack
from tests.linkage_unit import rest, studies
from tests.servers import Server, wait_for

LEFT, RIGHT = rest.two_sides()
EXPECTED = rest.planted_pairs(LEFT, RIGHT)

# For what concerns only the data folder, where the database makes no difference.
one_database = pytest.mark.parametrize("any_server", ["server"], ids=["sqlite"], indirect=True)


@pytest.fixture
def victim(any_server):
    yield any_server
    if any_server.process.poll() is not None:  # a failed test must not fail the next
        any_server.start()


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


def every_call_of_a_study(inviter, invited):
    """The same for a standing study, up to a withdrawal."""
    partner = replace(invited, token=invited.project_id)
    ends = ((inviter, 1), (partner, 0))
    return [
        partial(invited.call, "POST", "/join", json={"token": partner.token}),
        *(partial(party.mail, to, "key-share", rest.KEY_SHARE) for party, to in ends),
        *(partial(party.mail, to, "confirmation", rest.CONFIRMATION) for party, to in ends),
        partial(inviter.mail, 1, "wrapped-key", studies.WRAPPED_KEY),
        partial(inviter.put, 1, 0, LEFT),
        partial(inviter.seal, 1, 1, 60),
        partial(partner.put, 1, 0, RIGHT),
        partial(partner.seal, 1, 1, 40),
        partial(inviter.withdraw, 2, 0, LEFT.refs[:1]),
        partial(inviter.seal, 2, lists=1, withdrawals=1),
    ]


def seven_studies(server):
    """Their parties, the calls of the six that are not begun, and the inviter's keys in the last, which is done."""
    pairs, calls = [], []
    for _ in range(7):
        inviter, invited = studies.invite(server, filters="pivotlink", parties=[])
        pairs.append((inviter, replace(invited, token=invited.project_id)))
        calls.append(every_call_of_a_study(inviter, invited))
    for call in calls[-1]:
        call().raise_for_status()
    return pairs, calls[:-1], pairs[-1][0].keys()


def test_a_kill_in_any_state_loses_nothing(victim):
    done, _ = rest.submit(victim, LEFT, RIGHT)
    assert done.pairs() == EXPECTED
    parties, study_calls, keys = seven_studies(victim)
    stalled = rest.StalledJob(victim)
    inviters, remaining = [done], []
    for made, calls in zip((0, 3, 6, 9, 11, 12), study_calls, strict=True):
        for call in calls[:made]:
            call().raise_for_status()
        remaining += calls[max(made - 1, 0) :]
    states = [inviter.status()["state"] for inviter, _ in parties]
    assert states == ["invited", "agreeing", "uploading", "uploading", "queued", "queued", "done"]
    for made in range(11):
        inviter, invited = rest.invite(victim, filters="pivotlink")
        calls = every_call(inviter, invited)
        for call in calls[:made]:
            call().raise_for_status()
        inviters.append(inviter)
        remaining += calls[max(made - 1, 0) :]  # the last is made again, as if its reply had been lost
    states = {inviter.status()["state"] for inviter in [*inviters, stalled.inviter]}
    assert states == {"invited", "agreeing", "uploading", "queued", "matching", "done"}

    # The kill also falls amid an upload, with several chunks on their way.
    uploader, _ = rest.project(victim)
    many, acknowledged = rest.records(40_000), set()

    def send(number):
        with suppress(httpx.TransportError):
            uploader.put(number, rest.part(many, 2000 * number, 2000 * number + 2000)).raise_for_status()
            acknowledged.add(number)

    with ThreadPoolExecutor(4) as pool:
        sending = pool.map(send, range(20))
        wait_for(lambda: acknowledged)
        victim.kill()
        list(sending)
    stalled.repair()
    stalled.release()
    victim.start()

    assert acknowledged <= set(uploader.status()["upload"]["chunks"])
    uploader.upload(many, size=2000)
    uploader.call("DELETE").raise_for_status()
    for call in remaining:
        call().raise_for_status()
    assert [inviter.pairs() for inviter in [*inviters, stalled.inviter]] == 13 * [EXPECTED]
    assert parties[-1][0].keys() == keys
    for inviter, partner in parties:
        assert linked(inviter, partner) == [pair for pair in EXPECTED if pair[0] != rest.hexes(LEFT.refs)[0]]


def linked(inviter, partner):
    ours, theirs = inviter.keys(), {key: ref for ref, key in partner.keys().items()}
    return [(ref, theirs[key]) for ref, key in ours.items() if key in theirs]


def test_a_kill_amid_the_run_of_a_study_loses_nothing(victim):
    left, right = rest.two_sides(20_000, 40_000, seed=9)
    inviter, partner = studies.study(victim, parties=[])
    inviter.submit(left)
    partner.submit(right)
    wait_for(lambda: list(rest.project_folder(victim, inviter).glob("run-*/*.people.npz")), longest_pause=0.005)
    victim.kill()
    assert rest.sql(victim, "SELECT state FROM runs WHERE project_id = :id", inviter) == ["matching"]
    victim.start()
    assert linked(inviter, partner) == rest.planted_pairs(left, right)
    assert [path.name for path in rest.project_folder(victim, inviter).iterdir()] == ["run-1-2"]
    assert rest.actions(victim, inviter).count("job-done") == 1
    inviter.leave()
    partner.leave()


@one_database
def test_a_long_job_resumes_from_its_last_finished_batch(victim):
    left, right = rest.two_sides(40_000, 80_000)
    inviter, _ = rest.submit(victim, left, right)

    def batches():
        with suppress(FileNotFoundError):
            files = rest.project_folder(victim, inviter).glob("work/checkpoints-*/*.npz")
            return {(path.name, path.stat().st_mtime_ns) for path in files}
        return set()

    wait_for(batches, longest_pause=0.01)
    victim.kill()
    finished = batches()
    victim.start()
    later = wait_for(lambda: len(now := batches()) > len(finished) and now, longest_pause=0.01)
    assert finished < later  # none was made again
    assert inviter.pairs() == rest.planted_pairs(left, right)


def test_a_job_that_keeps_crashing_fails_and_the_others_go_first(victim):
    """Its first attempt takes the server down, as running out of memory does. Its second raises an error."""
    deadly = rest.StalledJob(victim)
    sound, _ = rest.submit(victim, LEFT, RIGHT)
    victim.kill()
    deadly.release()
    work = rest.project_folder(victim, deadly.inviter) / "work"
    (work / "inviter/0.chunk").unlink()
    (work / "inviter/0.chunk").mkdir()
    victim.start()

    assert "crashed 2 times" in deadly.inviter.wait()["failure"]
    assert [event["error"] for event in rest.events(victim, "job-crashed", deadly.inviter)] == ["IsADirectoryError"]
    assert not work.exists()
    assert sound.pairs() == EXPECTED
    assert victim.events("job-started")[-2]["project"] == sound.project_id


def test_a_damaged_upload_fails_rather_than_links_wrongly(server):
    inviter, joiner = rest.project(server)
    inviter.upload(LEFT)
    path = rest.project_folder(server, inviter) / "work/inviter/0.chunk"
    path.write_bytes(path.read_bytes()[::-1])
    joiner.upload(RIGHT)
    assert "damaged" in inviter.wait("failed")["failure"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
@one_database
def test_a_full_disk_is_named_and_corrupts_nothing(victim, request):
    def allow(size):
        resource.prlimit(victim.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    left, right = rest.two_sides(20_000, 40, bits=2048)
    inviter, joiner = rest.project(victim, filter_bits=2048)
    rest.submit(victim, LEFT, RIGHT)[0].wait()  # the compiler has written its cache
    request.addfinalizer(partial(allow, resource.RLIM_INFINITY))
    allow(2**22)  # the log and the database stay below this
    assert rest.refusal(inviter.put(0, left)) == "disk-full"
    assert inviter.status()["upload"]["chunks"] == []

    inviter.upload(left, size=10_000)  # these fit, but the job's file of all the filters does not
    joiner.upload(right)
    assert "disk is full" in wait_for(lambda: inviter.status()["failure"])
    wait_for(lambda: attempts(victim, inviter) == 0)  # waiting for room is no crash
    allow(resource.RLIM_INFINITY)
    assert inviter.pairs() == rest.planted_pairs(left, right)
    assert inviter.status()["failure"] is None


def attempts(server, owner):
    return rest.sql(server, "SELECT attempts FROM runs WHERE project_id = :id", owner)[0]


def test_sigterm_finishes_requests_and_hands_the_job_back_uncounted(victim):
    stalled = rest.StalledJob(victim)
    uploader, _ = rest.project(victim)
    assert attempts(victim, stalled.inviter) == 1

    def body():
        content = pack(LEFT, uploader.terms)
        yield content[:100]
        uploader.status()  # by now the server has the head of the request
        victim.process.terminate()
        wait_for(lambda: not accepts_connections(victim))
        yield content[100:]

    assert uploader.put_bytes(0, body()).is_success
    assert victim.process.wait(60) == 0
    assert attempts(victim, stalled.inviter) == 0
    stalled.repair()
    stalled.release()
    victim.start()
    assert stalled.inviter.pairs() == EXPECTED
    assert uploader.status()["upload"]["records"] == len(LEFT)


def accepts_connections(server):
    with suppress(httpx.TransportError):
        return rest.http.get(f"{server.url}/healthz").is_success
    return False


def test_two_servers_share_the_jobs_and_one_that_lost_its_lease_publishes_nothing(tmp_path, victim):
    with Server(tmp_path, *victim.flags, env=victim.env | {"PIVOTLINK_DATA_DIR": victim.data_dir}) as second:
        servers = [victim, second]
        wait_for(lambda: all(rest.http.get(f"{server.url}/readyz").is_success for server in servers))

        def runs(server, owner):
            return len(rest.events(server, "job-started", owner))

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
        try:
            assert watcher.pairs() == EXPECTED
        finally:
            holder.process.send_signal(signal.SIGCONT)
            stalled.release()
        wait_for(lambda: rest.events(holder, "job-abandoned", watcher))
        assert rest.actions(heir, watcher).count("job-done") == 1
        assert len(list(rest.project_folder(heir, watcher).iterdir())) == 2
        assert watcher.pairs() == EXPECTED


def freeze_between_transactions(server):
    """Frozen inside one, a server would hold the database's lock, and nobody could take its job."""
    engine = rest.database(server)
    probe = "BEGIN EXCLUSIVE" if engine.name == "sqlite" else "LOCK TABLE projects NOWAIT"
    threads = Path(f"/proc/{server.process.pid}/task")

    def frozen():
        server.process.send_signal(signal.SIGSTOP)
        wait_for(lambda: all(") T " in stat.read_text() for stat in threads.glob("*/stat")))
        with suppress(OperationalError), engine.connect() as connection:
            return connection.execute(text(probe))
        server.process.send_signal(signal.SIGCONT)
        return None

    wait_for(frozen)
