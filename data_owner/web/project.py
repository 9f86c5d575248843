"""One home while the page is running: its passphrase, its operation, and the linkage unit's last word on it."""

import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from threading import Lock, RLock
from typing import Any, NamedTuple

import data_owner
from data_owner.api import managing, viewing
from data_owner.api.viewing import Overview
from data_owner.project.home import Home
from data_owner.project.plan import Plan
from data_owner.reports.on_links import Linkage
from data_owner.web.operations import Operation
from data_owner.web.page_state import PageState, read_page_state, write_page_state
from protocol.errors import InputError, PivotlinkError

LOCKED = ("no-passphrase", "wrong-passphrase")
_ASK_EVERY_SECONDS = 2.5


def key_of(folder: Path) -> str:
    """What stands for a home in the page's addresses."""
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]


class TopUp(NamedTuple):
    """How the owner means to send the chosen file, and the `plan` that it has been shown of that.

    It is never saved, so that no restart can repeat it. `key` names it in the form that confirms it.
    """

    key: str
    replace: bool
    readmit: list[str]
    plan: Plan | None = None


class OpenProject:
    """`status` is what the linkage unit last said, and `trouble` is why it could not be asked since."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.key = folder, key_of(folder)
        self.home = Home(folder)
        self.passphrase: str | None = None
        self.operation: Operation | None = None
        self.top_up: TopUp | None = None
        self.status: data_owner.Project | None = None
        self.trouble: PivotlinkError | None = None
        self._asking: Operation | None = None
        self._asked_at = -_ASK_EVERY_SECONDS
        self._project_id: str | None = None
        self._result: tuple[str, Linkage, list[str]] | None = None
        self._lock = Lock()
        self._opening = RLock()  # so that nothing reads the home while its passphrase changes

    @property
    def title(self) -> str:
        return self.folder.name

    @property
    def access(self) -> dict[str, Any]:
        """The keyword arguments by which the API opens this home."""
        return {"home": self.folder, "passphrase": self.passphrase}

    @property
    def is_busy(self) -> bool:
        return self.operation is not None and self.operation.is_running

    @property
    def succeeds(self) -> bool:
        """Whether its next file replaces all that a lost home has sent."""
        return self.overview().succeeds and (self.status is None or self.status.succeeds)

    @property
    def is_locked(self) -> bool:
        try:
            self.home.load()
        except PivotlinkError as error:
            return error.code in LOCKED
        return False

    def unlock(self, passphrase: str | None) -> None:
        """Keep the passphrase, in memory, if it opens the home."""
        home = Home(self.folder, passphrase)
        home.load()
        self.home, self.passphrase = home, passphrase

    def protect(self, passphrase: str) -> None:
        """Encrypt the home under a new passphrase."""
        with self._opening:
            data_owner.set_passphrase(passphrase, **self.access)
            self.unlock(passphrase)

    def overview(self) -> Overview:
        """As the home is now. A command may have changed it, or put another project there."""
        with self._opening:
            overview = viewing.overview(self.home)
        if self._project_id not in (None, overview.project_id):
            self.operation = self.top_up = self.status = self.trouble = self._result = None
        self._project_id = overview.project_id
        return overview

    def result(self, overview: Overview) -> tuple[Linkage, list[str]]:
        """The counts of the result, and the names of its tables."""
        assert overview.result
        if not (self._result and self._result[0] == overview.result):
            with self._opening:
                self._result = overview.result, viewing.last_linkage(self.home), list(viewing.last_tables(self.home))
        return self._result[1:]

    def stored(self) -> PageState:
        with self._opening:
            return read_page_state(self.home)

    def remember(self, **changes: object) -> None:
        """Change what is stored."""
        with self._lock:
            write_page_state(self.home, self.stored().model_copy(update=changes))

    def take_file(self, **about: object) -> None:
        """Note a file that has been checked, in place of any other."""
        self.refuse_if_busy()
        self.operation = self.top_up = None  # whatever went wrong before was about another file
        overview, stored = self.overview(), self.stored()
        held_back = stored.held_back if overview.is_held_back else []  # whose fate is still to be told
        about |= {"held_back": held_back, "earlier": stored.linked(overview), "submissions": len(overview.files)}
        self.remember(**about, is_linking=False, report_by=[])

    def start(self, title: str, work: Callable[[Operation], None]) -> None:
        """Begin the project's one operation."""

        def once_free(operation: Operation) -> None:
            self.let_go()
            work(operation)

        with self._lock:
            self.refuse_if_busy()
            self.operation = Operation(title, once_free)

    def refuse_if_busy(self) -> None:
        if self.is_busy:
            raise InputError("This project is at work. Let that finish, or stop it, and try again.", code="at-work")

    def let_go(self) -> None:
        """Wait until the page's own question to the linkage unit no longer holds the home's lock."""
        if asking := self._asking:
            asking.stop()
            asking.wait(30)

    def ask_afresh(self, patience: float) -> None:
        """As `ask`, but now, and the wait is for this very answer."""
        self.let_go()
        self._asked_at = -_ASK_EVERY_SECONDS
        self.ask(0)
        if self._asking:
            self._asking.wait(patience)

    def ask(self, patience: float) -> None:
        """Have `status` brought up to date in the background, and wait a little for the first answer."""
        with self._lock:
            is_due = time.monotonic() - self._asked_at >= _ASK_EVERY_SECONDS
            if is_due and not (self._asking and self._asking.is_running):
                self._asked_at, self._asking = time.monotonic(), Operation("Asking", self._ask)
        if self._asking and not (self.status or self.trouble):
            self._asking.wait(patience)

    def _ask(self, operation: Operation) -> None:
        try:
            if (overview := self.overview()).unanswered:  # `status` would join, and only the owner may decide that
                return
            is_settled = overview.is_agreed and not overview.is_held_back
            status = viewing.peek(self.home) if self.is_busy or is_settled else None
            if not status or not (self.is_busy or len(status.amendments) == overview.amendments):
                # This also takes the steps of the key agreement, saves amendments, and has a held-back file dropped.
                status = managing.refresh(self.home)
            self.status, self.trouble = status, None
        except PivotlinkError as error:
            self.trouble = error
