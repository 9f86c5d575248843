"""Forgetting: projects past their time, and files of a project or a party that a crash left half deleted."""

import logging
import time
from contextlib import suppress
from functools import cache

from sqlalchemy import select

from linkage_unit.jobs.erasure import finish_leaving
from linkage_unit.logs import log
from linkage_unit.settings import DAY, Settings
from linkage_unit.store import Store
from linkage_unit.store.damage import DamagedError
from linkage_unit.store.database import audit, delete_project, lock_project
from linkage_unit.store.models import Party, Project
from linkage_unit.store.states import PartyState, ProjectState, RunState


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
