"""Taking back the last file of a standing study."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from data_owner.messages.catalogue import PYTHON
from data_owner.messages.errors import Reporter, ignore
from data_owner.project.home import Home
from data_owner.project.network import checked_choice
from data_owner.project.session import open_session
from data_owner.project.transport import RETRY_SECONDS
from protocol.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Undone:
    """The submission that `undo` takes back, and what that had done. A data frame has no `file_name`."""

    number: int
    file_name: str | None
    people_sent: int
    people_dropped: int
    keys_changed: int = 0


@PYTHON.advising()
def undo(
    *,
    home: str | os.PathLike[str],
    dry_run: bool = False,
    submission: int | None = None,
    yes: bool = False,
    wait: float | None = None,
    retry_for: float = RETRY_SECONDS,
    passphrase: str | None = None,
    proxy: str | None = None,
    no_proxy: bool = False,
    on_note: Callable[[str], None] = ignore,
    on_progress: Callable[[str, float], None] = ignore,
) -> Undone:
    """Take back the last file that this owner sent to a standing study. Withdrawals stay in force.

    It returns once the linkage unit has matched without that file. Called again after any interruption, it carries on.
    With `dry_run` it only says what would be taken back, and with `submission` it takes back no other than that one.
    It asks nothing, so `yes` makes no difference. `wait` is as in `link`.
    """
    from data_owner.project import taking_back  # loads the table library, which `status` can do without

    own = Home(Path(home), passphrase)
    reporter = Reporter(PYTHON.notes(on_note), on_progress)
    with open_session(own, reporter, retry_for, checked_choice(proxy, no_proxy), wait) as session, session.locked():
        if not session.terms.standing:
            raise InputError("Only a standing project can take a file back.", code="not-standing")
        record, changed = taking_back.undo(session, submission, dry_run=dry_run)
    return Undone(
        number=record.number,
        file_name=record.file_name,
        people_sent=record.people_sent,
        people_dropped=record.people_dropped,
        keys_changed=changed,
    )
