"""Taking people out of a standing study."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from data_owner.messages.catalogue import PYTHON
from data_owner.messages.errors import Reporter, ignore
from data_owner.project.home import Home
from data_owner.project.network import checked_choice
from data_owner.project.session import open_session
from data_owner.project.transport import RETRY_SECONDS
from protocol.errors import InputError

Ids = str | os.PathLike[str] | Iterable[str | int]  # the path of a file with one ID a line, or the IDs themselves


@dataclass(frozen=True, kw_only=True)
class Withdrawal:
    """How many `people` a list has withdrawn, and how many of its people were `already` out.

    `unknown_lines` has the numbers, from 1, of the lines that name nobody. They are not yet `erased` at the linkage
    unit if the home is a reinvited one, whose first file does that.
    """

    people: int
    already: int
    unknown_lines: list[int]
    erased: bool = True


def as_id_list(ids: Ids) -> Path | list[str]:
    """A path, or the IDs as text."""
    return Path(ids) if isinstance(ids, str | os.PathLike) else [str(one) for one in ids]


@PYTHON.advising()
def withdraw(
    ids: Ids,
    *,
    home: str | os.PathLike[str],
    wait: float | None = None,
    retry_for: float = RETRY_SECONDS,
    passphrase: str | None = None,
    proxy: str | None = None,
    no_proxy: bool = False,
    on_note: Callable[[str], None] = ignore,
    on_progress: Callable[[str, float], None] = ignore,
) -> Withdrawal:
    """Erase the people with these IDs from a standing study, and keep them out of later files.

    It returns once the linkage unit has erased them. Called again after any interruption, it carries on.
    `wait` is as in `link`.
    If the home or the linkage unit is behind, it erases them all the same, and then raises `MismatchError`.
    """
    from data_owner.project import taking_back  # loads the table library, which `status` can do without

    own = Home(Path(home), passphrase)
    reporter = Reporter(PYTHON.notes(on_note), on_progress)
    with open_session(own, reporter, retry_for, checked_choice(proxy, no_proxy), wait) as session, session.locked():
        if not session.terms.standing:
            cause = "Only a standing project takes withdrawals. This one's encodings are erased after its one run."
            if session.saved.sealed:
                raise InputError(cause, code="withdrawal-too-late")
            raise InputError(cause, code="withdrawal-too-early")
        done = taking_back.withdraw(session, as_id_list(ids))
    return Withdrawal(people=done.people, already=done.already, unknown_lines=done.unknown, erased=done.erased)
