"""When a project gets a run, which submissions that covers, and whether a server has room to take it.

A project has at most one run that has not ended.
"""

import math
import time
from collections.abc import Collection

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from linkage_unit.settings import Settings
from linkage_unit.store.models import Project, Run, StoredChunk, Submission
from linkage_unit.store.states import ProjectState, RunState, Verdict

POLL_SECONDS = 0.5  # the longest that a run queued by another process waits for an idle one; a poll is one read
_SMALL_BYTES = 10e6  # about 40,000 people a side, whose matching takes a few time slices


def queue_run_if_due(project: Project) -> None:
    """Call it under the project's lock after a seal, a departure, the end of a run or the mending of what failed one.

    After a departure, the first run covers no submission: it only makes the matcher forget that party, and so no other
    party's records can make it fail.
    """
    latest = project.latest_run
    if project.state is not ProjectState.OPEN or project.waited_for:
        return
    pending = [submission for party in project.remaining for submission in party.pending]
    # The numbers of runs that a restore has lost are not used again, once an owner has shown them.
    lost = max((submission.lost_run or 0 for submission in pending), default=0)
    if latest and not latest.ended:
        if latest.lease == 0 and latest.submissions and latest.number > lost:  # unbegun, it can take the new seal too
            latest.submissions = pending
        return
    if (
        latest
        and project.last_good_run
        and (latest.parties > _parties(project) or (latest.mended and not latest.submissions))
    ):
        pending = []
    elif not (pending := _untried(project, pending)):
        return
    run = Run(
        number=max(latest.number if latest else 0, lost) + 1,
        state=RunState.QUEUED,
        verdict=Verdict.PENDING,
        parties=_parties(project),
        claimable_at=time.time(),
        submissions=pending,
    )
    project.runs.append(run)


def cancel_run(project: Project) -> bool:
    """Ends a run that is under way, unless it has succeeded, and says if it did. Its job finds the lease gone."""
    run = project.latest_run
    if run is None or run.ended or run.verdict is Verdict.DONE:
        return False
    run.lease += 1
    run.state = RunState.CANCELLED
    run.claimable_at = run.failure = None
    return True


def _parties(project: Project) -> int:
    """It leaves out those that amendments have added, so that every departure makes it fall."""
    return len(project.founded.names) - sum(party.departed for party in project.parties)


def _untried(project: Project, pending: list[Submission]) -> list[Submission]:
    """All the `pending` submissions or, if they have failed together, those of one party that have not failed alone.

    So one party's records never hold up another's withdrawal. A study's first result needs every party, though.
    """
    parties = _parties(project)
    runs = (run for run in project.runs if run.state is RunState.FAILED and not run.mended)
    failed = [set(run.submissions) for run in runs if run.parties == parties]
    choices = [pending, *(party.pending for party in project.remaining if project.last_good_run)]
    return next((choice for choice in choices if choice and set(choice) not in failed), [])


def weight_of(session: Session, project: Project, run: Run) -> float:
    """The bytes of the project's filters, which its job's memory grows with.

    A run that has crashed since it last made progress counts as infinite. So two such runs never share a server, and
    one that keeps taking its server down does not use up another's attempts.
    """
    if run.attempts:
        return math.inf
    sent = session.scalar(select(func.sum(StoredChunk.records)).filter_by(project_id=project.id)) or 0
    terms, kept = project.agreed, sum(party.people for party in project.remaining)
    return (sent + kept * (terms.records_per_ref if terms.match_keys else 1)) * terms.record_bytes


def is_admitted(weight: float, run: Run, held: Collection[float], settings: Settings) -> bool:
    """Whether a run of this weight may join jobs of the `held` weights. All but the heaviest must fit the setting.

    A heavy run is not passed over for ever: it fits, at the latest, when the heaviest job ends.
    """
    if held and weight > _SMALL_BYTES and time.time() < (run.claimable_at or 0) + 2 * POLL_SECONDS:
        return False  # an idle server may want it
    return sum(sorted([*held, weight])[:-1]) <= settings.max_side_megabytes * 1e6
