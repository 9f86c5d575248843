"""The background threads of a server: some run jobs, as many keep their leases alive, and one sweeps."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from linkage_unit.jobs.expiry import sweep
from linkage_unit.jobs.job import InterruptedJobError, Job
from linkage_unit.jobs.leases import Lease, LeaseLostError, PostponedError, claim, claimable
from linkage_unit.jobs.round_robin import RoundRobin
from linkage_unit.jobs.scheduling import POLL_SECONDS
from linkage_unit.logs import log, log_error
from linkage_unit.settings import Settings
from linkage_unit.store import Store
from linkage_unit.store.archives import is_disk_full
from linkage_unit.store.database import is_away
from protocol.terms import Terms

_SWEEP_SECONDS = 2  # an expired project is refused at once, and this is how long its files may outlast that
_RETRY_SECONDS = 1  # so that a lasting fault neither spins nor floods the log
_HEARTBEATS_PER_LEASE = 10  # several in a row may be late, on a busy disk, before the run is taken over
_LONGEST_HEARTBEAT_SECONDS = 1  # a heartbeat is also how a job learns that its project has been deleted
_DISK_FULL = "The linkage unit's disk is full. Tell its operator; the matching carries on when there is room."


class _Runner:
    """A thread's place in the round robin. It runs one job after another, so small ones can share a time slice."""

    job: Job | None = None


class Worker:
    """Claims runs and matches them in time slices, and sweeps away what has expired, from `start` until `stop`."""

    def __init__(self, store: Store, settings: Settings, round_robin: RoundRobin | None = None) -> None:
        self._store = store
        self._settings = settings
        self._round_robin = RoundRobin() if round_robin is None else round_robin
        self._runners = [_Runner() for _ in range(settings.max_jobs)]
        self._looking = threading.Lock()  # one free runner looks for work, and the others wait behind it
        self._compiled = threading.Event()
        self._expects_filters, self._has_filters = threading.Event(), False
        self._stopping = threading.Event()
        self._wake = threading.Event()
        self._matchers: list[threading.Thread] = []
        self._on_fault: Callable[[], None] = lambda: None
        self.fault: Exception | None = None

    @property
    def compiled(self) -> bool:
        """Whether the kernels are ready. No run is claimed before then."""
        return self._compiled.is_set()

    def start(self, on_fault: Callable[[], None] = lambda: None) -> None:
        """Starts the threads, and returns at once.

        If the kernels will not compile, the threads end, `fault` says why, and `on_fault` is called.
        """
        self._on_fault = on_fault
        heartbeat = min(self._settings.lease_seconds / _HEARTBEATS_PER_LEASE, _LONGEST_HEARTBEAT_SECONDS)
        for runner in self._runners:
            self._matchers.append(self._repeat(partial(self._match, runner), 0))
            self._repeat(partial(self._heartbeat, runner), heartbeat)
        self.repeat(partial(sweep, self._store))

    def repeat(self, chore: Callable[[], None]) -> None:
        """Does another chore as often as the sweep, until `stop`."""
        self._repeat(chore, _SWEEP_SECONDS)

    def expect(self, terms: Terms) -> None:
        """Has the kernels for a new project's filters compiled while its owners are still joining."""
        if not (terms.match_keys or self._has_filters):
            self._expects_filters.set()
            self.wake()

    def wake(self) -> None:
        """Spares a newly queued run the wait for the next poll."""
        self._wake.set()

    def stop(self, patience: float) -> bool:
        """Hands the jobs back, once they have stopped if that comes in time. Returns whether it did."""
        self._round_robin.interrupt(self._stopping)
        self._wake.set()
        for job in self._jobs():
            self._round_robin.interrupt(job.interrupt)
        deadline = time.monotonic() + (patience if self.compiled else 0)
        for matcher in self._matchers:
            matcher.join(max(0, deadline - time.monotonic()))
        for job in self._jobs():
            with suppress(LeaseLostError):
                job.lease.hand_back(crashed=False)
        return not any(matcher.is_alive() for matcher in self._matchers)

    def _jobs(self) -> list[Job]:
        return [job for runner in self._runners if (job := runner.job)]

    def _held(self) -> dict[str, float]:
        return {job.lease.project_id: job.lease.weight for job in self._jobs()}

    def _repeat(self, chore: Callable[[], None], pause: float) -> threading.Thread:
        thread = threading.Thread(target=self._loop, args=(chore, pause), daemon=True)
        thread.start()
        return thread

    def _loop(self, chore: Callable[[], None], pause: float) -> None:
        while not self._stopping.is_set():
            try:
                chore()
            except Exception as error:  # the database may be away; the thread must be there when it returns
                log_error("background-error", error)
                self._stopping.wait(_RETRY_SECONDS)
            self._stopping.wait(pause)

    def _match(self, runner: _Runner) -> None:
        """A run is claimed only in the runner's time slice. Until then it stays queued, for any server to take."""
        with self._looking:
            self._wait_for_work()
        with self._round_robin.joined(runner):
            while not self._stopping.is_set() and (lease := claim(self._store, self._settings, self._held())):
                self._run(runner, lease)
                self._round_robin.pause(runner, self._stopping)

    def _wait_for_work(self) -> None:
        while not self._stopping.is_set():
            if not self.compiled:
                self._compile()
            elif claimable(self._store, self._settings, self._held()):
                return
            elif self._expects_filters.is_set():
                self._expects_filters.clear()
                self._compile(filters=True)
            elif self._wake.wait(POLL_SECONDS):
                self._wake.clear()

    def _compile(self, *, filters: bool = False) -> None:
        try:
            from linkage_unit.matching.pipeline import warm_up

            warm_up(filters=filters)
        except Exception as error:  # trying again would fail again, while owners waited
            log_error("kernels-failed", error)
            self.fault = error
            self._round_robin.interrupt(self._stopping)
            self._on_fault()
        else:
            self._compiled.set()
            self._has_filters |= filters
            log("kernels-compiled")

    def _run(self, runner: _Runner, lease: Lease) -> None:
        runner.job = Job(self._store, self._settings, lease, partial(self._round_robin.pause, runner))
        try:
            self._attempt(runner.job)
        except LeaseLostError:
            log("job-abandoned", logging.WARNING, project=lease.project_id, lease=lease.number)
        finally:
            runner.job = None

    def _attempt(self, job: Job) -> None:
        lease = job.lease
        try:
            job.perform()
        except LeaseLostError:
            raise
        except InterruptedJobError:
            lease.hand_back(crashed=False)
            log("job-paused", project=lease.project_id)
        except PostponedError as error:
            lease.hand_back(crashed=False, delay=self._settings.lease_seconds, notice=str(error))
            log("job-postponed", logging.ERROR, project=lease.project_id, reason=str(error))
        except Exception as error:
            if is_disk_full(error):
                lease.hand_back(crashed=False, delay=self._settings.lease_seconds, notice=_DISK_FULL)
                log_error("disk-full", error, project=lease.project_id)
            else:
                # Handing back comes first: if the project was deleted under the job, this is no crash to report.
                lease.hand_back(crashed=not is_away(error), delay=_RETRY_SECONDS)
                log_error("job-crashed", error, project=lease.project_id)

    def _heartbeat(self, runner: _Runner) -> None:
        if job := runner.job:
            try:
                job.lease.renew()
            except LeaseLostError:
                self._round_robin.interrupt(job.interrupt)
