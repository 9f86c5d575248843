"""What each owner does in the demo, in a folder of its own, with the commands that a user would type."""

import textwrap
from contextlib import AbstractContextManager
from pathlib import Path

from linkage_bench.people import write_task
from linkage_bench.processes import Child, finish, started

RECORDS = 5_000  # in each file: enough to estimate a threshold, and few enough for a quick demo
SHARED = 3_000  # people in both files, which leaves each file many with no partner
MATCHES = "matches.csv"


def invent_people(task: Path) -> None:
    """The seed is fixed, so parties in separate containers invent the same people."""
    write_task(task, left=RECORDS, right=RECORDS, overlap=SHARED / RECORDS, error_rate=0.15, seed=1)


def invite(folder: Path, task: Path, server: str, api_key: str, *terms: str) -> str:
    """Start a project on the task's schema, with `terms` as further flags. Returns the invitation."""
    arguments = ("--server", server, "--schema", str(task / "schema.toml"), "--home", "home", "--allow-http")
    with started(folder, "data-owner invite", *arguments, *terms, env={"PIVOTLINK_API_KEY": api_key}) as child:
        finish(child)
    return child.output.read_text()


def join(folder: Path, invitation: str) -> None:
    """Take the second seat of the project that the invitation is for."""
    with started(folder, "data-owner join", "--home", "home", "--allow-http", stdin=invitation) as child:
        finish(child)


def linking(folder: Path, records: Path) -> AbstractContextManager[Child]:
    """`data-owner link` on this file, running for the length of a block. It writes `MATCHES` in the folder."""
    return started(folder, "data-owner link", str(records), "--out", MATCHES, "--home", "home")


def transcript(link: Child) -> str:
    """What that command told its owner, set off as a quotation."""
    return "\n" + textwrap.indent(link.log.read_text("utf-8"), "  | ")
