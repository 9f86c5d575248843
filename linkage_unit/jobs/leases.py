"""Who runs a job. Clocks decide only when a job may change hands; the lease's number decides who may write."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from linkage_unit.logs import log
from linkage_unit.settings import DAY, Settings
from linkage_unit.store import Store
from linkage_unit.store.database import audit, lock_project
from linkage_unit.store.models import Project, StoredChunk
from protocol.messages import Outcome, State
from protocol.terms import Terms


class LeaseLostError(Exception):
    """The project was deleted, or its job has been handed back or taken over."""


class PostponedError(Exception):
    """The job cannot go on just now, through no fault of its own. The message is for the owners."""


class Lease:
    def __init__(self, store: Store, settings: Settings, project: Project) -> None:
        self._store = store
        self._settings = settings
        self.project_id = project.id
        self.number = project.lease
        self.terms = Terms.model_validate_json(project.terms)
        self.decided = project.verdict is not None
        self.progress = project.progress

    def renew(self, *, advanced: bool = False) -> None:
        """A job that has advanced is forgiven its earlier crashes."""
        with self._held() as (_, project):
            project.claimable_at = time.time() + self._settings.lease_seconds
            project.progress = self.progress
            if advanced:
                project.attempts = 0

    def hand_back(self, *, crashed: bool, delay: float = 0, notice: str | None = None) -> None:
        with self._held() as (session, project):
            project.lease += 1
            project.state = State.QUEUED
            project.claimable_at = time.time() + delay
            if project.verdict is None:
                project.failure = notice
            if not crashed:
                project.attempts = max(project.attempts - 1, 0)
            audit(session, "server", "job-crashed" if crashed else "job-paused", project.id)

    def succeed(self, outcome: Outcome) -> None:
        with self._held() as (_, project):
            project.verdict = State.DONE
            project.result_lease = self.number
            project.outcome = outcome.model_dump_json()

    def fail(self, reason: str) -> None:
        with self._held() as (_, project):
            project.verdict = State.FAILED
            project.failure = reason

    def conclude(self) -> None:
        """Deletes the filters, and only then shows the verdict: an owner who sees it knows that they are gone."""
        self._store.folder.remove_work(self.project_id)
        with self._held() as (session, project):
            assert project.verdict is not None
            session.execute(delete(StoredChunk).filter_by(project_id=project.id))
            project.lease += 1
            project.state = project.verdict
            project.claimable_at = None
            project.progress = 1 if project.state is State.DONE else self.progress
            project.expires_at = time.time() + self._settings.result_days * DAY
            audit(session, "server", f"job-{project.state}", project.id)
        log(f"job-{project.state}", project=project.id, failure=project.failure)

    @contextmanager
    def _held(self) -> Iterator[tuple[Session, Project]]:
        with self._store.database.write() as session:
            project = lock_project(session, self.project_id)
            if project is None or project.lease != self.number:
                raise LeaseLostError
            yield session, project


def claim(store: Store, settings: Settings) -> Lease | None:
    """Takes a job that is queued, or whose holder has gone quiet. Jobs that have crashed go last."""
    due = (
        select(Project)
        .where(Project.state.in_([State.QUEUED, State.MATCHING]), Project.claimable_at <= time.time())
        .order_by(Project.attempts, Project.claimable_at)
        .limit(1)
    )
    with store.database.read() as session:  # an idle server takes no write lock
        if session.scalar(due) is None:
            return None
    with store.database.write() as session:
        project = session.scalar(due.with_for_update(skip_locked=True))
        if project is None:
            return None
        if project.verdict is None and project.attempts >= settings.max_attempts:
            project.verdict = State.FAILED
            project.failure = (
                f"The matching crashed {project.attempts} times in a row without progress; the linkage unit may be "
                "short of memory. Ask its operator to look at the log, and then start a new project."
            )
        elif project.verdict is None:
            project.failure = None
            project.attempts += 1  # counted now, because a killed process counts nothing
            audit(session, "server", "job-started", project.id)
        project.lease += 1
        project.state = State.MATCHING
        project.claimable_at = time.time() + settings.lease_seconds
    return Lease(store, settings, project)
