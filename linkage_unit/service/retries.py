"""Trying a standing study's run again, once the damaged file that failed it has been restored."""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from linkage_unit.jobs.scheduling import queue_run_if_due
from linkage_unit.logs import log
from linkage_unit.service.verification import Condition, Kind, condition_of, files_listed
from linkage_unit.store import Store
from linkage_unit.store.archives import DamagedError
from linkage_unit.store.database import audit, lock_project
from linkage_unit.store.models import Run
from linkage_unit.store.states import RunState

_READ_BY_A_RUN = (Kind.UPLOAD, Kind.PEOPLE, Kind.MEMORY, Kind.UNDO_LOG)


class Retries:
    """Watches the files of the studies that damage holds up.

    They are read only when one of them has changed on disk. So the watching is cheap, and a run that fails although
    every checksum is right is not tried over and over.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._seen: dict[str, dict[Path, object]] = {}  # by project

    def queue(self) -> None:
        """Queues a run in each such study whose files are sound again."""
        with self._store.database.read() as session:
            held_up = set(session.scalars(select(Run.project_id).filter_by(state=RunState.FAILED, mended=False)))
        for project_id in held_up:
            with suppress(DamagedError):  # of a row, which only a restore of the whole store mends
                self._retry_if_sound(project_id)

    def _retry_if_sound(self, project_id: str) -> None:
        files = [file for file in files_listed(self._store, project_id) if file.kind in _READ_BY_A_RUN]
        versions = {file.path: _version(file.path) for file in files}
        if versions != self._seen.get(project_id) and all(condition_of(file) is Condition.SOUND for file in files):
            with self._store.database.write() as session:
                project = lock_project(session, project_id)
                if project and (runs := [run for run in project.runs if run.ended and run.mended is False]):
                    for run in runs:
                        run.mended = True
                    queue_run_if_due(project)
                    audit(session, "server", "damage-mended", project_id)
                    log("damage-mended", project=project_id)
        self._seen[project_id] = versions


def _version(path: Path) -> object:
    """A copy that keeps the original's size and time of change still has a new inode, or a new time of its inode."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
