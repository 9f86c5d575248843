"""Who works on a run. Clocks decide only when a run may change hands; the lease's number decides who may write."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from linkage_unit.jobs.expiry import set_expiry, spent_submissions, tidy
from linkage_unit.jobs.scheduling import is_admitted, queue_run_if_due, weight_of
from linkage_unit.logs import log
from linkage_unit.settings import Settings
from linkage_unit.store import Store
from linkage_unit.store.archives import DamagedError, Sums
from linkage_unit.store.database import WITH_ALL_ROWS, audit, erase, lock_project
from linkage_unit.store.generations import Generation
from linkage_unit.store.models import Project, Run
from linkage_unit.store.run_ids import new_run_id
from linkage_unit.store.states import ProjectState, RunState, Verdict
from protocol.messages import Outcome
from protocol.studies import StudyOutcome
from protocol.terms import Delivery

_CHOICES = 8  # of runs to claim, since other servers or requests may have locked the first few


class LeaseLostError(Exception):
    """The project was deleted, or its run has been handed back, taken over or cancelled."""


class PostponedError(Exception):
    """The job cannot go on just now, through no fault of its own. The message is for the owners."""


class Lease:
    """One server's right to work on a run. Every method raises `LeaseLostError` once that right has gone.

    `run`, `submissions`, `parties`, `last_good_run` and `weight` are as they were at the claim. The holder sets
    `progress`, and `renew` stores it. In a study, the holder writes its files to `generation`.
    """

    def __init__(self, store: Store, settings: Settings, project: Project, run: Run, weight: float) -> None:
        self._store = store
        self._settings = settings
        self.project_id = project.id
        self.terms = project.agreed
        self.run = run
        self.submissions = list(run.submissions)
        covered = {submission.position for submission in run.submissions}
        self.parties = [party for party in project.remaining if party.generation or party.position in covered]
        self.last_good_run = project.last_good_run
        self.weight = weight
        self.number = run.lease
        self.generation = Generation.of(store.folder, run, run.lease)
        self.decided = run.verdict is not Verdict.PENDING
        self.progress = run.progress

    def prepare(self) -> None:
        """Makes the folders that the job writes to. In a study, it first removes the files of dead attempts."""
        with self._held() as (session, project, run):
            if self.terms.result is Delivery.KEYS:
                tidy(session, self._store.folder, project)
                self.generation.create()
            self._store.folder.make_checkpoint_folder(run)

    def renew(self, *, advanced: bool = False) -> None:
        """Keeps other servers off the run for a while longer. One that has `advanced` is forgiven its crashes."""
        with self._held() as (_, _, run):
            run.claimable_at = time.time() + self._settings.lease_seconds
            run.progress = self.progress
            if advanced:
                run.attempts = 0

    def hand_back(self, *, crashed: bool, delay: float = 0, notice: str | None = None) -> None:
        """Queues the run again, to be claimed after `delay` seconds. The parties see the `notice` meanwhile."""
        with self._held() as (session, _, run):
            run.lease += 1
            run.state = RunState.QUEUED
            run.claimable_at = time.time() + delay
            if run.verdict is Verdict.PENDING:
                run.failure = notice
            if not crashed:
                run.attempts = max(run.attempts - 1, 0)
            audit(session, "server", "job-crashed" if crashed else "job-paused", run.project_id)

    def succeed(
        self,
        outcome: Outcome | StudyOutcome,
        results: Mapping[int, Sums] = {},
        people: Mapping[int, int] = {},
        logged: Mapping[int, int | None] = {},
    ) -> None:
        """Records that the files of this lease are the run's. The parties see nothing until `conclude`.

        By position, `results` has the sums of each party's result, and `people` the new size of each party of a study
        whose people the run has changed. `logged` has the submission whose undo log each of those now has.
        """
        with self._held() as (session, project, run):
            for position, sums in results.items():
                project.parties[position].result = sums.model_dump_json()
            for position, count in people.items():
                project.parties[position].people = count
                project.parties[position].generation = self.generation.name if self.terms.standing else None
                project.parties[position].logged = logged.get(position)
            run.public_id = new_run_id(session, project.id, run.number)
            run.verdict = Verdict.DONE
            run.result_lease = self.number
            run.outcome = outcome.model_dump_json()

    def fail(self, reason: str, *, at_damage: bool = False) -> None:
        """Records that no attempt can succeed, and why. The parties see nothing until `conclude`."""
        with self._held() as (_, _, run):
            run.verdict = Verdict.FAILED
            run.failure = reason
            run.mended = False if at_damage and self.terms.standing else None

    def conclude(self) -> None:
        """Deletes the spent files, and only then shows the verdict: an owner who sees it knows that they are gone."""
        if self.terms.result is Delivery.PAIRS:
            self._store.folder.remove_work(self.project_id)
        with self._held() as (session, project, run):
            if self.terms.result is Delivery.KEYS:  # under the lock, because its parties may be uploading or leaving
                tidy(session, self._store.folder, project)
            for submission in spent_submissions(project):
                erase(session, submission)
            run.lease += 1
            run.state = RunState(run.verdict.value)
            run.claimable_at = None
            run.progress = self.progress
            if run.state is RunState.DONE:
                run.progress = 1
                for party in project.parties:
                    party.downloaded = False
            if not self.terms.standing:
                project.state = ProjectState.CLOSED
                for party in project.parties:
                    party.histogram = None
            set_expiry(project, self._settings)
            queue_run_if_due(project)
            event = f"job-{run.state.value}"
            audit(session, "server", event, project.id)
        log(event, project=project.id, failure=run.failure)

    @contextmanager
    def _held(self) -> Iterator[tuple[Session, Project, Run]]:
        with self._store.database.write() as session:
            project = lock_project(session, self.project_id)
            run = session.get(Run, (self.project_id, self.run.number))
            if project is None or run is None or run.lease != self.number:
                raise LeaseLostError
            yield session, project, run


def claimable(store: Store, settings: Settings, held: Mapping[str, float] = {}) -> list[str]:
    """The first few projects with a run that this server may take. Looking takes no write lock.

    `held` has the weight of each of the server's jobs, by project. A job that has lost its lease counts too.
    """
    with store.database.read() as session:
        due = session.scalars(_due().with_only_columns(Project.id)).all()
        admitted = (one for one in due if one not in held and _may_take(session, one, held.values(), settings))
        return list(islice(admitted, _CHOICES))


def claim(store: Store, settings: Settings, held: Mapping[str, float] = {}) -> Lease | None:
    """Takes the first of the `claimable` runs, if there is one."""
    if not (choices := claimable(store, settings, held)):
        return None
    with store.database.write() as session:
        # Both rows are locked: the project's as by every writer, and the run's so that PostgreSQL tests the conditions
        # again if another server has just claimed it.
        due = _due().where(Project.id.in_(choices)).limit(1)
        found = session.execute(due.with_for_update(skip_locked=True)).first()
        if found is None:
            return None
        project, run = found
        weight = weight_of(session, project, run)
        if run.verdict is Verdict.PENDING and run.attempts >= settings.max_attempts:
            run.verdict = Verdict.FAILED
            remedy = "seal another submission" if project.agreed.standing else "start a new project"
            run.failure = (
                f"The matching crashed {run.attempts} times in a row without progress; the linkage unit may be "
                f"short of memory. Ask its operator to look at the log, and then {remedy}."
            )
        elif run.verdict is Verdict.PENDING:
            run.failure = None
            run.attempts += 1  # counted now, because a killed process counts nothing
            audit(session, "server", "job-started", project.id)
        run.lease += 1
        run.state = RunState.MATCHING
        run.claimable_at = time.time() + settings.lease_seconds
        return Lease(store, settings, project, run, weight)


def _may_take(session: Session, project_id: str, held: Collection[float], settings: Settings) -> bool:
    """A project with a damaged row must not hold up the others. Its owners are told when they ask."""
    try:
        project = session.get_one(Project, project_id, options=WITH_ALL_ROWS)
    except (DamagedError, LookupError):  # the second is SQLAlchemy's, for a damaged state
        return False
    run = next(run for run in project.runs if not run.ended)
    return not held or is_admitted(weight_of(session, project, run), run, held, settings)


def _due() -> Select[Project, Run]:
    """The runs that are queued, or whose holder has gone quiet, oldest first. Runs that have crashed go last."""
    return (
        select(Project, Run)
        .join(Project.runs)
        .where(Run.state.in_([RunState.QUEUED, RunState.MATCHING]), Run.claimable_at <= time.time())
        .order_by(Run.attempts, Run.claimable_at)
    )
