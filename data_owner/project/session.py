"""A home and its linkage unit, joined for the length of one command."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any, TypeVar

from data_owner.client.address import Address
from data_owner.client.replies import Status
from data_owner.client.routes import Client
from data_owner.client.transport import Transport, pauses
from data_owner.errors import MismatchError, ProjectEndedError
from data_owner.home.folder import LOCK_SECONDS, Home
from data_owner.home.state import Stage
from data_owner.keys.invitation import Agreement
from data_owner.reporting import Reporter, printable
from protocol.messages import State
from protocol.terms import Terms

_Found = TypeVar("_Found")


class Session:
    """What every step needs: the home's saved state, the agreed terms and schema, a client and a reporter."""

    def __init__(self, home: Home, transport: Transport, reporter: Reporter) -> None:
        self.home = home
        self.reporter = reporter
        self.saved = home.load()
        self.client = Client(transport, self.saved.project_id, self.saved.token)
        self.agreement = Agreement.model_validate_json(self.saved.agreement)
        self.terms = self.agreement.terms
        self.schema = self.agreement.record_schema
        self._told = ""

    @contextmanager
    def locked(self, wait: float = LOCK_SECONDS) -> Iterator[None]:
        """Hold the home's lock, with the state as its last holder left it."""
        with self.home.locked(wait):
            self.saved = self.home.load()
            yield

    def enter(self, stage: Stage, **learnt: Any) -> None:
        """Move the home on to this stage. The caller holds the home's lock."""
        self.saved = self.saved.entering(stage, **learnt)
        self.home.save(self.saved)

    def remember(self, address: Address) -> None:
        """Keep the certificates that were given this time. The caller holds the home's lock."""
        self.saved = self.saved.model_copy(update={"address": address})
        self.home.save(self.saved)

    def status(self) -> Status:
        """The linkage unit's view of the project, which must have this owner's terms."""
        status = self.client.status()
        if changed := [name for name in Terms.model_fields if getattr(status.terms, name) != getattr(self.terms, name)]:
            raise MismatchError(
                f"The terms on the linkage unit differ from the invitation's in: {', '.join(changed)}.",
                code="terms-differ",
                terms=changed,
            )
        deadline = self.saved.invitation_expires_at
        if status.state is State.INVITED and deadline and deadline < datetime.now(UTC):
            raise ProjectEndedError("The invitation expired before the other owner joined.", code="invitation-lapsed")
        return status

    def live_status(self) -> Status:
        """The status of a project that can still give a result."""
        status = self.status()
        if status.state is State.FAILED:
            reason = printable((status.failure or "no reason was given.")[:1000])
            raise ProjectEndedError(
                f"The linkage unit could not finish the project: {reason}", code="run-failed", reason=reason
            )
        if status.failure and status.failure != self._told:  # why a queued job is held up
            self._told = status.failure
            self.reporter.note(printable(status.failure[:1000]))
        return status

    def wait_for(self, what: str, look: Callable[[Status], _Found | None]) -> _Found:
        """Poll until `look` finds something. A project that fails, expires or is deleted ends the wait."""
        waits = pauses(growth=1.1)  # so polling adds about a tenth to a wait, at the most
        if not (found := look(self.live_status())):
            self.reporter.note(f"Waiting for {what}. You can stop with Ctrl-C, and run the same command later.")
        while not found:
            time.sleep(next(waits))
            found = look(self.live_status())
        return found


@contextmanager
def open_session(home: Home, reporter: Reporter, retry_for: float | None = None) -> Iterator[Session]:
    """A session with the linkage unit that this home remembers."""
    with closing(Transport(home.load().address, reporter, retry_for)) as transport:
        yield Session(home, transport, reporter)
