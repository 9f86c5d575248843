"""The background threads of a server: one matches, one keeps its lease alive, and one sweeps."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy.exc import OperationalError

from linkage_unit.jobs.expiry import sweep
from linkage_unit.jobs.job import InterruptedJobError, Job
from linkage_unit.jobs.leases import LeaseLostError, PostponedError, claim
from linkage_unit.logs import log, log_error
from linkage_unit.settings import Settings
from linkage_unit.store import Store
from linkage_unit.store.disk import is_disk_full

_POLL_SECONDS = 0.5  # the longest that a run queued by another process waits for this idle one; a poll is one read
_SWEEP_SECONDS = 2  # an expired project is refused at once, and this is how long its files may outlast that
_RETRY_SECONDS = 1  # so that a lasting fault neither spins nor floods the log
_HEARTBEATS_PER_LEASE = 10  # several in a row may be late, on a busy disk, before the run is taken over
_DISK_FULL = "The linkage unit's disk is full. Tell its operator; the matching carries on when there is room."


class Worker:
    """Claims runs one at a time and matches them, and sweeps away what has expired, from `start` until `stop`."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._settings = settings
        self._job: Job | None = None
        self._compiled = threading.Event()
        self._stopping = threading.Event()
        self._wake = threading.Event()
        self._matcher = threading.Thread(target=self._loop, args=(self._match, 0), daemon=True)

    @property
    def compiled(self) -> bool:
        """Whether the kernels are ready. No run is claimed before then."""
        return self._compiled.is_set()

    def start(self) -> None:
        """Starts the threads, and returns at once."""
        self._matcher.start()
        for chore, pause in (
            (self._heartbeat, self._settings.lease_seconds / _HEARTBEATS_PER_LEASE),
            (lambda: sweep(self._store), _SWEEP_SECONDS),
        ):
            threading.Thread(target=self._loop, args=(chore, pause), daemon=True).start()

    def wake(self) -> None:
        """Spares a newly queued run the wait for the next poll."""
        self._wake.set()

    def stop(self, patience: float) -> bool:
        """Hands the running job back, at the end of its batch if that comes in time. Returns whether it did."""
        self._stopping.set()
        self._wake.set()
        if job := self._job:
            job.interrupt.set()
        if self.compiled:
            self._matcher.join(patience)
        if job := self._job:
            with suppress(LeaseLostError):
                job.lease.hand_back(crashed=False)
        return not self._matcher.is_alive()

    def _loop(self, chore: Callable[[], None], pause: float) -> None:
        while not self._stopping.is_set():
            try:
                chore()
            except Exception as error:  # the database may be away; the thread must be there when it returns
                log_error("background-error", error)
                self._stopping.wait(_RETRY_SECONDS)
            self._stopping.wait(pause)

    def _match(self) -> None:
        if not self.compiled:
            from linkage_unit.matching import warm_up

            warm_up()
            self._compiled.set()
            log("kernels-compiled")
        elif lease := claim(self._store, self._settings):
            self._job = Job(self._store, self._settings, lease)
            try:
                self._attempt(self._job)
            except LeaseLostError:
                log("job-abandoned", logging.WARNING, project=lease.project_id, lease=lease.number)
            finally:
                self._job = None
        elif self._wake.wait(_POLL_SECONDS):
            self._wake.clear()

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
                lease.hand_back(crashed=not isinstance(error, OperationalError), delay=_RETRY_SECONDS)
                log_error("job-crashed", error, project=lease.project_id)

    def _heartbeat(self) -> None:
        if job := self._job:
            try:
                job.lease.renew()
            except LeaseLostError:
                job.interrupt.set()
