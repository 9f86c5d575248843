"""A fair queue: a real worker and store. A long job is one whose matcher reports progress until it is let go."""

import math
import threading
from itertools import count
from queue import Queue
from types import SimpleNamespace

import pytest

from linkage_unit.jobs.leases import claim, claimable
from linkage_unit.jobs.round_robin import SLICE_SECONDS, RoundRobin
from linkage_unit.jobs.scheduling import is_admitted
from linkage_unit.jobs.worker import Worker
from linkage_unit.matching import clusters, pipeline
from linkage_unit.service import Unit, projects, seals, submissions
from linkage_unit.settings import Settings
from linkage_unit.store import open_store
from linkage_unit.store.models import Run
from linkage_unit.store.states import RunState
from protocol.messages import Seal
from protocol.studies import SubmissionSeal
from protocol.terms import Delivery, Terms
from tests.linkage_unit import rest, studies
from tests.linkage_unit.studies import joined_callers
from tests.servers import wait_for

PATIENCE = 120
PAIRS, STUDY = rest.TERMS, studies.TERMS | {"parties": []}
SIDES = rest.two_sides()
MEGABYTES = 100 * 32 / 1e6  # of one project's filters


class Script:
    """What a job does before it really matches: it reports progress until it is let go."""

    def __init__(self, *, reports):
        self.reports, self.steps = reports, 0
        self.started, self.let_go, self.ended = (threading.Event() for _ in range(3))

    def play(self, report):
        self.started.set()
        try:
            while not self.let_go.wait(0.002):
                self.steps += 1
                if self.reports:
                    report(0)
        finally:
            self.ended.set()


class Office:
    """A unit with no HTTP. Its time slices are over at every pause, because its clock jumps whenever it is read."""

    def __init__(self, store, **settings):
        self.settings, self.scripts = Settings(threads=1, lease_seconds=3, **settings), {}
        self.round_robin = RoundRobin(count(0, SLICE_SECONDS).__next__)
        self.store, self.worker = store, Worker(store, self.settings, self.round_robin)
        self.unit = Unit(self.settings, store, self.worker)

    def submit(self, terms=PAIRS, script=None):
        agreed = Terms(**terms)
        callers = joined_callers(self.unit, projects.create(self.unit, "test", agreed, agreed.result))
        self.scripts[callers[0].project_id] = script
        for caller, records in zip(callers, SIDES, strict=True):
            submissions.put_chunk(self.unit, caller, 0, records)
            seal = SubmissionSeal if agreed.result is Delivery.KEYS else Seal
            seals.seal(self.unit, caller, seal(chunks=1, records=len(records)))
        return callers[0]

    def begin(self, terms=PAIRS, *, reports=True):
        caller = self.submit(terms, script := Script(reports=reports))
        assert script.started.wait(PATIENCE)
        return caller, script

    def run(self, caller):
        with self.store.database.read() as session:
            return session.get(Run, (caller.project_id, 1))

    def wait(self, caller):
        wait_for(lambda: self.run(caller).state is RunState.DONE)
        return self.run(caller)


@pytest.fixture
def open_office(tmp_path, database_url, monkeypatch):
    offices = []

    def scripted(match):
        def play_first(*arguments, **options):
            job = options.get("checkpoints")  # which the worker's warm-up does not have
            if job and (script := offices[0].scripts[job.lease.project_id]):
                script.play(options["on_progress"])
            return match(*arguments, **options)

        return play_first

    def open_one(*, start=True, **settings):
        offices.append(Office(store, **settings))
        if start:
            offices[0].worker.start()
        return offices[0]

    for module, name in ((pipeline, "link"), (clusters, "cluster")):
        monkeypatch.setattr(module, name, scripted(getattr(module, name)))
    with open_store(tmp_path, database_url) as store:
        before = set(threading.enumerate())
        yield open_one
        for script in filter(None, offices[0].scripts.values()):
            script.let_go.set()
        offices[0].worker.stop(PATIENCE)
        for thread in set(threading.enumerate()) - before:
            thread.join(PATIENCE)


