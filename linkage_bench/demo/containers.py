"""The demo's owners as docker-compose.yml runs them. The `mailbox` folder stands in for mail between the two."""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from linkage_bench.demo import owners
from linkage_bench.demo.findings import findings
from linkage_bench.processes import finish, wait_until

_INVITATION = "invitation.txt"


def play_inviter(folder: Path, mailbox: Path, server: str, api_key: str, say: Callable[[str], None]) -> str:
    """Invite, link the left file, and wait for the joiner's matches. Returns the findings."""
    reply = mailbox / owners.MATCHES
    reply.unlink(missing_ok=True)  # from the last `docker compose up`
    owners.invent_people(folder)

    start = time.monotonic()
    (mailbox / _INVITATION).write_text(owners.invite(folder, folder, server, api_key))
    Path(tempfile.gettempdir(), "pivotlink-invited").touch()  # for the health check that lets the joiner start
    say("The invitation is in the mailbox. Linking.")
    _link(folder, "left.csv", say)
    wait_until(reply.exists, "the joiner's matches")
    return findings(folder, folder / owners.MATCHES, reply, time.monotonic() - start)


def play_joiner(folder: Path, mailbox: Path, say: Callable[[str], None]) -> None:
    """Join with the invitation in the mailbox, link the right file, and leave the matches there."""
    owners.invent_people(folder)
    invitation = mailbox / _INVITATION
    owners.join(folder, invitation.read_text())
    invitation.unlink()
    say("Joined. Linking.")
    _link(folder, "right.csv", say)
    # Scoring needs both owners' matches. Real owners would exchange refs, and keep their IDs.
    draft = mailbox / "draft"
    shutil.copy(folder / owners.MATCHES, draft)
    draft.replace(mailbox / owners.MATCHES)


def _link(folder: Path, records: str, say: Callable[[str], None]) -> None:
    with owners.linking(folder, folder / records) as child:
        finish(child)
    say(owners.transcript(child))
