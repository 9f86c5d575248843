"""A project as `/v1` shows it: two parties with a role each, one submission each, one run, and one state for it all.

The store knows neither `Role` nor `State`. This is the only place where they are derived from what it holds. A study's
state, progress and failure are derived in the same way.
"""

import math
from datetime import UTC, datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from linkage_unit.store.models import Party, Project, Run, StoredChunk, Submission
from linkage_unit.store.states import ProjectState, RunState, Verdict
from protocol.messages import Outcome, Role, State, Status, Upload
from protocol.pairs import PAIR_BYTES
from protocol.terms import Terms

ROLES = (Role.INVITER, Role.JOINER)  # by position

_WITHOUT_A_RUN = {
    ProjectState.INVITING: State.INVITED,
    ProjectState.AGREEING: State.AGREEING,
    ProjectState.OPEN: State.UPLOADING,
    ProjectState.CLOSED: State.FAILED,  # a study that a party's leaving has ended
}


def combined_state(project: ProjectState, run: RunState | None) -> State:
    """The state that owners and operators see: the project's own until it has a run, and from then on the run's."""
    return _WITHOUT_A_RUN[project] if run is None or run is RunState.CANCELLED else State(run.value)


def state_of(project: Project) -> State:
    """The `combined_state` of a project and its latest run."""
    return combined_state(project.state, run.state if (run := project.latest_run) else None)


def partner_of(project: Project, position: int) -> Party:
    """The seat of the other of the two parties, which may not have joined yet."""
    (partner,) = (party for party in project.parties if party.position != position)
    return partner


def status_of(session: Session, project: Project, position: int, terms: Terms) -> Status:
    """All that the party at `position` may know of the project. Of its partner, that is only whether it has sealed."""
    run = project.latest_run
    sums = project.parties[position].result_sums if run and run.state is RunState.DONE else None
    return Status(
        project_id=project.id,
        role=ROLES[position],
        state=state_of(project),
        terms=terms,
        upload=_upload_of(session, project.parties[position].latest_submission),
        partner_sealed=partner_of(project, position).latest_submission.sealed,
        progress=progress_of(run),
        outcome=Outcome.model_validate_json(run.outcome) if run and run.ended and run.outcome else None,
        result=sums.shown(PAIR_BYTES + terms.grades) if sums else None,
        failure=failure_of(run),
        expires_at=moment(project.expires_at),
    )


def progress_of(run: Run | None) -> float:
    """In tenths, because finer steps would hint at the size of another party's file."""
    return math.floor(run.progress * 10) / 10 if run else 0


def failure_of(run: Run | None) -> str | None:
    """Why the run failed or is held up. No verdict is shown while spent files remain."""
    return run.failure if run and (run.ended or run.verdict is Verdict.PENDING) else None


def moment(seconds: float) -> datetime:
    """A stored time as replies give it: in UTC, and in whole seconds."""
    return datetime.fromtimestamp(int(seconds), UTC)


def _upload_of(session: Session, submission: Submission) -> Upload:
    if submission.sealed_chunks is not None:  # the chunks' rows are gone once the run has ended
        numbers = list(range(submission.sealed_chunks))
    else:
        numbers = sorted(session.scalars(select(StoredChunk.number).filter_by(**submission.chunk_key)))
    return Upload(chunks=numbers, records=submission.records, sealed=submission.sealed)
