"""Which of the waiting runs a server may take, beside the jobs that it has in memory."""

import math
import time
from collections.abc import Collection

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from linkage_unit.settings import Settings
from linkage_unit.store.models import Project, Run, StoredChunk

POLL_SECONDS = 0.5  # the longest that a run queued by another process waits for an idle one; a poll is one read
_SMALL_BYTES = 10e6  # about 40,000 people a side, whose matching takes a few turns


def weight_of(session: Session, project: Project, run: Run) -> float:
    """The bytes of the project's filters, which its job's memory grows with.

    A run that has crashed since it last made progress counts as infinite. So two such runs never share a server, and
    one that keeps taking its server down does not use up another's attempts.
    """
    if run.attempts:
        return math.inf
    sent = session.scalar(select(func.sum(StoredChunk.records)).filter_by(project_id=project.id)) or 0
    return (sent + sum(party.people for party in project.remaining)) * project.agreed.filter_bytes


def is_admitted(weight: float, run: Run, held: Collection[float], settings: Settings) -> bool:
    """Whether a run of this weight may join jobs of the `held` weights. All but the heaviest must fit the setting.

    A heavy run is not passed over for ever: it fits, at the latest, when the heaviest job ends.
    """
    if held and weight > _SMALL_BYTES and time.time() < (run.claimable_at or 0) + 2 * POLL_SECONDS:
        return False  # an idle server may want it
    return sum(sorted([*held, weight])[:-1]) <= settings.max_side_megabytes * 1e6
