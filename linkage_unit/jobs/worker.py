"""The background threads of a server: some match by turns, as many keep their leases alive, and one sweeps."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from linkage_unit.jobs.expiry import sweep
from linkage_unit.jobs.job import InterruptedJobError, Job
from linkage_unit.jobs.leases import Lease, LeaseLostError, PostponedError, claim, claimable
from linkage_unit.jobs.scheduling import POLL_SECONDS
from linkage_unit.logs import log, log_error
from linkage_unit.settings import Settings
from linkage_unit.store import Store
from linkage_unit.store.archives import is_disk_full
from linkage_unit.store.database import is_away

# Sharing a server's cores between its jobs: one works, and the others wait in line with their state in memory.

TURN_SECONDS = 1.0  # long enough for a small project to finish in one turn


class Turns:
    """A line whose first member has the turn. One that has had it for `TURN_SECONDS` goes to the back at a `pause`.

    So each of n members gets at least one turn in n, however many others come and go.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._changed = threading.Condition()
        self._line: deque[object] = deque()
        self._since = clock()

    def __len__(self) -> int:
        return len(self._line)

    @contextmanager
    def joined(self, member: object) -> Iterator[None]:
        """Stands in line for the length of the block, which begins with the member's first turn."""
        with self._changed:
            self._line.append(member)
            if len(self._line) == 1:
                self._begin_turn()
            self._changed.wait_for(lambda: self._line[0] is member)
        try:
            yield
        finally:
            with self._changed:
                had_turn = self._line[0] is member
                self._line.remove(member)
                if had_turn:
                    self._begin_turn()

    def pause(self, member: object, interrupt: threading.Event) -> None:
        """Returns once it is the member's turn, or it is interrupted. Any number of its threads may call this."""
        with self._changed:
            if len(self._line) > 1 and self._line[0] is member and self._clock() - self._since >= TURN_SECONDS:
                self._line.rotate(-1)
                self._begin_turn()
            self._changed.wait_for(lambda: interrupt.is_set() or self._line[0] is member)

    def interrupt(self, event: threading.Event) -> None:
        """Sets the event, and ends every pause that was given it."""
        with self._changed:
            event.set()
            self._changed.notify_all()

    def _begin_turn(self) -> None:
        self._since = self._clock()
        self._changed.notify_all()


_SWEEP_SECONDS = 2  # an expired project is refused at once, and this is how long its files may outlast that
_RETRY_SECONDS = 1  # so that a lasting fault neither spins nor floods the log
_HEARTBEATS_PER_LEASE = 10  # several in a row may be late, on a busy disk, before the run is taken over
_LONGEST_HEARTBEAT_SECONDS = 1  # a heartbeat is also how a job learns that its project has been deleted
_DISK_FULL = "The linkage unit's disk is full. Tell its operator; the matching carries on when there is room."


class _Seat:
    """A thread's place in the line. It runs one job after another, so many small ones can share a turn."""

    job: Job | None = None


class Worker:
    """Claims runs and matches them by turns, and sweeps away what has expired, from `start` until `stop`."""

    def __init__(self, store: Store, settings: Settings, turns: Turns | None = None) -> None:
        self._store = store
        self._settings = settings
        self._turns = Turns() if turns is None else turns
        self._seats = [_Seat() for _ in range(settings.max_jobs)]
        self._looking = threading.Lock()  # one free seat looks for work, and the others wait behind it
        self._compiled = threading.Event()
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
        for seat in self._seats:
            self._matchers.append(self._repeat(partial(self._match, seat), 0))
            self._repeat(partial(self._heartbeat, seat), heartbeat)
        self._repeat(partial(sweep, self._store), _SWEEP_SECONDS)

    def wake(self) -> None:
        """Spares a newly queued run the wait for the next poll."""
        self._wake.set()

    def stop(self, patience: float) -> bool:
        """Hands the jobs back, once they have stopped if that comes in time. Returns whether it did."""
        self._turns.interrupt(self._stopping)
        self._wake.set()
        for job in self._jobs():
            self._turns.interrupt(job.interrupt)
        deadline = time.monotonic() + (patience if self.compiled else 0)
        for matcher in self._matchers:
            matcher.join(max(0, deadline - time.monotonic()))
        for job in self._jobs():
            with suppress(LeaseLostError):
                job.lease.hand_back(crashed=False)
        return not any(matcher.is_alive() for matcher in self._matchers)

    def _jobs(self) -> list[Job]:
        return [job for seat in self._seats if (job := seat.job)]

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

    def _match(self, seat: _Seat) -> None:
        """A run is claimed only in the seat's turn. Until then it stays queued, for any server to take."""
        with self._looking:
            self._wait_for_work()
        with self._turns.joined(seat):
            while not self._stopping.is_set() and (lease := claim(self._store, self._settings, self._held())):
                self._run(seat, lease)
                self._turns.pause(seat, self._stopping)

    def _wait_for_work(self) -> None:
        while not self._stopping.is_set():
            if not self.compiled:
                self._compile()
            elif claimable(self._store, self._settings, self._held()):
                return
            elif self._wake.wait(POLL_SECONDS):
                self._wake.clear()

    def _compile(self) -> None:
        try:
            from linkage_unit.matching.pipeline import warm_up

            warm_up()
        except Exception as error:  # trying again would fail again, while owners waited
            log_error("kernels-failed", error)
            self.fault = error
            self._turns.interrupt(self._stopping)
            self._on_fault()
        else:
            self._compiled.set()
            log("kernels-compiled")

    def _run(self, seat: _Seat, lease: Lease) -> None:
        seat.job = Job(self._store, self._settings, lease, partial(self._turns.pause, seat))
        try:
            self._attempt(seat.job)
        except LeaseLostError:
            log("job-abandoned", logging.WARNING, project=lease.project_id, lease=lease.number)
        finally:
            seat.job = None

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

    def _heartbeat(self, seat: _Seat) -> None:
        if job := seat.job:
            try:
                job.lease.renew()
            except LeaseLostError:
                self._turns.interrupt(job.interrupt)
