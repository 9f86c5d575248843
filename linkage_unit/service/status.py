"""Where a project stands, as one of its parties may know it. The replies of `/v1` and `/v2` are views of this."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import takewhile

from sqlalchemy import select
from sqlalchemy.orm import Session

from linkage_unit.service import Unit
from linkage_unit.service.access import Caller, reading
from linkage_unit.service.limits import submissions_left
from linkage_unit.store.archives import Sums
from linkage_unit.store.models import Attachment, PartKind, Party, Project, Run, StoredChunk, StoredList, Submission
from linkage_unit.store.states import ProjectState, RunState, SubmissionState, Verdict
from protocol.messages import State

_WITHOUT_A_RUN = {
    ProjectState.INVITING: State.INVITED,
    ProjectState.AGREEING: State.AGREEING,
    ProjectState.OPEN: State.UPLOADING,
    ProjectState.CLOSED: State.FAILED,  # a study that a party's leaving has ended
}


@dataclass(frozen=True)
class Received:
    """What has arrived of a submission: the numbers of its parts of each kind, and how many refs they hold."""

    chunks: list[int]
    records: int
    lists: list[int]
    withdrawals: int
    notes: list[int]
    claims: list[int]
    sealed: bool


@dataclass(frozen=True)
class ProjectStatus:
    """Of the other parties it tells only who is waited for, who has left, and whether all have sealed."""

    state: State
    waiting_for: list[str]
    departed: list[str]
    others_sealed: bool
    progress: float
    failure: str | None
    expires_at: datetime

    # The caller's submissions.
    latest_submission: Received
    sealed: int
    covered: int
    submissions_left: int
    stamps: list[str | None]
    notes: list[int]
    undoable: int

    # The run that is served, if there is one: its number, its outcome as JSON, and the sums of the caller's result.
    run: int
    run_id: str | None
    run_ids: list[str]
    outcome: str | None
    sums: Sums | None


def status(unit: Unit, caller: Caller) -> ProjectStatus:
    """All that the caller may know of its project, as it is at one moment."""
    with reading(unit.store, caller.project_id) as (session, project):
        party, served = caller.seat(project), project.served_run
        shown = _shown_run(project, party)
        sealed = party.submissions[: party.seals]
        covered = list(takewhile(lambda submission: submission.state is SubmissionState.ERASED, sealed))
        return ProjectStatus(
            state=combined_state(project.state, shown.state if shown else None),
            waiting_for=[other.name for other in project.waited_for],
            departed=[other.name for other in project.parties if other.departed],
            others_sealed=all(other.seals for other in project.remaining if other is not party),
            # In tenths, because finer steps would hint at the size of another party's file.
            progress=math.floor(shown.progress * 10) / 10 if shown else 0,
            failure=project.failure or failure_of(shown),
            expires_at=moment(project.expires_at),
            latest_submission=_received(session, party.latest_submission),
            sealed=party.seals,
            covered=len(covered) if served else 0,
            submissions_left=submissions_left(party, caller.terms),
            stamps=[submission.stamp for submission in sealed],
            notes=[submission.sealed_notes or 0 for submission in sealed],
            undoable=party.undoable or 0,
            run=served.number if served else 0,
            run_id=served.public_id if served else None,
            run_ids=[run.public_id for run in project.runs if run.public_id],
            outcome=served.outcome if served else None,
            sums=party.result_sums if served and served is project.last_good_run else None,
        )


def combined_state(project: ProjectState, run: RunState | None) -> State:
    """The state that owners and operators see: the project's own until it has a run, and from then on the run's."""
    return _WITHOUT_A_RUN[project] if run is None or run is RunState.CANCELLED else State(run.value)


def state_of(project: Project) -> State:
    """The `combined_state` of a project and its latest run."""
    return combined_state(project.state, run.state if (run := project.latest_run) else None)


def failure_of(run: Run | None) -> str | None:
    """Why the run failed or is held up. No verdict is shown while spent files remain."""
    return run.failure if run and (run.ended or run.verdict is Verdict.PENDING) else None


def moment(seconds: float) -> datetime:
    """A stored time as replies give it: in UTC, and in whole seconds."""
    return datetime.fromtimestamp(int(seconds), UTC)


def _shown_run(project: Project, party: Party) -> Run | None:
    """The run whose state the party sees. Once there are keys, a failure is shown only to those whom it holds up."""
    latest, served = project.latest_run, project.served_run
    if latest is None or served is None or not latest.ended:
        return latest
    if party.pending:
        return next((run for run in reversed(project.runs) if party.pending[-1] in run.submissions), latest)
    return served if latest.submissions else latest


def _received(session: Session, submission: Submission) -> Received:
    if submission.sealed_chunks is not None:  # the rows of its parts are gone once a run has covered it
        chunks, lists = list(range(submission.sealed_chunks)), list(range(submission.sealed_lists))
    else:
        chunks = sorted(session.scalars(select(StoredChunk.number).filter_by(**submission.chunk_key)))
        lists = sorted(session.scalars(select(StoredList.number).filter_by(**submission.chunk_key)))
    attached = select(Attachment.number).filter_by(**submission.chunk_key)
    notes, claims = (
        sorted(session.scalars(attached.filter_by(kind=kind))) for kind in (PartKind.NOTE, PartKind.CLAIMS)
    )
    return Received(chunks, submission.records, lists, submission.withdrawals, notes, claims, submission.sealed)
