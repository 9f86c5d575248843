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
from linkage_unit.service import Unit, projects, results, seals, submissions
from linkage_unit.settings import Settings
from linkage_unit.store import open_store
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.generations import Generation
from protocol.errors import RefusedError
from protocol.studies import SubmissionSeal, Withdrawals
from protocol.terms import Delivery, Terms
from protocol.wire import Chunk
from tests.linkage_unit import rest
from tests.linkage_unit.studies import TERMS, files, joined_callers, traces

LAPSING = Settings(lease_seconds=-1, threads=1, max_pairs=500, max_open_projects=1)  # any lease can be taken over
SENT = files()
UNDO_KEY = "5e" * 32


class KilledError(Exception):
    pass


class Study:
    """Three parties that have sealed their files."""

    def __init__(self, store):
        self.store, self.data_dir = store, store.folder.root
        self.unit = Unit(LAPSING, store, Worker(store, LAPSING))
        founded = projects.create(self.unit, "test", Terms(**TERMS), Delivery.KEYS)
        self.callers = joined_callers(self.unit, founded)
        for position, records in enumerate(SENT):
            self.submit(position, records)

    def submit(self, position, records=(), withdrawn=(), dropped=(), **seal):
        caller, serial = self.callers[position], self.status(position).sealed + 1
        if len(records):
            submissions.put_chunk(self.unit, caller, 0, records, serial)
        lists = [
            Withdrawals(refs=rest.hexes(refs), dropped=refs is dropped) for refs in (withdrawn, dropped) if len(refs)
        ]
        for number, message in enumerate(lists):
            submissions.put_withdrawals(self.unit, caller, number, message, serial)
        counts = {"records": len(records), "lists": len(lists), "withdrawals": len(withdrawn) + len(dropped)}
        seals.seal(self.unit, caller, SubmissionSeal(chunks=min(len(records), 1), **counts, **seal), serial)

    def undo(self, position):
        self.submit(position, undoes=self.status(position).undoable, undo_key=UNDO_KEY)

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
        result = original(*arguments, **options)
        action()
        return result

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
    crowd, top_up = rest.records(40, 1), rest.records(2, 2)
    crowd.filters[:, 2:] = crowd.filters[0, 2:]
    study.submit(1, rest.part(crowd, 0, 20))
    study.finish()
    keys = study.keys()
    study.submit(0, crowd)
    study.submit(1, top_up)
    study.submit(1, withdrawn=np.vstack([SENT[1].refs[20], top_up.refs[0]]))
    study.finish()
    assert traces(study, SENT[1].refs[[20]], SENT[1].filters[[20]], top_up.refs[:1], top_up.filters[:1]) == 0

    def seen(*positions):
        return [(status.state, status.covered, bool(status.failure)) for status in map(study.status, positions)]

    assert seen(0, 1, 2) == [("failed", 1, True), ("done", 4, False), ("done", 1, False)]
    assert "More than 500 pairs" in study.status().failure

    projects.leave(study.unit, study.callers[2])
    study.finish()
    assert seen(0, 1) == [("failed", 1, True), ("done", 4, False)]
    assert traces(study, SENT[2].refs) == 0
    assert study.keys() == keys

    study.submit(0, Chunk(crowd.refs, rest.records(40, 3).filters))
    study.finish()
    assert (seen(0), len(study.keys())) == ([("done", 3, False)], 32 * 70)


def test_a_file_whose_run_fails_can_be_undone_and_its_withdrawals_stay(study):
    study.finish()
    keys, crowd = study.keys(1), rest.records(40, 1)
    crowd.filters[:] = SENT[0].filters[20]
    study.submit(2, rest.part(crowd, 0, 20), undo_key=UNDO_KEY)
    study.finish()
    study.submit(1, crowd, withdrawn=SENT[1].refs[:1], dropped=SENT[1].refs[1:9], undo_key=UNDO_KEY)
    study.finish()
    assert study.status(1).state == "failed"
    study.undo(1)
    assert study.finish().state == study.status(1).state == "done"
    assert study.keys(1) == b"".join(row for row in batched(keys) if not row.startswith(SENT[1].refs[0].tobytes()))


def test_a_job_that_dies_in_a_file_or_in_its_undo_loses_nothing(study, monkeypatch):
    study.finish()
    keys = [study.keys(position) for position in range(3)]
    for step in (Generation, "write_undo_log"), (Generation, "write_earlier_memory"), (Lease, "succeed"):
        study.submit(0, Chunk(SENT[0].refs[:20], SENT[0].filters[10:]), dropped=SENT[0].refs[20:], undo_key=UNDO_KEY)
        after(monkeypatch, *step, die)
        with pytest.raises(KilledError):
            study.job().perform()
        study.undo(0)
        study.job().perform()
        after(monkeypatch, Generation, "write_memory", die)
        with pytest.raises(KilledError):
            study.job().perform()
        study.finish()
        assert [study.keys(position) for position in range(3)] == keys


def batched(keys):
    return [keys[start : start + 32] for start in range(0, len(keys), 32)]


@pytest.mark.parametrize("seed", range(3))
def test_in_any_order_of_files_undos_and_withdrawals_everybody_keeps_their_key(study, seed):
    """Submissions of several kinds and parties pile up before a run, against a dictionary of each party's people."""
    random, people = np.random.default_rng(seed), rest.records(12, 900).filters
    refs = [rest.records(12, 901 + position).refs for position in range(3)]
    held, earlier, withdrawn = [set(), set(), set()], {}, set()
    study.finish()
    last_keys, named = {}, {}
    for _ in range(8):
        for position in random.integers(3, size=random.integers(1, 5)).tolist():
            own, some = refs[position], random.permutation(12).tolist()
            if position in earlier and random.random() < 0.4:
                study.undo(position)
                held[position] = earlier.pop(position)
            elif random.random() < 0.2:
                study.submit(position, withdrawn=own[some[:1]])
                withdrawn.add((position, some[0]))
            elif sent := [person for person in some[:4] if (position, person) not in withdrawn]:
                study.submit(position, Chunk(own[sent], people[sent]), dropped=own[some[8:]], undo_key=UNDO_KEY)
                earlier[position], held[position] = held[position], held[position].union(sent).difference(some[8:])
        study.finish()
        now = {}
        for position, own in enumerate(refs):
            served = {row[:16]: row[16:] for row in batched(study.keys(position))}
            now |= {
                (position, person): served[ref.tobytes()] for person, ref in enumerate(own) if ref.tobytes() in served
            }
        assert now.keys() == {(position, person) for position in range(3) for person in held[position]} - withdrawn
        for person in {person for _, person in now}:
            (key,) = {key for (_, other), key in now.items() if other == person}
            had = {last_keys[record] for record in now.keys() & last_keys.keys() if record[1] == person}
            assert named.setdefault(key, person) == person
            assert key in had or not had
        last_keys |= now
        assert traces(study, [refs[position][person] for position, person in withdrawn]) == 0


def test_a_standing_study_that_has_run_still_counts_towards_the_limits(study):
    study.finish()
    with pytest.raises(RefusedError, match="A standing study counts"):
        Study(study.store)
    study.unit = replace(study.unit, settings=replace(LAPSING, max_records=31))
    study.submit(0, rest.part(SENT[0], 0, 5))
    with pytest.raises(RefusedError, match="32 people"):
        study.submit(0, rest.records(2))
