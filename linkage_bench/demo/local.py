"""The demo on one computer: three parties as processes on loopback, in a folder that is removed afterwards."""

import time
from collections.abc import Callable
from pathlib import Path

from linkage_bench.demo import owners
from linkage_bench.demo.findings import findings
from linkage_bench.processes import finish, local_unit


def run_demo(folder: Path, say: Callable[[str], None]) -> str:
    """Play all three parties in an empty folder, telling each step through `say`. Returns the findings."""
    task, unit, inviter, joiner = folders = [folder / name for name in ("task", "unit", "inviter", "joiner")]
    for each in folders:
        each.mkdir()
    say("Starting a linkage unit on loopback. A first start compiles its kernels, while the owners set to work.")
    with local_unit(unit, compiled=False) as server:
        say(f"Inventing two files of {owners.RECORDS:,} people, with typing errors in one.")
        owners.invent_people(task)
        start = time.monotonic()
        say("One owner invites, and the other joins.")
        owners.join(joiner, owners.invite(inviter, task, server.url, server.api_key))
        say("Each owner encodes its own file, uploads the filters and waits. The inviter is told:")
        with owners.linking(inviter, task / "left.csv") as left, owners.linking(joiner, task / "right.csv") as right:
            finish(left, right, watching=[server.child])
        seconds = time.monotonic() - start
    say(owners.transcript(left))
    found = findings(task, inviter / owners.MATCHES, joiner / owners.MATCHES, seconds)
    return f"{found} That includes any wait for the kernels."
