"""One home while the page is running: its passphrase, its memo, its job, and the linkage unit's last word."""

import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel, ConfigDict, ValidationError

import data_owner
from data_owner.api import viewing
from data_owner.api.viewing import Overview, Upload
from data_owner.project.home import Home
from data_owner.project.source import Source
from data_owner.reading import ReadOptions
from data_owner.reports.on_links import Linkage
from data_owner.reports.rendering import Verdict
from data_owner.web.choices import Choices
from data_owner.web.jobs import Job
from protocol.errors import InputError, PivotlinkError

# What the page remembers of a project. It is a table in the home, so a passphrase covers it and `delete` erases it.

_TABLE = "page"


class Memo(BaseModel):
    """The file that was last checked, and what was under way. It has the file's path, and no copy of its records."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    version: Literal[1] = 1
    choices: Choices | None = None
    stamp: tuple[int, int] | None = None
    headers: list[str] = []
    summary: str = ""
    sha256: str = ""
    submissions: int = 0  # how many had been sealed when the file was checked
    is_new: bool = False  # the file has been checked, and not yet linked
    is_linking: bool = False
    withdrawing: list[list[str]] = []  # each list whose withdrawal was begun, and not seen to end
    held_back: list[Upload] = []  # the files not to be sent, each with the least number that it could be sealed under
    report_by: list[str] = []
    report: str = ""
    verdict: Verdict | None = None
    report_of: str | None = None  # the result that the report is of, as `Overview.result` names it

    def has_file_to_send(self, overview: Overview) -> bool:
        """A command, or a link that was stopped while it waited, may have sent it since it was checked."""
        if overview.agreement.terms.standing:
            return self.is_new and self.sha256 not in overview.files[self.submissions :]
        return self.is_new and not overview.is_sealed

    def fates(self, overview: Overview) -> list[tuple[str, Literal["sealed", "unknown", "dropped"]]]:
        """What has become of each file that was held back, by its name."""

        def fate(file: Upload) -> Literal["sealed", "unknown", "dropped"]:
            if any(file.sha256 == other.sha256 and file.number <= other.number for other in overview.sealed):
                return "sealed"
            return "unknown" if overview.unsealed and overview.unsealed.sha256 == file.sha256 else "dropped"

        return [(file.name, fate(file)) for file in self.held_back]


def stamp_of(file: Path) -> tuple[int, int] | None:
    """What shows that a file has been saved again. None if it is gone."""
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def sha256_of(file: Path) -> str:
    """As a submission's record has it."""
    return Source(file, ReadOptions()).digests()[0]


def read_memo(home: Home) -> Memo:
    """A memo that is damaged, or of a later release, is passed over: all of it can be chosen or made again."""
    try:
        return Memo.model_validate_json(home.read_table(_TABLE).item()) if home.has_table(_TABLE) else Memo()
    except (InputError, ValidationError):
        return Memo()


def write_memo(home: Home, memo: Memo) -> None:
    """The home must still have its project, or the memo would pass for the remains of one."""
    home.load()
    home.write_table(_TABLE, pl.DataFrame({"json": [memo.model_dump_json()]}))


LOCKED = ("no-passphrase", "wrong-passphrase")
_ASK_EVERY_SECONDS = 2.5


def key_of(folder: Path) -> str:
    """What stands for a home in the page's addresses."""
    return hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]


class OpenProject:
    """`status` is what the linkage unit last said, and `trouble` is why it could not be asked since."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.key = folder, key_of(folder)
        self.home = Home(folder)
        self.passphrase: str | None = None
        self.job: Job | None = None
        self.status: data_owner.Project | None = None
        self.trouble: PivotlinkError | None = None
        self._asking: Job | None = None
        self._asked_at = -_ASK_EVERY_SECONDS
        self._project_id: str | None = None
        self._result: tuple[str, Linkage, list[str]] | None = None
        self._lock = Lock()

    @property
    def title(self) -> str:
        return self.folder.name

    @property
    def access(self) -> dict[str, Any]:
        """The keyword arguments by which the API opens this home."""
        return {"home": self.folder, "passphrase": self.passphrase}

    @property
    def is_busy(self) -> bool:
        return self.job is not None and self.job.is_running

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
        data_owner.set_passphrase(passphrase, **self.access)
        self.unlock(passphrase)

    def overview(self) -> Overview:
        """As the home is now. A command may have changed it, or put another project there."""
        overview = viewing.overview(self.home)
        if self._project_id not in (None, overview.project_id):
            self.job = self.status = self.trouble = self._result = None
        self._project_id = overview.project_id
        return overview

    def result(self, overview: Overview) -> tuple[Linkage, list[str]]:
        """The counts of the result, and the names of its tables."""
        assert overview.result
        if not (self._result and self._result[0] == overview.result):
            self._result = overview.result, viewing.last_linkage(self.home), list(viewing.last_tables(self.home))
        return self._result[1:]

    def memo(self) -> Memo:
        return read_memo(self.home)

    def remember(self, **changes: object) -> None:
        """Change the memo."""
        with self._lock:
            write_memo(self.home, self.memo().model_copy(update=changes))

    def take_file(self, **about: object) -> None:
        """Note a file that has been checked, in place of any other."""
        self.refuse_if_busy()
        self.job = None  # whatever went wrong before was about another file
        overview = self.overview()
        held_back = self.memo().held_back if overview.is_held_back else []  # whose fate is still to be told
        self.remember(**about, submissions=len(overview.files), is_linking=False, held_back=held_back, report_by=[])

    def start(self, title: str, work: Callable[[Job], None]) -> None:
        """Begin the project's one job."""

        def in_turn(job: Job) -> None:
            self.let_go()
            work(job)

        with self._lock:
            self.refuse_if_busy()
            self.job = Job(title, in_turn)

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
                self._asked_at, self._asking = time.monotonic(), Job("Asking", self._ask)
        if self._asking and not (self.status or self.trouble):
            self._asking.wait(patience)

    def _ask(self, job: Job) -> None:
        try:
            if (overview := self.overview()).unanswered:  # `status` would join, and only the owner may decide that
                return
            if self.is_busy or (overview.is_agreed and not overview.is_held_back):
                self.status = viewing.peek(self.home)
            else:  # which also takes the steps of the key agreement, and has a file that is held back dropped
                self.status = data_owner.status(**self.access)
            self.trouble = None
        except PivotlinkError as error:
            self.trouble = error
