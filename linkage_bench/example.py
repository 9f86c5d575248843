"""The other parties of the page's example, as the process that `data_owner/api/practising.py` starts.

It says in one line of JSON where the user's home and file are, and keeps them and the linkage unit until its standard
input closes. The operating system closes that however the page ends, so nothing is left behind.
"""

import json
import signal
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import data_owner
from data_owner.project.invitation import PRACTICE
from linkage_bench.people import DEFAULT_FIELDS, write_task
from linkage_bench.processes import local_unit

RECORDS, SHARED = 1_500, 1_000  # enough for an estimate of the false links, and for rates by group
_USER, _PARTNER = "Practice Hospital", "Practice Registry"


def play(folder: Path) -> None:
    """The partner invites, and sends its file as soon as the user's home has joined. It needs no result."""
    with local_unit(folder, compiled=False) as unit:
        fields = (*DEFAULT_FIELDS, "sex")
        write_task(folder, left=RECORDS, right=RECORDS, overlap=SHARED / RECORDS, error_rate=0.1, seed=1, fields=fields)
        file = (folder / "left.csv").rename(folder / "invented-patients.csv")
        home, partner = folder / "Practice with invented people", folder / "partner"
        invitations = data_owner.invite(
            unit.url,
            home=partner,
            api_key=unit.api_key,
            schema=folder / "schema.toml",
            name=_PARTNER,
            partners=_USER,
            purpose=PRACTICE,
            no_proxy=True,
        )
        assert isinstance(invitations, dict)
        data_owner.join(invitations[_USER], home=home, no_proxy=True)
        with suppress(data_owner.NotYetError):
            data_owner.link(folder / "right.csv", home=partner, wait=0)
        _answer(home=str(home), file=str(file), people=RECORDS, shared=SHARED)
        sys.stdin.read()


def _answer(**facts: object) -> None:
    with suppress(OSError):  # the page has gone already
        sys.stdout.write(json.dumps(facts) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    workspace = TemporaryDirectory(prefix="pivotlink-practice-", ignore_cleanup_errors=True)
    with suppress(KeyboardInterrupt), workspace as temporary:
        try:
            play(Path(temporary).resolve())
        except data_owner.PivotlinkError as error:
            _answer(error=str(error))
