"""A seat's list of the withdrawn: bytes that its home has keyed, and that outlive it. They are never read here."""

import hashlib

from sqlalchemy import delete

from linkage_unit.service import Unit
from linkage_unit.service.access import Caller, changing, reading
from linkage_unit.store.models import WithdrawnList
from protocol.errors import Cause, RefusedError


def put_withdrawn(unit: Unit, caller: Caller, content: bytes) -> None:
    """Replaces the caller's list."""
    if not caller.terms.standing:
        raise RefusedError(Cause.OUT_OF_ORDER, "Only a standing study keeps a list of the withdrawn.")
    with changing(unit.store, caller.project_id) as (session, project):
        party, digest = caller.seat(project), hashlib.sha256(content).digest() if content else None
        if digest == party.withdrawn_digest:
            return
        own = {"project_id": project.id, "position": party.position}
        session.execute(delete(WithdrawnList).filter_by(**own))  # without loading it, so that a damaged one is mended
        if content:
            session.add(WithdrawnList(**own, content=content))
        party.withdrawn_digest = digest
        party.note_withdrawal()


def get_withdrawn(unit: Unit, caller: Caller) -> bytes:
    """The list that any home of the caller's seat stored last, or no bytes."""
    with reading(unit.store, caller.project_id) as (session, project):
        stored = session.get(WithdrawnList, (project.id, caller.seat(project).position))
        return stored.content if stored else b""