@pytest.mark.parametrize(("large", "small"), [(PAIRS, STUDY), (STUDY, PAIRS)], ids=["pairs", "study"])
def test_small_projects_pass_a_long_job_which_then_ends_in_its_first_attempt(open_office, large, small):
    office = open_office()
    caller, script = office.begin(large)
    for other in [office.submit(small) for _ in range(6)]:
        office.wait(other)
    assert not script.ended.is_set()
    script.let_go.set()
    assert office.wait(caller).result_lease == 1


def test_a_waiting_job_does_no_work_keeps_its_lease_and_stops_when_it_is_deleted(open_office):
    office = open_office()
    caller, waiting = office.begin()
    _, working = office.begin(reports=False)  # so it keeps running
    steps, lease_ends = waiting.steps, office.run(caller).claimable_at
    wait_for(lambda: office.run(caller).claimable_at > lease_ends)
    assert waiting.steps == steps
    projects.delete(office.unit, caller)
    assert waiting.ended.wait(PATIENCE)
    assert not working.ended.is_set()


def test_a_working_job_stops_when_it_is_deleted(open_office):
    office = open_office()
    caller, script = office.begin()
    projects.delete(office.unit, caller)
    assert script.ended.wait(PATIENCE)
    assert office.wait(office.submit()).result_lease == 1


def test_stopping_hands_back_every_job_uncounted(open_office):
    office = open_office()
    callers = [office.begin()[0] for _ in range(3)]
    assert office.worker.stop(PATIENCE)
    assert [(run.state, run.attempts) for run in map(office.run, callers)] == 3 * [(RunState.QUEUED, 0)]


@pytest.mark.parametrize("limit", [{"max_jobs": 2}, {"max_side_megabytes": 1.5 * MEGABYTES}], ids=str)
def test_a_run_beyond_the_limits_stays_queued_until_a_job_ends(open_office, limit):
    office = open_office(**limit)
    (_, first), (_, second) = office.begin(), office.begin()
    third, steps = office.submit(), second.steps
    wait_for(lambda: second.steps > steps + 300)
    assert office.run(third).state is RunState.QUEUED
    first.let_go.set()
    office.wait(third)


def test_two_runs_that_have_crashed_never_share_a_server(open_office):
    office = open_office(start=False)
    _, second = office.submit(), office.submit()
    for lease in [claim(office.store, office.settings) for _ in range(2)]:
        lease.hand_back(crashed=True)
    first = claim(office.store, office.settings)
    assert wait_for(lambda: claimable(office.store, office.settings, {first.project_id: 1})) == [second.project_id]
    assert claimable(office.store, office.settings, {first.project_id: first.weight}) == []


@pytest.mark.parametrize(
    ("weight", "due_at", "held", "admitted"),
    [
        (9e9, math.inf, [], True),
        (1e6, math.inf, [9e9], True),
        (9e9, 0, [1e6], True),
        (9e9, math.inf, [1e6], False),
        (9e9, 0, [9e9], False),
        (1e8, 0, [9e9, 1e8], False),
    ],
)
def test_one_job_may_be_of_any_size_and_a_large_new_run_is_left_to_idle_servers(weight, due_at, held, admitted):
    assert is_admitted(weight, SimpleNamespace(claimable_at=due_at), held, Settings()) is admitted


def test_newcomers_queue_behind_a_member_that_has_given_way_and_a_slice_lasts_its_time():
    now, order, never = [0.0], Queue(), threading.Event()
    round_robin = RoundRobin(lambda: now[0])

    def arrive(name):
        def work():
            with round_robin.joined(name):
                order.put(name)
                if name == "first":
                    arrive("second")

        waiting = len(round_robin)
        threads.append(threading.Thread(target=work))
        threads[-1].start()
        wait_for(lambda: len(round_robin) > waiting)

    threads = []
    with round_robin.joined("large"):
        arrive("first")
        for seconds in (SLICE_SECONDS / 2, SLICE_SECONDS):
            now[0] = seconds
            round_robin.pause("large", never)
            order.put("large")
    for thread in threads:
        thread.join(PATIENCE)
    assert list(order.queue) == ["large", "first", "large", "second"]
