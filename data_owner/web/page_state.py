"""What the page remembers of a project. It is a table in the home, so a passphrase covers it and `delete` erases it."""

from pathlib import Path
from typing import Literal

import polars as pl
from pydantic import BaseModel, ConfigDict, ValidationError

from data_owner.api.viewing import Overview, Upload
from data_owner.project.home import Home
from data_owner.reports.rendering import Verdict
from data_owner.web.choices import Choices
from protocol.errors import InputError

_TABLE = "page"

Fate = Literal["sealed", "unknown", "dropped"]


class PageState(BaseModel):
    """The file that was last checked, and what was under way. It has the file's path, and no copy of its records."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    version: Literal[1] = 1
    choices: Choices | None = None
    earlier: list[Choices] = []  # the files that were linked before it, the last one first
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

    def current(self, overview: Overview) -> Choices | None:
        """The file that was last checked, unless it is still to be sent."""
        return None if self.has_file_to_send(overview) else self.choices

    def linked(self, overview: Overview) -> list[Choices]:
        """Each file that the page has linked, as it was read, with the last one first."""
        current = self.current(overview)
        return [current, *(one for one in self.earlier if one.file != current.file)] if current else self.earlier

    def fates(self, overview: Overview) -> list[tuple[str, Fate]]:
        """What has become of each file that was held back, by its name."""

        def fate(file: Upload) -> Fate:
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


def read_page_state(home: Home) -> PageState:
    """One that is damaged, or of a later release, is passed over: all of it can be chosen or made again."""
    try:
        return PageState.model_validate_json(home.read_table(_TABLE).item()) if home.has_table(_TABLE) else PageState()
    except (InputError, ValidationError):
        return PageState()


def write_page_state(home: Home, stored: PageState) -> None:
    """The home must still have its project, or this table would pass for the remains of one."""
    home.load()
    home.write_table(_TABLE, pl.DataFrame({"json": [stored.model_dump_json()]}))
