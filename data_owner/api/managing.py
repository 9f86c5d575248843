"""Looking at a project, protecting its home, and ending it."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, count
from pathlib import Path
from typing import Literal

from data_owner.exports.receipt import receipt_text
from data_owner.messages import outcomes
from data_owner.messages.catalogue import PYTHON
from data_owner.messages.encodings import encoding_words
from data_owner.messages.errors import Caution, Note, ProjectEndedError, Reporter, UnreachableError, ignore, printable
from data_owner.output.destinations import RECEIPT, Destination
from data_owner.project import amendments, handshake, history, holding_back
from data_owner.project.amendments import Amendment
from data_owner.project.client import Status
from data_owner.project.home import Home, HomeBusyError
from data_owner.project.network import checked_choice
from data_owner.project.session import Session, open_session
from data_owner.project.state import Saved
from protocol.errors import PivotlinkError
from protocol.messages import Measured, Outcome, Role, State
from protocol.schema import Schema
from protocol.studies import StudyOutcome
from protocol.terms import Delivery, Terms

# Long enough for a waiting `link` to poll, find the project gone and let go of the home.
_LET_GO_SECONDS = 15


@dataclass(frozen=True, kw_only=True)
class Project:
    """Where a project stands, as one owner may know it. Pairs count as a study with one submission each."""

    project_id: str
    role: Role
    server: str
    terms: Terms
    schema: Schema | None
    fingerprint: str | None
    state: State
    records_sent: int
    sealed: bool
    partner_sealed: bool
    progress: float
    outcome: Outcome | StudyOutcome | None
    failure: str | None
    expires_at: datetime
    name: str = ""
    purpose: str | None = None
    waiting_for: tuple[str, ...] = ()
    has_passphrase: bool = False
    field_agreement: dict[str, float] | None = field(default=None, hash=False)
    field_weights: dict[str, tuple[float, float]] | None = field(default=None, hash=False)
    departed: tuple[str, ...] = ()
    submissions: int = 0
    submissions_left: int = 0
    covered: int = 0
    run: int = 0
    undoable: int = 0
    behind: Literal["home", "unit"] | None = None
    inviter: str = ""
    removed: tuple[str, ...] = ()
    locked: tuple[str, ...] = ()
    amendment: Amendment | None = None
    amendments: tuple[Amendment, ...] = ()
    succeeds: bool = False

    @property
    def parties(self) -> tuple[str, ...]:
        """The name of everybody who is or was an owner, in the order in which they came."""
        return self.terms.names

    @property
    def measured(self) -> Measured | None:
        """With a gold field, the `precision` and `recall` that it has measured."""
        return self.outcome.measured if self.outcome else None

    @property
    def sent_as(self) -> str:
        """How people are sent under these terms, and what the linkage unit can do with that. Read it before `link`."""
        return encoding_words(self.terms).sent_as


@PYTHON.advising()
def status(
    *,
    home: str | os.PathLike[str],
    passphrase: str | None = None,
    proxy: str | None = None,
    no_proxy: bool = False,
    on_note: Callable[[str], None] = ignore,
) -> Project:
    """Ask the linkage unit where the project stands, and take any step of the key agreement that is due.

    The linkage unit also drops what it has of a file that the owner chose, in the page, not to send.
    """
    return refresh(Home(Path(home), passphrase), proxy, no_proxy=no_proxy, on_note=PYTHON.notes(on_note), lets_in=True)


def refresh(
    home: Home,
    proxy: str | None = None,
    *,
    no_proxy: bool = False,
    on_note: Callable[[str], None] = ignore,
    lets_in: bool = False,
) -> Project:
    """`status` for a face that calls it unasked. The newcomers of an amendment get the key only if it `lets_in`."""
    with open_session(home, Reporter(on_note), proxy=checked_choice(proxy, no_proxy)) as session:
        try:
            # The inviter learns the fingerprint here, and so can compare it before sending any record.
            # A busy home has a `link` running, which does the same.
            with suppress(HomeBusyError), session.locked(wait=0):
                _drop_held_back(session)
                handshake.introduce(session)
                handshake.advance(session, found := session.status(), is_ready=False, lets_in=lets_in)
                history.noting_gap(session, found)
            return describe(session)
        except ProjectEndedError:
            if not (session.gives_pairs and session.saved.ledger.run):
                raise
            raise ProjectEndedError(
                "The project is done, and the linkage unit no longer has it: an owner deleted it, or it expired.",
                code="project-done-and-gone",
            ) from None


@PYTHON.advising()
def receipt(
    *, home: str | os.PathLike[str], passphrase: str | None = None, on_note: Callable[[str], None] = ignore
) -> str:
    """A plain page for a data protection officer: the parties, the terms, what was sent, and who can learn what.

    It is made from the home alone. A standing study's linkage unit is asked once, to warn of a side that is behind.
    """
    with open_session(Home(Path(home), passphrase), Reporter(), retry_for=0) as session:
        side: Literal["home", "unit"] | None = "home" if session.saved.ledger.is_old_copy else None
        if session.terms.standing:
            with suppress(PivotlinkError):
                side = history.gap_of(session, session.status()).behind
    if side:
        PYTHON.notes(on_note)(outcomes.behind(side))
    return receipt_text(session.saved)


@PYTHON.advising()
def set_passphrase(new: str, *, home: str | os.PathLike[str], passphrase: str | None = None) -> None:
    """Encrypt the home under the passphrase `new`. If it has one already, that is `passphrase`."""
    own = Home(Path(home), passphrase)
    own.load()
    with own.locked():
        own.protect(new)


@PYTHON.advising()
def delete(
    *,
    home: str | os.PathLike[str],
    local: bool = False,
    passphrase: str | None = None,
    proxy: str | None = None,
    no_proxy: bool = False,
    on_note: Callable[[str], None] = ignore,
) -> Path | None:
    """Delete a project of pairs for both owners, or leave a study, and erase this owner's home. Result files stay.

    With `local`, only the home is erased, and the linkage unit is not called. Returns the path of the receipt that is
    left, or None if none could be written.
    """
    own = Home(Path(home), passphrase)
    if local and own.is_damaged:
        with own.locked(wait=_LET_GO_SECONDS):
            own.clear()
        own.remove()
        on_note("The home was damaged, so there is no receipt. The linkage unit was not told.")
        return None
    with open_session(own, Reporter(PYTHON.notes(on_note)), proxy=checked_choice(proxy, no_proxy)) as session:
        if local:
            on_note("The linkage unit was not told. It keeps what it has until the project is deleted or expires.")
            ending = (
                "This owner did not tell the linkage unit, which keeps what it has until that is deleted or expires."
            )
        else:
            ending = _end_on_the_unit(session)
    with own.locked(wait=_LET_GO_SECONDS):
        try:
            path = _leave_receipt(own, own.load(), f"{ending} The home is erased with this receipt.", on_note)
        finally:
            own.clear()
    own.remove()
    return path


def _leave_receipt(home: Home, saved: Saved, ending: str, on_note: Callable[[str], None]) -> Path | None:
    """Write the last receipt of a home, under a name that is free. If that fails, the text goes to `on_note`.

    A study's stays in the home's folder. The folder of a project of pairs is removed, so its receipt goes beside it.
    """
    folder = Path(os.path.abspath(home.folder))  # noqa: PTH100 - a link to the home is not followed
    stem = (
        folder / "pivotlink-receipt"
        if saved.agreed.terms.result is Delivery.KEYS
        else folder.parent / f"{folder.name}-receipt"
    )
    names = (Path(f"{stem}{number}.txt") for number in chain([""], (f"-{number}" for number in count(2))))
    path = next(name for name in names if not os.path.lexists(name))
    text = receipt_text(saved, ending=ending)
    try:
        Destination.claim(path, RECEIPT).write(text.encode())
    except PivotlinkError:
        on_note(Caution(f"The receipt cannot be written to {path}, so keep this copy:\n\n{text}", code="no-receipt"))
        return None
    on_note(f"The receipt is in {path}.")
    return path


def _drop_held_back(session: Session) -> None:
    if holding_back.is_held_back(session.home):
        from data_owner.project.sending import drop_held_back  # loads the table library, which `status` can do without

        drop_held_back(session)


def _end_on_the_unit(session: Session) -> str:
    """Returns what the receipt says of it."""
    try:
        session.client.delete()
    except UnreachableError:
        session.reporter.note(
            Note("Your home is not erased, since the linkage unit was not reached.", code="not-deleted")
        )
        raise
    except ProjectEndedError as error:
        if error.code == "locked-out":
            session.reporter.note("This home was locked out, so nothing has changed at the linkage unit.")
            return "This home was locked out of the study, so nothing was changed at the linkage unit."
        session.reporter.note("The linkage unit had already forgotten the project.")
        return "The linkage unit no longer had the project, or this owner's part in it."
    if not session.gives_pairs:
        session.reporter.note(
            "You have left the study, and your encodings, links and person keys are erased from the linkage unit. "
            "The study is deleted when its last party leaves."
        )
        return "This owner left the study, and the linkage unit erased its encodings, links and person keys."
    session.reporter.note("The project is deleted, for both owners.")
    return "This owner deleted the project on the linkage unit, for both owners."


def _people_sent(session: Session, status: Status) -> int:
    if session.gives_pairs:
        return status.submission.records
    sent = [*(record.people_sent for record in session.saved.submissions), status.submission.records]
    if (pending := session.saved.ledger.pending) and status.sealed >= pending.record.number:
        sent.append(pending.record.people_sent)
    return next(filter(None, reversed(sent)), 0) if session.encoding.resends_everybody else sum(sent)


def describe(session: Session) -> Project:
    """The home's knowledge of the project, joined with the linkage unit's."""
    status = session.status()
    saved, membership = session.saved, session.saved.membership
    waiting_for = tuple(status.waiting_for)
    others_sealed = set(waiting_for) <= {session.name} and status.state not in (State.INVITED, State.AGREEING)
    if not session.gives_pairs:
        others_sealed = bool(status.run) or (others_sealed and status.state is not State.FAILED)
        if status.state is State.AGREEING and saved.role is Role.JOINER and not saved.admission:
            # The linkage unit names the partners that lack the key, and only the inviter can give it to them.
            waiting_for = (session.terms.names[0], *(name for name in waiting_for if name != session.name))
    return Project(
        project_id=saved.project_id,
        role=Role.INVITER if session.name == membership.inviter else Role.JOINER,
        server=saved.address.url,
        terms=session.terms,
        schema=session.schema,
        fingerprint=saved.fingerprint,
        state=status.state,
        records_sent=_people_sent(session, status),
        sealed=status.sealed > 0,
        partner_sealed=others_sealed,
        progress=status.progress,
        outcome=(session.gives_pairs and saved.ledger.outcome) or status.outcome,
        failure=printable(status.failure[:1000]) if status.failure else None,
        expires_at=status.expires_at,
        name=session.name,
        purpose=session.agreement.purpose,
        waiting_for=waiting_for,
        has_passphrase=session.home.is_protected,
        field_agreement=session.encoding.field_agreement(status.outcome.field_agreement if status.outcome else None),
        field_weights=session.encoding.by_field(status.outcome.field_weights if status.outcome else None),
        departed=tuple(status.departed),
        submissions=status.sealed,
        submissions_left=status.submissions_left,
        covered=status.covered,
        run=status.run,
        undoable=history.undoable(session, status),
        behind=history.gap_of(session, status).behind,
        inviter=membership.inviter,
        removed=tuple(name for name in session.terms.names if name in membership.removed),
        locked=tuple(status.locked),
        amendment=amendments.open_proposal(saved, status),
        amendments=tuple(amendments.as_shown(kept.text, in_effect=True) for kept in saved.amendments),
        succeeds=saved.is_reinvited and (status.succeeds or not saved.is_seated),
    )
