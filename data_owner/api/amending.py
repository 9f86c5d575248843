"""Changing the members and the terms of a standing study."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from data_owner.api.starting import as_names
from data_owner.messages.catalogue import PYTHON
from data_owner.messages.errors import Reporter, ignore
from data_owner.output import destinations
from data_owner.project import amending
from data_owner.project.amendments import Amendment, as_shown
from data_owner.project.home import Home
from data_owner.project.network import checked_choice
from data_owner.project.session import open_session
from data_owner.project.transport import RETRY_SECONDS


@PYTHON.advising()
def amend(
    *,
    home: str | os.PathLike[str],
    add: str | Sequence[str] | None = None,
    reinvite: str | Sequence[str] | None = None,
    remove: str | Sequence[str] | None = None,
    max_submissions: int | None = None,
    keep_days: int | None = None,
    invitations: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    wait: float | None = None,
    retry_for: float = RETRY_SECONDS,
    passphrase: str | None = None,
    proxy: str | None = None,
    no_proxy: bool = False,
    on_note: Callable[[str], None] = ignore,
) -> Amendment:
    """Propose to `add` owners, to `reinvite` those whose homes are lost, to `remove` some, or to change two terms.

    The homes of the reinvited and the removed are locked out at once. All else takes effect when every other owner
    that stays has called `accept`, and this owner's next call has handed the key to those who have joined.
    `keep_days` counts from the study's creation. With `invitations`, a folder, each is also written there as NAME.txt.
    Called again before anybody has joined, it returns the same invitations.
    """
    own, reporter = Home(Path(home), passphrase), Reporter(PYTHON.notes(on_note))
    names = {"add": as_names(add), "reinvite": as_names(reinvite), "remove": as_names(remove)}
    with open_session(own, reporter, retry_for, checked_choice(proxy, no_proxy), wait) as session, session.locked():
        text = amending.draft(session, names | {"max_submissions": max_submissions, "keep_days": keep_days})
        drafted, files = as_shown(text, in_effect=False), {}
        if invitations is not None and (invited := drafted.add + drafted.reinvite):
            files = destinations.claim_invitations(Path(invitations), invited, overwrite=overwrite, sparing=[])
        proposed = amending.propose(session, text)
    if files:
        destinations.write_invitations(files, proposed.invitations, reporter.note)
    return proposed


@PYTHON.advising()
def accept(
    *,
    home: str | os.PathLike[str],
    dry_run: bool = False,
    digest: str | None = None,
    yes: bool = False,
    wait: float | None = None,
    retry_for: float = RETRY_SECONDS,
    passphrase: str | None = None,
    proxy: str | None = None,
    no_proxy: bool = False,
    on_note: Callable[[str], None] = ignore,
) -> Amendment:
    """Accept the amendment that is open, once its tag has shown who proposed it. It is safe to call again.

    With `dry_run` it only says what would be accepted, and with `digest` it accepts no other than that one.
    It asks nothing, so `yes` makes no difference.
    """
    own, reporter = Home(Path(home), passphrase), Reporter(PYTHON.notes(on_note))
    with open_session(own, reporter, retry_for, checked_choice(proxy, no_proxy), wait) as session, session.locked():
        return amending.accept(session, digest, dry_run=dry_run)
