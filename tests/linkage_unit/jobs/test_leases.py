"""Leases and the sweep, without a server."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from linkage_unit.jobs.expiry import sweep
from linkage_unit.jobs.job import Job
from linkage_unit.jobs.leases import LeaseLostError, claim
from linkage_unit.service.status import state_of
from linkage_unit.settings import Settings
from linkage_unit.store.models import Project
from protocol.messages import Outcome, State
from tests.linkage_unit.store.rows import ID

LAPSING = Settings(lease_seconds=-1, max_attempts=2)  # every lease has run out as soon as it is given
OUTCOME = Outcome(threshold=0.8, basis="terms")


def state(store):
    with store.database.read() as session:
        return state_of(session.get(Project, ID))


def test_only_the_latest_lease_can_write(store):
    old, new = claim(store, LAPSING), claim(store, Settings())
    assert claim(store, Settings()) is None
    for write in (old.renew, lambda: old.succeed(OUTCOME), lambda: old.fail(""), lambda: old.hand_back(crashed=True)):
        with pytest.raises(LeaseLostError):
            write()
    new.renew()


def test_crashes_count_only_while_the_job_makes_no_progress(store):
    for _ in range(4):
        claim(store, LAPSING).renew(advanced=True)
    assert [claim(store, LAPSING).decided for _ in range(3)] == [False, False, True]


def test_after_a_crash_between_verdict_and_clean_up_the_next_holder_only_cleans_up(store):
    claim(store, LAPSING).succeed(OUTCOME)
    assert state(store) == State.MATCHING
    Job(store, LAPSING, claim(store, LAPSING)).perform()
    assert state(store) == State.DONE
    assert not list(store.folder.root.glob("projects/*/work"))


def test_the_sweep_removes_what_a_crash_left_of_a_deleted_project_and_nothing_else(store):
    projects = store.folder.root / "projects"
    for name in ("b" * 32, "thesis"):
        (projects / name / "work").mkdir(parents=True)
    sweep(store)
    assert sorted(path.name for path in projects.iterdir()) == [ID, "thesis"]


def test_of_many_claims_at_once_one_gets_the_run(store):
    with ThreadPoolExecutor(6) as pool:
        leases = list(pool.map(lambda _: claim(store, Settings(lease_seconds=1000)), range(6)))
    assert [lease.number for lease in leases if lease] == [1]


def test_a_project_does_not_expire_while_it_is_matching(store):
    lease = claim(store, Settings())
    with store.database.write() as session:
        session.get(Project, ID).expires_at = 1
    sweep(store)
    lease.hand_back(crashed=False)
    sweep(store)
    with pytest.raises(LeaseLostError):
        lease.renew()
    assert store.folder.project_ids() == []
