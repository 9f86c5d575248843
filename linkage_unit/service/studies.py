"""A study as one of its parties sees it: its status, its keys, and the way out."""

from sqlalchemy.orm import Session

from linkage_unit.jobs.expiry import finish_leaving, set_expiry
from linkage_unit.jobs.scheduling import cancel_run, queue_run_if_due
from linkage_unit.service import Unit, v1
from linkage_unit.service.access import Caller, changing, reading
from linkage_unit.service.limits import submissions_left
from linkage_unit.service.projects import advance, require_not_failed
from linkage_unit.store.archives import DamagedError
from linkage_unit.store.database import audit, delete_project, erase
from linkage_unit.store.generations import Changes, Generation
from linkage_unit.store.models import Party, Project, Run
from linkage_unit.store.states import PartyState, ProjectState, RunState, SubmissionState
from protocol.errors import Cause, RefusedError
from protocol.studies import KEY_BYTES, OpenSubmission, StudyOutcome, StudyState, StudyStatus
from protocol.terms import Origin
from protocol.wire import REF_BYTES


def status(unit: Unit, caller: Caller) -> StudyStatus:
    """Where the study stands. Of the other parties, it tells only who is waited for and who has left."""
    with reading(unit.store, caller.project_id) as (session, project):
        party, served = caller.seat(project), _served(project)
        shown = _shown(project, party)
        erased = sum(submission.state is SubmissionState.ERASED for submission in party.submissions)
        sums = party.result_sums if served and served is project.last_good_run else None
        return StudyStatus(
            project_id=project.id,
            party=party.name,
            state=StudyState(v1.combined_state(project.state, shown.state if shown else None)),
            terms=caller.terms,
            waiting_for=[other.name for other in _waited_for(project)],
            departed=[other.name for other in project.parties if other.departed],
            sealed=party.seals,
            covered=erased if served else 0,
            submissions_left=submissions_left(party, caller.terms),
            submission=_open_submission(session, party),
            run=served.number if served else 0,
            progress=v1.progress_of(shown),
            outcome=StudyOutcome.model_validate_json(served.outcome) if served and served.outcome else None,
            result=sums.shown(REF_BYTES + KEY_BYTES) if sums else None,
            failure=project.failure or v1.failure_of(shown),
            expires_at=v1.moment(project.expires_at),
        )


def keys(unit: Unit, caller: Caller, offset: int, limit: int, wanted: int | None) -> tuple[int, bytes, bool]:
    """The run that is served, a page of the caller's refs and keys from it, and whether more follow."""
    replacing = RefusedError(Cause.UNAVAILABLE, "A new run's keys are replacing the last. Ask again in a moment.")
    with reading(unit.store, caller.project_id) as (_, project):
        party, run = caller.seat(project), _served(project)
        if run is None:
            require_not_failed(project)
            state = v1.state_of(project)
            reason = f"The run failed. {v1.failure_of(project.latest_run)}" if state == "failed" else f"It is {state}."
            raise RefusedError(Cause.OUT_OF_ORDER, f"The study has no keys until a run is done. {reason}")
        if wanted not in (None, run.number):
            raise RefusedError(
                Cause.CONFLICT, f"The keys that are served are those of run {run.number}. Fetch them from the start."
            )
        if run is not project.last_good_run:
            raise replacing
    stop = min(offset + limit, party.people)
    try:
        page = Generation.of(unit.store.folder, run).read_keys(party.position, offset, stop)
    except DamagedError as error:
        with reading(unit.store, caller.project_id) as (_, project):
            caller.seat(project)  # which refuses a party that has left since
            if (good := project.last_good_run) and good.number != run.number:
                raise replacing from None
        if caller.terms.standing:
            error.advice = "Tell its operator. The study's next run replaces it, and so does a copy from a backup."
        raise
    if not party.downloaded:
        with changing(unit.store, caller.project_id) as (session, project):
            caller.seat(project).downloaded = True
            audit(session, party.name, "keys-downloaded", project.id)
    return run.number, page, stop < party.people


def leave(unit: Unit, caller: Caller) -> None:
    """Erases the caller from the study, rows first and files next. If no other owner has a seat, the study goes too.

    Its links are in the matcher's memory until the run that this queues has ended.
    """
    with changing(unit.store, caller.project_id) as (session, project):
        party = caller.seat(project)
        audit(session, party.name, "left", project.id)
        if is_last := not any(other.joined for other in project.remaining if other is not party):
            audit(session, party.name, "project-deleted", project.id)
            delete_project(session, project.id)
        else:
            _vacate(session, party)
            _carry_on(unit, session, project, party)
    if is_last:
        unit.store.folder.remove_project(caller.project_id)
    else:
        finish_leaving(unit.store, caller.project_id)
        unit.worker.wake()


def _vacate(session: Session, party: Party) -> None:
    party.state = PartyState.LEAVING
    party.token_digest = party.join_digest = party.generation = party.result = None
    party.key_share = party.confirmation = None
    party.inviter_key_share = party.inviter_confirmation = party.wrapped_key = None
    party.people = 0
    _erase_submissions(session, party)


def _erase_submissions(session: Session, party: Party) -> None:
    party.histogram = None
    for submission in party.submissions:
        erase(session, submission)
        submission.checksums = None


def _carry_on(unit: Unit, session: Session, project: Project, leaver: Party) -> None:
    """Goes on without the leaver, or fails the study if that cannot be done."""
    if project.state is ProjectState.CLOSED:
        return
    if cancel_run(project):
        audit(session, "server", "job-cancelled", project.id)
    if leaver.position == 0 and project.state is not ProjectState.OPEN and project.agreed.filters is Origin.PIVOTLINK:
        project.failure = f"The inviter, {leaver.name}, left before the key was agreed. Start a new study."
    elif len(project.remaining) < 2 and not project.last_good_run:
        project.failure = f"{leaver.name} left before the first run, and one party is too few. Start a new study."
    if project.failure:
        project.state = ProjectState.CLOSED
        for party in project.remaining:
            _erase_submissions(session, party)
        audit(session, "server", "study-failed", project.id)
    advance(project)
    set_expiry(project, unit.settings)
    queue_run_if_due(project)


def _served(project: Project) -> Run | None:
    return next((run for run in reversed(project.runs) if run.state is RunState.DONE), None)


def _shown(project: Project, party: Party) -> Run | None:
    """The run whose state the party sees. Once there are keys, a failure is shown only to those whom it holds up."""
    latest, served = project.latest_run, _served(project)
    if latest is None or served is None or not latest.ended:
        return latest
    if party.pending:
        return next((run for run in reversed(project.runs) if party.pending[-1] in run.submissions), latest)
    return served if latest.submissions else latest


def _waited_for(project: Project) -> list[Party]:
    match project.state:
        case ProjectState.INVITING:
            return [party for party in project.remaining if not party.joined]
        case ProjectState.AGREEING:
            return [partner for partner in project.remaining[1:] if not partner.wrapped_key]
        case ProjectState.OPEN:
            return [party for party in project.remaining if not party.seals]
    return []


def _open_submission(session: Session, party: Party) -> OpenSubmission:
    submission = party.latest_submission
    if submission.sealed:
        return OpenSubmission(chunks=[], records=0, lists=[], withdrawals=0)
    arrived = Changes.of(session, submission)
    return OpenSubmission(
        chunks=[chunk.number for chunk in arrived.chunks],
        records=submission.records,
        lists=[withdrawals.number for withdrawals in arrived.lists],
        withdrawals=submission.withdrawals,
    )
