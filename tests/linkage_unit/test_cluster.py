import signal
import subprocess
import sys
from collections import Counter

import pytest
from distributed import Client

from linkage_unit.jobs.cluster import Cluster
from linkage_unit.matching.pipeline import link
from linkage_unit.search.candidates import Task
from linkage_unit.search.kernels.bits import to_words
from linkage_unit.search.work import TooManyPairsError, Work
from protocol.terms import Terms
from tests.linkage_unit import studies
from tests.linkage_unit.dask_cluster import DaskCluster
from tests.linkage_unit.matching import test_match_keys
from tests.linkage_unit.matching.reference import Saved, families, pairs_of
from tests.linkage_unit.matching.version1.test_comparison import joined, plain_join, random_tags
from tests.linkage_unit.rest import planted_pairs, submit, two_sides
from tests.linkage_unit.search.test_lsh import DICE, tables
from tests.servers import Server, wait_for

LEFT, RIGHT = families(1, 256, (3000, 2000), 1000, 0.05, fills=[0.4])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    running = DaskCluster(tmp_path_factory.mktemp("dask")).start()
    yield running
    running.kill()


def tiles_searched(cluster):
    with cluster.client() as client:
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def tiles_on_each_node(client):
    def count():
        import gc

        gc.collect()
        return sum(type(thing).__name__ == "Tile" for thing in gc.get_objects())

    return [client.run_on_scheduler(count), *client.run(count).values()]


@pytest.mark.parametrize("hashed", [False, True], ids=["exact", "lsh"])
def test_the_pairs_equal_those_of_one_process(cluster, hashed):
    left, right = LEFT.copy(), RIGHT.copy()
    left[::30] = right[::30] = left[0]  # a crowded bucket in the whole file, but not in any one shard
    task, saved = Task(DICE, masks=tables(left, right, 40, 1) if hashed else None), Saved()
    alone = pairs_of(task.run(to_words(left), right, Work(1)).hits)
    assert pairs_of(Cluster(cluster.address)(task, to_words(left), right, Work(1, checkpoints=saved)).hits) == alone
    assert len(alone) > 9000
    assert {name.rsplit("-", 3)[0] for name in saved} == {"tile-0-1000", "tile-1000-2000", "tile-2000-3000"}


def test_a_join_is_spread_by_ranges_of_tags_and_outlasts_a_worker(cluster, monkeypatch):
    monkeypatch.setattr("linkage_unit.search.join._BAND_KEYS", 6000)
    (sides, expected), victim = test_match_keys.three_files(), cluster.workers[-1]
    victim.send_signal(signal.SIGSTOP)  # so that it holds a band when it dies
    work = Work(1, on_progress=lambda share: share > 0.5 and victim.kill())  # once the seventh of eight is back
    assert test_match_keys.joined(sides, work, runner=Cluster(cluster.address)) == expected
    assert victim.wait(10) == -signal.SIGKILL
    cluster.add_workers(1)


def test_a_join_that_is_stopped_leaves_no_client(cluster, monkeypatch):
    monkeypatch.setattr("linkage_unit.search.join._BAND_KEYS", 6000)
    clients = []
    monkeypatch.setattr("linkage_unit.jobs.cluster.Client", lambda at: clients.append(Client(at)) or clients[-1])

    def stop(share):
        if share > 0.3:
            raise InterruptedError

    sides = test_match_keys.uploads(*[test_match_keys.PEOPLE[:40]] * 2)
    with pytest.raises(InterruptedError) as stopped:  # whose traceback keeps the join's frames alive
        test_match_keys.joined(sides, Work(1, on_progress=stop), runner=Cluster(cluster.address))
    assert [client.status for client in clients] == ["closed"], stopped


def test_a_join_of_match_keys_1_is_spread_band_by_band(cluster):
    left, right, saved = *random_tags(0, (60, 50), 300), Saved()
    assert joined(left, right, Work(1, checkpoints=saved), Cluster(cluster.address)) == plain_join(left, right) != {}
    assert len(saved) == 16


def test_two_searches_keep_their_tiles_apart_in_one_store(cluster):
    work = Work(1, checkpoints=Saved())
    for name, right in {"first": RIGHT, "second": RIGHT[::-1].copy()}.items():
        found = Cluster(cluster.address)(Task(DICE), to_words(LEFT), right, work.scope(name))
        assert pairs_of(found.hits) == pairs_of(Task(DICE).run(to_words(LEFT), right, Work(1)).hits)


def test_the_limit_on_pairs_holds_in_a_tile_and_over_all(cluster):
    terms = Terms(filter_bits=256, threshold=0.88, pairs="all")
    for limit in (10, len(link(LEFT, RIGHT, terms, threads=1).left) - 1):
        with pytest.raises(TooManyPairsError, match=f"{limit:,} pairs") as raised:
            link(LEFT, RIGHT, terms, threads=1, max_pairs=limit, runner=Cluster(cluster.address))
        assert (raised.value.code, raised.value.facts) == ("too-many-pairs", {"max_pairs": limit})
    assert "array(" not in (cluster.folder / "dask.log").read_text()


def test_a_killed_worker_costs_only_its_unfinished_tile(cluster):
    victim, saved = cluster.workers[-1], Saved()
    victim.send_signal(signal.SIGSTOP)  # so that it holds a tile when it dies

    def kill_at_the_end(_):
        if len(saved) == 8:
            victim.kill()

    work = Work(1, checkpoints=saved, on_progress=kill_at_the_end)
    found = Cluster(cluster.address)(Task(DICE), to_words(LEFT), RIGHT, work)
    assert victim.wait(10) == -signal.SIGKILL
    assert len(saved) == 9
    assert pairs_of(found.hits) == pairs_of(Task(DICE).run(to_words(LEFT), RIGHT, Work(1)).hits)
    cluster.add_workers(1)


def test_a_job_waits_for_its_scheduler_and_leaves_no_filter_on_the_cluster(cluster, tmp_path):
    left, right = two_sides(3000, 2000)
    cluster.kill()
    env = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    with Server(tmp_path, "--scheduler", cluster.address, "--max-attempts=1", env=env) as server:
        inviter, _ = submit(server, left, right)
        assert "cannot reach its Dask scheduler" in wait_for(lambda: inviter.status()["failure"])
        cluster.start()
        assert inviter.pairs() == planted_pairs(left, right)
        assert tiles_searched(cluster) == 9
        (registry, hospital, _), sent = studies.running_study(server)
        assert studies.in_order(registry.keys(), sent[0])[:10] == studies.in_order(hospital.keys(), sent[1])[:10]
        assert tiles_searched(cluster) > 9
        assert all(line.startswith("{") for line in server.log.read_text().splitlines())

    with cluster.client() as client:
        wait_for(lambda: tiles_on_each_node(client) == [0, 0, 0], seconds=20)
    stored = b"".join(path.read_bytes() for path in cluster.folder.rglob("*") if path.is_file())
    assert not any(row.tobytes() in stored for row in (*left.filters[::100], *right.filters[::100]))


def test_without_the_flag_dask_is_not_imported():
    modules = "linkage_unit.cli, linkage_unit.api.server, linkage_unit.jobs.job, linkage_unit.matching.pipeline"
    check = f"import sys, {modules}; print(*sys.modules)"
    loaded = Counter(subprocess.check_output([sys.executable, "-c", check], text=True).split())
    assert (loaded["numba"], loaded["dask"], loaded["distributed"]) == (1, 0, 0)
