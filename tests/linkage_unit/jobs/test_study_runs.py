"""A study's runs, stopped at chosen moments. The service is called directly, and each test plays the worker."""

from dataclasses import replace

import numba
import numpy as np
import pytest

from linkage_unit.api.v2 import get_study_status
from linkage_unit.jobs.expiry import sweep
from linkage_unit.jobs.job import Job
from linkage_unit.jobs.leases import Lease, LeaseLostError, claim
from linkage_unit.jobs.worker import Worker
from linkage_unit.service import Unit, access, projects, results, submissions
from linkage_unit.settings import Settings
from linkage_unit.store import open_store
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.generations import Generation
from protocol.errors import RefusedError
from protocol.messages import Join
from protocol.studies import SubmissionSeal, Withdrawals
from protocol.terms import Delivery, Terms
from protocol.wire import Chunk
from tests.linkage_unit import rest
from tests.linkage_unit.studies import TERMS, files, traces

LAPSING = Settings(lease_seconds=-1, threads=1, max_pairs=500, max_open_projects=1)  # any lease can be taken over
SENT = files()


class KilledError(Exception):
    pass


class Study:
    """Three parties that have sealed their files."""

    def __init__(self, store):
        self.store, self.data_dir = store, store.folder.root
        self.unit = Unit(LAPSING, store, Worker(store, LAPSING))
        founded = projects.create(self.unit, "test", Terms(**TERMS), Delivery.KEYS)
        self.callers = [access.Caller(founded.project_id, position, Terms(**TERMS)) for position in range(3)]
        for caller in self.callers[1:]:
            projects.join(self.unit, caller, Join())
        for position, records in enumerate(SENT):
            self.submit(position, records)

    def submit(self, position, records=(), withdrawn=()):
        caller, serial = self.callers[position], self.status(position).sealed + 1
        if len(records):
            submissions.put_chunk(self.unit, caller, 0, records, serial)
        if len(withdrawn):
            submissions.put_withdrawals(self.unit, caller, 0, Withdrawals(refs=rest.hexes(withdrawn)), serial)
        counts = {"records": len(records), "withdrawals": len(withdrawn)}
        seal = SubmissionSeal(chunks=min(len(records), 1), lists=min(len(withdrawn), 1), **counts)
        submissions.seal(self.unit, caller, seal, serial)

    def status(self, position=0):
        return get_study_status(self.unit, self.callers[position])

    def keys(self, position=0):
        return results.page(self.unit, self.callers[position], 0, 1000).content

    def job(self):
        return Job(self.store, LAPSING, claim(self.store, LAPSING))

    def finish(self):
        while self.status().state in ("queued", "matching"):
            self.job().perform()
        return self.status()


@pytest.fixture
def study(tmp_path, database_url):
    with open_store(tmp_path, database_url) as store:
        yield Study(store)


def after(monkeypatch, owner, method, action):
    """The next call of the method is followed by the action."""
    original = getattr(owner, method)

    def once(*arguments, **options):
        monkeypatch.setattr(owner, method, original)
        original(*arguments, **options)
        action()

    monkeypatch.setattr(owner, method, once)


def die():
    raise KilledError


STEPS = [(Lease, "prepare"), (Generation, "write_people"), (Generation, "write_memory"), (Lease, "succeed")]


def test_a_job_that_dies_after_any_step_loses_nothing_and_leaves_nothing(study, monkeypatch):
    study.finish()
    keys = study.keys()
    for row, step in enumerate([*STEPS, "tidied"], 10):
        study.submit(1, withdrawn=SENT[1].refs[[row]])
        job = study.job()
        if step == "tidied":  # the old files are gone, and the transaction that shows the verdict is rolled back
            after(monkeypatch, Lease, "succeed", lambda: after(monkeypatch, DataFolder, "keep_only", die))
        else:
            after(monkeypatch, *step, die)
        with pytest.raises(KilledError):
            job.perform()
        assert study.status(1).covered == row - 9
        assert study.finish().run == row - 8
        assert study.keys() == keys
        assert len(study.keys(1)) == 32 * (39 - row)
        assert traces(study, SENT[1].refs[[row]], SENT[1].filters[[row]]) == 0
    assert len([path for path in study.data_dir.glob("projects/*/**/*") if path.is_file()]) == 7


