"""A home and its linkage unit, joined for the length of one command."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

from data_owner.messages.errors import SLEEP, MismatchError, Note, ProjectEndedError, Reporter, printable
from data_owner.project.client import Client, Status, StudyClient, StudyStatus
from data_owner.project.home import LOCK_SECONDS, Home
from data_owner.project.invitation import Agreement
from data_owner.project.state import Stage
from data_owner.project.transport import Transport, pauses
from protocol.errors import Cause, RefusedError
from protocol.messages import Role, State
from protocol.terms import Terms

_POLLS_A_SECOND = 4  # of a run that is under way, by all its owners together

_Found = TypeVar("_Found")
_Status = TypeVar("_Status", Status, StudyStatus)


class _Session(ABC, Generic[_Status]):
    """What every step needs: the home's saved state, the agreed terms and schema, a client and a reporter."""

    def __init__(self, home: Home, reporter: Reporter) -> None:
        self.home = home
        self.reporter = reporter
        self.saved = home.load()
        self.agreement = Agreement.model_validate_json(self.saved.agreement)
        self.terms = self.agreement.terms
        self.schema = self.agreement.record_schema
        self.name = self.saved.party or self.terms.names[self.saved.role is Role.JOINER]
        self._told = ""

    @abstractmethod
    def _fetch_status(self) -> _Status: ...

    @contextmanager
    def locked(self, wait: float = LOCK_SECONDS) -> Iterator[None]:
        """Hold the home's lock, with the state as its last holder left it."""
        with self.home.locked(wait):
            self.saved = self.home.load()
            self.home.erase_strays()
            yield

    def enter(self, stage: Stage, **learnt: Any) -> None:
        """Move the home on to this stage. The caller holds the home's lock."""
        self.saved = self.saved.entering(stage, **learnt)
        self.home.save(self.saved)

    def update(self, **learnt: Any) -> None:
        """Save these fields, within the present stage. The caller holds the home's lock."""
        self.saved = self.saved.model_copy(update=learnt)
        self.home.save(self.saved)

    @contextmanager
    def confirming(self) -> Iterator[None]:
        """Explain the linkage unit's refusal of a confirmation that differs from an earlier one."""
        try:
            yield
        except RefusedError as refusal:
            if refusal.code != Cause.CONFLICT:
                raise
            raise MismatchError(
                "Your encoder or terms differ from those that you confirmed earlier in this project. "
                "Go back to the release of Pivotlink that you began with, or start a new project.",
                code="confirmation-changed",
            ) from None

    def status(self) -> _Status:
        """The linkage unit's view of the project, which must have this owner's terms."""
        status = self._fetch_status()
        if changed := [name for name in Terms.model_fields if getattr(status.terms, name) != getattr(self.terms, name)]:
            raise MismatchError(
                f"The terms on the linkage unit differ from the invitation's in: {', '.join(changed)}.",
                code="terms-differ",
                terms=changed,
            )
        deadline = self.saved.invitation_expires_at
        if status.state == State.INVITED and deadline and deadline < datetime.now(UTC):
            absent = ", ".join(status.waiting_for) if isinstance(status, StudyStatus) else "the other owner"
            raise ProjectEndedError(f"The invitation expired before {absent} joined.", code="invitation-lapsed")
        return status

    def live_status(self) -> _Status:
        """The status of a project that can still give a result."""
        status = self.status()
        if status.state == State.FAILED:
            reason = printable((status.failure or "no reason was given.")[:1000])
            raise ProjectEndedError(
                f"The linkage unit could not finish the project: {reason}", code="run-failed", reason=reason
            )
        if status.failure and status.failure != self._told:  # why a queued job is held up
            self._told = status.failure
            self.reporter.note(printable(status.failure[:1000]))
        return status

    def wait_for(self, what: str, look: Callable[[_Status], _Found | None]) -> _Found:
        """Poll until `look` finds something. A project that fails, expires or is deleted ends the wait."""
        waits = pauses(growth=1.1)  # so polling adds about a tenth to a wait, at the most
        if not (found := look(status := self.live_status())):
            self.reporter.note(Note(f"Waiting for {what}.", code="waiting"))
        while not found:
            # People may take days. A run is watched more closely, so that its end is not noticed seconds late.
            longest = len(self.terms.names) / _POLLS_A_SECOND if status.state == State.MATCHING else math.inf
            SLEEP.get()(min(next(waits), longest))
            found = look(status := self.live_status())
        return found


class Session(_Session[Status]):
    """A session in a project of pairs."""

    def __init__(self, home: Home, transport: Transport, reporter: Reporter) -> None:
        super().__init__(home, reporter)
        self.client = Client(transport, self.saved.project_id, self.saved.token)

    def _fetch_status(self) -> Status:
        return self.client.status()


class StudySession(_Session[StudyStatus]):
    """A session in a study. The names in its `status` are those of the agreement, whatever the linkage unit sends."""

    def __init__(self, home: Home, transport: Transport, reporter: Reporter) -> None:
        super().__init__(home, reporter)
        self.client = StudyClient(transport, self.saved.project_id, self.saved.token)
        self.has_confirmed = False  # so that a partner who waits for the key posts its confirmation once a command

    def check_seat(self, party: str) -> None:
        """Stop unless the linkage unit takes this owner for the party that it is."""
        if party != self.name:
            raise MismatchError(
                f"You are {self.name}, but the linkage unit has you in another party's seat. Tell its operator.",
                code="other-seats",
            )

    def _fetch_status(self) -> StudyStatus:
        status = self.client.status()
        self.check_seat(status.party)
        if not {*status.waiting_for, *status.departed} <= set(self.terms.names):
            raise MismatchError(
                "The linkage unit names a party that is not in the agreement. Tell its operator.", code="other-seats"
            )
        return status


def session_over(home: Home, transport: Transport, reporter: Reporter) -> Session | StudySession:
    """The kind of session that this home's project needs."""
    return (StudySession if home.load().is_study else Session)(home, transport, reporter)


@contextmanager
def open_session(
    home: Home, reporter: Reporter, retry_for: float | None = None, proxy: str | None = None
) -> Iterator[Session | StudySession]:
    """A session with the linkage unit that this home remembers. A choice of `proxy` is remembered from now on."""
    address = home.load().address
    if proxy and proxy != address.proxy:
        address = address.model_copy(update={"proxy": proxy})
        with home.locked():
            home.save(home.load().model_copy(update={"address": address}))
    with closing(Transport(address, reporter, retry_for)) as transport:
        yield session_over(home, transport, reporter)
