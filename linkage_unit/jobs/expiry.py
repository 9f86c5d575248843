"""Forgetting: files that no run needs any more, parties that have left, and projects past their time.

Whatever the database does not call for is removed, whoever left it there. So a crash only delays a deletion.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from linkage_unit.logs import log
from linkage_unit.settings import DAY, Settings
from linkage_unit.store import Store
from linkage_unit.store.archives import DamagedError
from linkage_unit.store.changes import Changes
from linkage_unit.store.database import audit, delete_project, lock_project
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.generations import Generation
from linkage_unit.store.models import Attachment, Part, PartKind, Party, Project, Submission
from linkage_unit.store.states import PartyState, ProjectState, RunState, SubmissionState, Verdict


def spent_submissions(project: Project) -> list[Submission]:
    """Those that a run which is about to end has used up. A standing study keeps a failed run's, to try again."""
    run = project.latest_run
    if run is None or run.ended or run.verdict is Verdict.PENDING:
        return []
    return run.submissions if run.verdict is Verdict.DONE or not project.agreed.standing else []


def unspent_parts(session: Session, project: Project) -> Iterator[Part]:
    """The parts whose files a run still needs, and all the notes."""
    spent = spent_submissions(project)
    for party in project.remaining:
        for submission in party.submissions:
            if submission.state is not SubmissionState.ERASED and submission not in spent:
                yield from (part for part in Changes.of(session, submission).parts if part.kind != PartKind.NOTE)
    yield from session.scalars(select(Attachment).filter_by(project_id=project.id, kind=PartKind.NOTE)).all()


def tidy(session: Session, folder: DataFolder, project: Project) -> None:
    """Removes every file that a study no longer needs.

    Call it under the project's lock, and before changing any row: a removal cannot be rolled back with the transaction.
    """
    folder.keep_only(project.id, list(_needed(session, folder, project)), lambda: session.execute(select(1)))


def finish_leaving(store: Store, project_id: str) -> None:
    """Removes the files of the parties that are leaving a study, and then records that they have left."""
    with store.database.write() as session:
        if project := lock_project(session, project_id):
            tidy(session, store.folder, project)
            for party in project.parties:
                if party.state is PartyState.LEAVING:
                    party.state = PartyState.LEFT


def _needed(session: Session, folder: DataFolder, project: Project) -> Iterator[Path]:
    run = project.latest_run
    if run and not run.ended and run.verdict is Verdict.PENDING:
        yield folder.checkpoint_folder(run)
        yield Generation.of(folder, run, run.lease).path
    if good := project.last_good_run:
        result = Generation.of(folder, good)
        yield result.memory_file
        yield from (result.keys_file(party.position) for party in project.remaining)
        yield from (result.earlier_memory_file(party.position) for party in project.remaining if party.logged)
    for party in project.remaining:
        if kept := Generation.holding(folder, party):
            yield kept.people_file(party.position)
            yield kept.undo_log_file(party.position)
    yield from map(folder.path_of, unspent_parts(session, project))


def set_expiry(project: Project, settings: Settings) -> None:
    """Restarts the idle time. Never do so for a chunk: a partner sees that time, and could count the chunks by it.

    A standing study lasts no longer than its terms say and, once it has run, no shorter.
    """
    days = settings.result_days if project.state is ProjectState.CLOSED else settings.idle_days
    project.expires_at = time.time() + days * DAY
    if keep_days := project.agreed.keep_days:
        end = project.created_at + keep_days * DAY
        has_run = any(run.state in (RunState.DONE, RunState.FAILED) for run in project.runs)
        project.expires_at = end if has_run and project.state is ProjectState.OPEN else min(end, project.expires_at)


def sweep(store: Store) -> None:
    """Deletes the projects that have expired, every project's folder that has no row, and the files of leavers."""
    with store.database.read() as session:
        overdue = list(session.scalars(select(Project.id).where(Project.expires_at <= time.time())))
    for project_id in overdue:
        try:
            _expire(store, project_id)
        except DamagedError:  # which may be what made it look overdue, so it is kept
            _report_kept(project_id)

    # A project's row is older than its folder, so listing the folders first never mistakes a new one for a leftover.
    folders = set(store.folder.project_ids())
    with store.database.read() as session:
        folders.difference_update(session.scalars(select(Project.id)))
    if folders:
        store.database.require_sound(Project.__tablename__)  # a damaged index would hide a project that lives
    for project_id in folders:
        store.folder.remove_project(project_id)

    with store.database.read() as session:
        untidy = set(session.scalars(select(Party.project_id).filter_by(state=PartyState.LEAVING)))
    for project_id in untidy:
        with suppress(DamagedError):
            finish_leaving(store, project_id)


@cache
def _report_kept(project_id: str) -> None:
    """Once in a process, and not at every sweep."""
    log("damaged-project-overdue", logging.ERROR, project=project_id)


def _expire(store: Store, project_id: str) -> None:
    with store.database.write() as session:
        project = lock_project(session, project_id)
        if project is None or not project.expired:
            return
        delete_project(session, project_id)
        audit(session, "server", "project-expired", project_id)
    log("project-expired", project=project_id)
