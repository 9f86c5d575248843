"""Looking at a project, and ending it."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from data_owner.advice import PYTHON
from data_owner.errors import ProjectEndedError
from data_owner.home.folder import Home, HomeBusyError
from data_owner.project import handshake
from data_owner.project.session import Session, open_session
from data_owner.reporting import Reporter, ignore, printable
from protocol.messages import Outcome, Role, State
from protocol.schema import Schema
from protocol.terms import Terms

# Long enough for a waiting `link` to poll, find the project gone and let go of the home.
_LET_GO_SECONDS = 15


@dataclass(frozen=True, kw_only=True)
class Project:
    """Where a project stands, as one owner may know it."""

    project_id: str
    role: Role
    server: str
    terms: Terms
    schema: Schema | None
    fingerprint: str | None
    state: State | str  # a later release of the linkage unit may have more states
    records_sent: int
    sealed: bool
    partner_sealed: bool
    progress: float
    outcome: Outcome | None
    failure: str | None
    expires_at: datetime


@PYTHON.advising()
def status(*, home: str | os.PathLike[str], on_note: Callable[[str], None] = ignore) -> Project:
    """Ask the linkage unit where the project stands."""
    with open_session(Home(Path(home)), Reporter(PYTHON.notes(on_note))) as session:
        try:
            # The inviter learns the fingerprint here, and so can compare it before sending any record.
            # A busy home has a `link` running, which does the same.
            with suppress(HomeBusyError), session.locked(wait=0):
                handshake.introduce(session)
                handshake.agree(session)
            return describe(session)
        except ProjectEndedError:
            if not session.saved.outcome:
                raise
            raise ProjectEndedError(
                "The project is done, and the linkage unit no longer has it: an owner deleted it, or it expired.",
                code="project-done-and-gone",
            ) from None


@PYTHON.advising()
def delete(*, home: str | os.PathLike[str], on_note: Callable[[str], None] = ignore) -> None:
    """Delete the project on the linkage unit, for both owners, and erase this owner's home. Result files stay."""
    own = Home(Path(home))
    with open_session(own, Reporter(PYTHON.notes(on_note))) as session:
        try:
            session.client.delete()
        except ProjectEndedError:
            on_note("The linkage unit had already forgotten the project.")
    with own.locked(wait=_LET_GO_SECONDS):
        own.clear()
    own.remove()


def describe(session: Session) -> Project:
    """The home's knowledge of the project, joined with the linkage unit's."""
    saved, status = session.saved, session.status()
    return Project(
        project_id=saved.project_id,
        role=saved.role,
        server=saved.address.url,
        terms=session.terms,
        schema=session.schema,
        fingerprint=saved.fingerprint,
        state=status.state,
        records_sent=status.upload.records,
        sealed=status.upload.sealed,
        partner_sealed=status.partner_sealed,
        progress=status.progress,
        outcome=saved.outcome or status.outcome,  # the home's has no estimate if there were no links
        failure=printable(status.failure[:1000]) if status.failure else None,
        expires_at=status.expires_at,
    )
