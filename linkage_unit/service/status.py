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
from protocol.amendments import AmendmentRecord, OpenAmendment
from protocol.messages import State
from protocol.terms import Terms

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
    corrections: bool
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

    # The terms that it began with, and its amendments.
    founded: Terms
    amendments: list[AmendmentRecord]
    proposal: OpenAmendment | None
    proposed: int
    locked: list[str]

    # The caller's submissions.
    latest_submission: Received
    sealed: int
    covered: int
    submissions_left: int
    stamps: list[str | None]
    notes: list[int]
    undoable: int
    inherited: int
    succeeds: bool
    people: int
    withdrawn: str | None

    # The run that is served, if there is one: its number, its outcome as JSON, and the sums of the caller's result.
    run: int
    run_id: str | None
    run_ids: list[str]
    outcome: str | None
    sums: Sums | None


def status(unit: Unit, caller: Caller) -> ProjectStatus:
    """All that the caller may know of its project, as it is at one moment."""
    with reading(unit.store, caller.project_id) as (session, project):
        party = caller.seat(project, incoming=True)
        is_member = party not in project.incoming
        served = project.served_run if is_member and not party.awaits_first_result else None
        is_idle = not is_member or (party.awaits_first_result and not party.pending)
        shown = None if is_idle else _shown_run(project, party)
        state, waiting_for = combined_state(project.state, shown.state if shown else None), _waited_for(project, party)
        if not is_member:
            state = State.INVITED if project.to_join else State.AGREEING
        sums = Sums() if party.has_inherited_result else party.result_sums
        sealed = party.submissions[: party.seals]
        covered = list(takewhile(lambda submission: submission.state is SubmissionState.ERASED, sealed))
        return ProjectStatus(
            state=state,
            waiting_for=waiting_for,
            departed=[other.name for other in project.parties if other.departed],
            others_sealed=all(other.seals for other in project.remaining if other is not party),
            # In tenths, because finer steps would hint at the size of another party's file.
            progress=math.floor(shown.progress * 10) / 10 if shown else 0,
            failure=project.failure or failure_of(shown),
            expires_at=moment(project.expires_at),
            founded=project.founded,
            amendments=[
                AmendmentRecord(text=stored.text, tag=stored.tag, acceptances=stored.accepted)
                for stored in project.amendments
                if stored.in_effect
            ],
            proposal=_proposal(project),
            proposed=project.proposed,
            locked=project.locked,
            latest_submission=_received(session, party.latest_submission),
            sealed=party.seals,
            covered=len(covered) if project.served_run else 0,
            submissions_left=submissions_left(party, caller.terms),
            stamps=[submission.stamp for submission in sealed],
            notes=[submission.sealed_notes or 0 for submission in sealed],
            undoable=party.undoable or 0,
            inherited=(party.inherited or 0) if is_member else party.seals,
            succeeds=party.succeeds if is_member else bool(party.seals),
            people=party.people if is_member else 0,
            withdrawn=party.withdrawn_digest.hex() if party.withdrawn_digest else None,
            run=served.number if served else 0,
            run_id=served.public_id if served else None,
            run_ids=[run.public_id for run in project.runs if run.public_id],
            outcome=served.outcome if served else None,
            sums=sums if served and served is project.last_good_run else None,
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


def _waited_for(project: Project, party: Party) -> list[str]:
    if party in project.incoming:
        return project.to_join + project.to_accept or [project.parties[party.sponsor or 0].name]
    is_due = party.awaits_first_result and not party.pending
    return [other.name for other in project.parties if other in project.waited_for or (other is party and is_due)]


def _proposal(project: Project) -> OpenAmendment | None:
    if not (stored := project.proposal):
        return None
    deadlines = (party.invitation_expires_at or 0 for party in project.incoming)
    return OpenAmendment(
        text=stored.text,
        tag=stored.tag,
        acceptances=stored.accepted,
        to_accept=project.to_accept,
        to_join=project.to_join,
        to_be_keyed=project.to_be_keyed,
        invitation_expires_at=moment(min(deadlines, default=project.expires_at)),
    )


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
    kinds = PartKind.NOTE, PartKind.CLAIMS, PartKind.CORRECTIONS
    notes, claims, corrections = (sorted(session.scalars(attached.filter_by(kind=kind))) for kind in kinds)
    return Received(
        chunks, submission.records, lists, submission.withdrawals, notes, claims, bool(corrections), submission.sealed
    )
