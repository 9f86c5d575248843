"""A home and its linkage unit, joined for the length of one command."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any, TypeVar

from data_owner.encoding import Encoding, encoding_of
from data_owner.messages.errors import (
    SLEEP,
    Caution,
    MismatchError,
    Note,
    NotYetError,
    ProjectEndedError,
    Reporter,
    printable,
)
from data_owner.messages.terms import changes_of
from data_owner.project import amendments
from data_owner.project.client import Status, client_for
from data_owner.project.home import Home
from data_owner.project.patience import Patience
from data_owner.project.state import Saved, Stage
from data_owner.project.transport import Transport, pauses
from protocol.messages import State
from protocol.terms import Delivery, Terms

_POLLS_A_SECOND = 4  # of a run that is under way, by all its owners together

_Found = TypeVar("_Found")


class Session:
    """What every step needs: the home's saved state, the agreed terms, schema and encoding, a client and a reporter."""

    def __init__(self, home: Home, transport: Transport, reporter: Reporter) -> None:
        self.home, self.reporter = home, reporter
        self._follow(home.load())
        self.gives_pairs = self.terms.result is Delivery.PAIRS
        self.client = client_for(self.terms)(transport, self.saved.project_id, self.saved.token)
        self.has_confirmed = False  # so that an owner who waits for an answer posts its confirmation once a command
        self.is_asked_to_accept = False  # an amendment, by the last status
        self._patience, self._told = transport.patience, ""
        self._has_lock = self._has_told_of_loss = False

    def _follow(self, saved: Saved) -> None:
        """Take this state, and the terms that its amendments give."""
        self.saved, self.name, self.agreement = saved, saved.party, saved.agreed
        self.terms, self.schema = self.agreement.terms, self.agreement.record_schema
        self.encoding = self.encoding_under(self.terms)

    def encoding_under(self, terms: Terms) -> Encoding:
        """This owner's encoding under earlier terms of the project, or the present ones."""
        return encoding_of(self.schema, terms, self.terms.names.index(self.name))

    @property
    def ref_key(self) -> bytes:
        """The key of this owner's refs."""
        assert self.saved.ref_key  # erased only by the seal of a project that does not stand
        return bytes.fromhex(self.saved.ref_key)

    @contextmanager
    def locked(self, wait: float | None = None) -> Iterator[None]:
        """Hold the home's lock, with the state as its last holder left it."""
        with self._patience.locking(self.home) if wait is None else self.home.locked(wait):
            self._follow(self.home.load())
            self.home.erase_strays()
            self._has_lock = True
            try:
                yield
            finally:
                self._has_lock = False

    def enter(self, stage: Stage, **learnt: Any) -> None:
        """Move the home on to this stage. The caller holds the home's lock, as for the next two."""
        self.saved = self.saved.entering(stage, **learnt)
        self.home.save(self.saved)

    def update(self, **learnt: Any) -> None:
        """Save these fields, within the present stage."""
        self.saved = self.saved.model_copy(update=learnt)
        self.home.save(self.saved)

    def update_ledger(self, **learnt: Any) -> None:
        """Save these fields of the ledger."""
        self.update(ledger=self.saved.ledger.model_copy(update=learnt))

    def called(self, parties: Sequence[str]) -> str:
        """Other parties, as a message names them."""
        return "the other owner" if self.gives_pairs else ", ".join(parties)

    def check_seat(self, party: str) -> None:
        """Stop unless the linkage unit takes this owner for the party that it is."""
        if party != self.name:
            raise MismatchError(
                f"You are {self.name}, but the linkage unit has you in another party's seat. Tell its operator.",
                code="other-seats",
            )

    def status(self) -> Status:
        """The linkage unit's view of the project, which must have this owner's terms, seat and parties."""
        status, first = self.client.status(), self.saved.first_agreed.terms
        if changed := [name for name in Terms.model_fields if getattr(status.terms, name) != getattr(first, name)]:
            raise MismatchError(
                f"The terms on the linkage unit differ from the invitation's in: {', '.join(changed)}.",
                code="terms-differ",
                terms=changed,
            )
        self.check_seat(status.party)
        self._follow_amendments(status)
        self.is_asked_to_accept = bool(status.proposal and self.name in status.proposal.to_accept)
        if not {*status.waiting_for, *status.departed, *status.locked} <= set(self.terms.names):
            raise MismatchError(
                "The linkage unit names a party that is not in the agreement. Tell its operator.", code="other-seats"
            )
        deadline = self.saved.invitation_expires_at
        if status.state is State.INVITED and deadline and deadline < datetime.now(UTC):
            cause = f"The invitation expired before {self.called(status.waiting_for)} joined."
            raise ProjectEndedError(cause, code="invitation-lapsed")
        return status

    def _follow_amendments(self, status: Status) -> None:
        if (saved := amendments.following(self.saved, status)) is not self.saved:
            self._follow(saved)
            if self._has_lock:
                self.home.save(saved)
        if saved.lost_amendments and not self._has_told_of_loss:
            self._has_told_of_loss = True
            changes = " ".join(change for kept in saved.lost_amendments for change in changes_of(kept.read))
            cause = f"The linkage unit has lost an amendment, as after a restore, so this no longer holds: {changes}"
            self.reporter.note(Caution(cause, code="amendment-lost"))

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
        if not (found := look(status := self.live_status())) and self._patience.left:
            self.reporter.note(Note(f"Waiting for {what}.", code="waiting"))
        with self._patience.waiting():
            while not found:
                if not self._patience.left:
                    raise NotYetError(f"The time ran out while waiting for {what}.", code="wait-ran-out")
                # People may take days. A run is watched more closely, so that its end is not noticed seconds late.
                longest = len(self.terms.names) / _POLLS_A_SECOND if status.state is State.MATCHING else math.inf
                SLEEP.get()(min(next(waits), longest, self._patience.left))
                found = look(status := self.live_status())
        return found


@contextmanager
def open_session(
    home: Home, reporter: Reporter, retry_for: float | None = None, proxy: str | None = None, wait: float | None = None
) -> Iterator[Session]:
    """A session with the linkage unit that this home remembers. A choice of `proxy` is remembered from now on."""
    patience, address = Patience(wait), home.load().address
    if proxy and proxy != address.proxy:
        address = address.model_copy(update={"proxy": proxy})
        with patience.locking(home):
            home.save(home.load().model_copy(update={"address": address}))
    with closing(Transport(address, reporter, retry_for, patience)) as transport:
        yield Session(home, transport, reporter)
