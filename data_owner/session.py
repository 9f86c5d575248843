"""A home and its linkage unit, joined for the length of one command."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any, TypeVar

from data_owner.client.routes import Client
from data_owner.client.transport import Transport, pauses
from data_owner.errors import MismatchError, ProjectEndedError
from data_owner.home import LOCK_SECONDS, Home
from data_owner.invitation import Agreement
from data_owner.reporting import Reporter, printable
from protocol.messages import State, Status
from protocol.terms import Terms

_Found = TypeVar("_Found")


class Session:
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
        with self.home.locked(wait):
            self.saved = self.home.load()  # the last holder may have changed it
            yield

    def save(self, **changes: Any) -> None:
        """The caller holds the home's lock."""
        self.saved = self.saved.model_copy(update=changes)
        self.home.save(self.saved)

    def status(self) -> Status:
        """The linkage unit's view of the project, which must have this owner's terms."""
        status = self.client.status()
        if changed := [name for name in Terms.model_fields if getattr(status.terms, name) != getattr(self.terms, name)]:
            raise MismatchError(
                f"The terms on the linkage unit differ from the invitation's in: {', '.join(changed)}. "
                "Delete the project with `data-owner delete`, and tell the other owner and the unit's operator."
            )
        deadline = self.saved.invitation_expires_at
        if status.state is State.INVITED and deadline and deadline < datetime.now(UTC):
            raise ProjectEndedError(
                "The invitation expired before the other owner joined. Run `data-owner delete`, and invite again."
            )
        return status

    def live_status(self) -> Status:
        status = self.status()
        if status.state is State.FAILED:
            reason = printable((status.failure or "no reason was given.")[:1000])
            raise ProjectEndedError(f"The linkage unit could not finish the project: {reason}")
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
    with closing(Transport(home.load().address, reporter, retry_for)) as transport:
        yield Session(home, transport, reporter)
