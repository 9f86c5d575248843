"""Serving a party its result, a page at a time: its pairs or, in a study, a key for each of its people."""

from typing import NamedTuple

from linkage_unit.service import Unit
from linkage_unit.service.access import Caller, changing, reading
from linkage_unit.service.projects import require_not_failed
from linkage_unit.service.status import failure_of, state_of
from linkage_unit.store.archives import DamagedError
from linkage_unit.store.database import audit
from linkage_unit.store.folder import DataFolder
from linkage_unit.store.generations import Generation
from linkage_unit.store.models import Party, Project, Run
from protocol.errors import Cause, RefusedError
from protocol.messages import State
from protocol.pairs import row_type
from protocol.terms import Delivery, Terms

_NOT_YET = {
    Delivery.PAIRS: "There are no pairs yet: the project is {state}. Wait until it is done.",
    Delivery.KEYS: "The study has no keys until a run is done. It is {state}.",
}
_FAILED = {
    Delivery.PAIRS: "There are no pairs, because the run failed. {failure}",
    Delivery.KEYS: "The study has no keys until a run is done. The run failed. {failure}",
}


class Page(NamedTuple):
    """Packed rows of a result, the number of the run that made them, and whether more follow."""

    content: bytes
    run: int
    more: bool


def page(unit: Unit, caller: Caller, offset: int, limit: int, wanted_run: int | None = None) -> Page:
    """Up to `limit` rows of the caller's result, from the run that is served."""
    replacing = RefusedError(Cause.UNAVAILABLE, "A new run's keys are replacing the last. Ask again in a moment.")
    with reading(unit.store, caller.project_id) as (_, project):
        party, run = caller.seat(project), project.served_run
        if run is None:
            raise _no_result(project, caller.terms)
        if wanted_run not in (None, run.number):
            raise RefusedError(
                Cause.CONFLICT, f"The keys that are served are those of run {run.number}. Fetch them from the start."
            )
        if run is not project.last_good_run:
            raise replacing
        if party.awaits_first_result:
            raise RefusedError(Cause.OUT_OF_ORDER, "You have no keys until a run has covered your first records.")
        if party.has_inherited_result:
            return Page(b"", run.number, more=False)
    try:  # with no lock, so the file may rightly be erased meanwhile
        content, more = _read(unit.store.folder, caller.terms, run, party, offset, limit)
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
            audit(session, party.name, f"{caller.terms.result}-downloaded", project.id)
    return Page(content, run.number, more)


def _read(folder: DataFolder, terms: Terms, run: Run, party: Party, offset: int, limit: int) -> tuple[bytes, bool]:
    if terms.result is Delivery.PAIRS:
        return folder.read_pairs(run, party, offset, limit, row_type(terms).itemsize)
    stop = min(offset + limit, party.people)
    return Generation.of(folder, run).read_keys(party.position, offset, stop), stop < party.people


def _no_result(project: Project, terms: Terms) -> RefusedError:
    require_not_failed(project)
    state = state_of(project)
    words = (_FAILED if state is State.FAILED else _NOT_YET)[terms.result]
    return RefusedError(Cause.OUT_OF_ORDER, words.format(state=state, failure=failure_of(project.latest_run)))