def test_a_job_that_wakes_after_a_takeover_writes_and_publishes_nothing(study, monkeypatch):
    keys = []
    after(monkeypatch, Generation, "write_people", lambda: keys.append(study.finish() and study.keys()))
    with pytest.raises((FileNotFoundError, LeaseLostError)):
        study.job().perform()
    assert keys == [study.keys()]
    assert [path.name for path in study.data_dir.glob("projects/*/*")] == ["run-1-2"]


@pytest.mark.parametrize("step", [STEPS[1], STEPS[3]], ids=["before the verdict", "after it"])
def test_a_party_that_leaves_during_a_run_is_erased(study, monkeypatch, step):
    def leave():
        projects.leave(study.unit, study.callers[2])
        assert traces(study, SENT[2].filters) == 0

    after(monkeypatch, *step, leave)
    if step is STEPS[1]:
        with pytest.raises((FileNotFoundError, LeaseLostError)):
            study.job().perform()
    status = study.finish()
    assert (status.state, status.run, status.covered) == ("done", 2, 1)
    assert traces(study, SENT[2].refs, SENT[2].filters) == 0


def test_a_kernel_that_will_not_compile_fails_the_run_at_once_and_says_so(study, monkeypatch):
    monkeypatch.setattr(
        "linkage_unit.matching.clusters.cluster", lambda *_, **__: numba.njit(lambda: KilledError.no_such_thing)()
    )
    study.job().perform()
    assert study.status().state == "failed"
    assert "cannot compile" in study.status().failure


def test_the_sweep_finishes_a_leaving_that_a_crash_cut_short(study, monkeypatch):
    monkeypatch.setattr(projects, "finish_leaving", lambda *_: None)
    projects.leave(study.unit, study.callers[2])
    assert traces(study, SENT[2].filters) == 30
    sweep(study.store)
    assert traces(study, SENT[2].filters) == 0


def test_seals_share_a_queued_run_and_one_during_a_run_leads_to_another(study, monkeypatch):
    study.submit(0, withdrawn=SENT[0].refs[:1])
    after(monkeypatch, Lease, "prepare", lambda: study.submit(0, withdrawn=SENT[0].refs[1:2]))
    study.job().perform()
    status = study.status()
    assert (status.state, status.run, status.covered, len(study.keys())) == ("queued", 1, 2, 32 * 29)
    assert study.finish().covered == 3


def test_records_that_fail_a_run_hold_up_no_other_partys_withdrawal_or_leaving(study):
    study.finish()
    keys, crowd, top_up = study.keys(), rest.records(40, 1), rest.records(2, 2)
    crowd.filters[:, 2:] = crowd.filters[0, 2:]
    study.submit(0, crowd)
    study.submit(1, top_up)
    study.submit(1, withdrawn=np.vstack([SENT[1].refs[20], top_up.refs[0]]))
    study.finish()
    assert traces(study, SENT[1].refs[[20]], SENT[1].filters[[20]], top_up.refs[:1], top_up.filters[:1]) == 0

    def seen(*positions):
        return [(status.state, status.covered, bool(status.failure)) for status in map(study.status, positions)]

    assert seen(0, 1, 2) == [("failed", 1, True), ("done", 3, False), ("done", 1, False)]
    assert "More than 500 pairs" in study.status().failure

    projects.leave(study.unit, study.callers[2])
    study.finish()
    assert seen(0, 1) == [("failed", 1, True), ("done", 3, False)]
    assert traces(study, SENT[2].refs) == 0
    assert study.keys() == keys

    study.submit(0, Chunk(crowd.refs, rest.records(40, 3).filters))
    study.finish()
    assert (seen(0), len(study.keys())) == ([("done", 3, False)], 32 * 70)


def test_a_standing_study_that_has_run_still_counts_towards_the_limits(study):
    study.finish()
    with pytest.raises(RefusedError, match="A standing study counts"):
        Study(study.store)
    study.unit = replace(study.unit, settings=replace(LAPSING, max_records=31))
    study.submit(0, rest.part(SENT[0], 0, 5))
    with pytest.raises(RefusedError, match="32 people"):
        study.submit(0, rest.records(2))
