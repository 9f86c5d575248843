"""Erasing from a study that lives on. Whatever the database does not call for is removed, whoever left it there."""

from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from linkage_unit.store import Store
from linkage_unit.store.database import lock_project
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.generations import Generation
from linkage_unit.store.models import Project, StoredChunk, StoredList, Submission
from linkage_unit.store.people import Changes
from linkage_unit.store.states import PartyState, SubmissionState, Verdict


def spent_submissions(project: Project) -> list[Submission]:
    """Those that a run which is about to end has used up. A standing study keeps a failed run's, to try again."""
    run = project.latest_run
    if run is None or run.ended or run.verdict is Verdict.PENDING:
        return []
    return run.submissions if run.verdict is Verdict.DONE or not project.agreed.standing else []


def unspent_parts(session: Session, project: Project) -> Iterator[StoredChunk | StoredList]:
    """The chunks and withdrawal lists whose files a run still needs."""
    spent = spent_submissions(project)
    for party in project.remaining:
        for submission in party.submissions:
            if submission.state is not SubmissionState.ERASED and submission not in spent:
                yield from Changes.of(session, submission).parts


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
    for party in project.remaining:
        if kept := Generation.holding(folder, party):
            yield kept.people_file(party.position)
    yield from map(folder.path_of, unspent_parts(session, project))
