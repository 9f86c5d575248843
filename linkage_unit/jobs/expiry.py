"""Forgetting: projects past their time, and files whose project a crash left half deleted."""

import time

from sqlalchemy import select

from linkage_unit.logs import log
from linkage_unit.store import Store
from linkage_unit.store.database import audit, delete_project, lock_project
from linkage_unit.store.models import Project


def sweep(store: Store) -> None:
    """Deletes the projects that have expired, and then every project's folder that has no row."""
    with store.database.read() as session:
        overdue = list(session.scalars(select(Project.id).where(Project.expires_at <= time.time())))
    for project_id in overdue:
        with store.database.write() as session:
            project = lock_project(session, project_id)
            if project is None or not project.expired:
                continue
            delete_project(session, project_id)
            audit(session, "server", "project-expired", project_id)
        log("project-expired", project=project_id)

    # A project's row is older than its folder, so listing the folders first never mistakes a new one for a leftover.
    folders = set(store.folder.project_ids())
    with store.database.read() as session:
        folders.difference_update(session.scalars(select(Project.id)))
    for project_id in folders:
        store.folder.remove_project(project_id)
