"""Telling a standing study who is one person and who is not, where the owner knows better than the matching."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from data_owner.messages.catalogue import PYTHON
from data_owner.messages.errors import Caution, Reporter, ignore
from data_owner.project.home import Home
from data_owner.project.network import checked_choice
from data_owner.project.session import Session, open_session
from data_owner.project.transport import RETRY_SECONDS
from protocol.errors import InputError

if TYPE_CHECKING:  # the table library is loaded where it is used, since `status` can do without it
    import polars as pl

    from data_owner.reading import Records


@dataclass(frozen=True, kw_only=True)
class Corrected:
    """How many corrections a file has `recorded` and `taken_back`, and how many of its lines left them `unchanged`.

    `submission` is None if nothing was sent. `keys_changed` counts the IDs whose key has changed since the last result.
    """

    recorded: int
    taken_back: int
    unchanged: int
    submission: int | None
    keys_changed: int


@PYTHON.advising()
def correct(
    file: "Records",
    *,
    home: str | os.PathLike[str],
    encoding: str | None = None,
    sheet: str | None = None,
    hidden_rows: str | None = None,
    quotes: str | None = None,
    dry_run: bool = False,
    yes: bool = False,
    wait: float | None = None,
    retry_for: float = RETRY_SECONDS,
    passphrase: str | None = None,
    proxy: str | None = None,
    no_proxy: bool = False,
    on_note: Callable[[str], None] = ignore,
    on_progress: Callable[[str, float], None] = ignore,
) -> Corrected:
    """Record the corrections in a file or a data frame, whose columns are `id`, `other_id` and `decision`.

    It uses one submission, and returns once the linkage unit has matched again. Called again after any interruption,
    it carries on. With `dry_run` it only checks the file. It asks nothing, so `yes` makes no difference.
    """
    from data_owner.project import correcting
    from data_owner.project.source import Source
    from data_owner.reading import as_input, read_options

    source = Source(
        as_input(file), read_options(encoding=encoding, sheet=sheet, hidden_rows=hidden_rows, quotes=quotes)
    )
    own, reporter = Home(Path(home), passphrase), Reporter(PYTHON.notes(on_note), on_progress)
    with open_session(own, reporter, retry_for, checked_choice(proxy, no_proxy), wait) as session, session.locked():
        _require_standing(session)
        return Corrected(**correcting.correct(session, source, dry_run=dry_run)._asdict())


@PYTHON.advising()
def corrections(
    *, home: str | os.PathLike[str], passphrase: str | None = None, on_note: Callable[[str], None] = ignore
) -> "pl.DataFrame":
    """The corrections in force, oldest first, in the columns that `correct` takes. It asks only the home."""
    from data_owner.project.corrections import dormant, listed
    from data_owner.project.study_tables import read_tables

    with open_session(Home(Path(home), passphrase), Reporter(PYTHON.notes(on_note))) as session:
        _require_standing(session)
        tables = read_tables(session.home, session.saved.ledger.slot)
        if count := dormant(tables.corrections, tables.records):
            cause = f"Corrections that are not listed, since they name somebody who is dropped: {count:,}."
            session.reporter.note(Caution(f"{cause} They count again if that person returns.", code="not-listed"))
        return listed(tables.corrections, tables.records, session.ref_key)


def _require_standing(session: Session) -> None:
    if not session.terms.standing:
        raise InputError("Only a standing project takes corrections.", code="corrections-need-standing")
