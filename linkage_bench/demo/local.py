"""The demo on one machine: three parties as processes on loopback, in a folder that is removed afterwards."""

import secrets
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from linkage_bench.demo import owners
from linkage_bench.demo.findings import findings
from linkage_bench.demo.processes import Child, finish, started, wait_until

_HOST = "127.0.0.1"


def run_demo(folder: Path, say: Callable[[str], None]) -> str:
    task, unit, inviter, joiner = folders = [folder / name for name in ("task", "unit", "inviter", "joiner")]
    for each in folders:
        each.mkdir()
    say(f"Inventing two files of {owners.RECORDS:,} people, with typing errors in one.")
    owners.invent_people(task)
    say("Starting a linkage unit on loopback. A first start compiles its kernels, which takes a moment.")
    with local_unit(unit) as (server, url, api_key):
        start = time.monotonic()
        say("One owner invites, and the other joins.")
        owners.join(joiner, owners.invite(inviter, task, url, api_key))
        say("Each owner encodes its own file, uploads the filters and waits. The inviter is told:")
        with owners.linking(inviter, task / "left.csv") as left, owners.linking(joiner, task / "right.csv") as right:
            finish(left, right, watching=[server])
        seconds = time.monotonic() - start
    say(owners.transcript(left))
    return findings(task, inviter / owners.MATCHES, joiner / owners.MATCHES, seconds)


@contextmanager
def local_unit(folder: Path) -> Iterator[tuple[Child, str, str]]:
    """A linkage unit that is ready to match, with its URL and its API key."""
    with socket.create_server((_HOST, 0)) as probe:
        port, api_key = probe.getsockname()[1], secrets.token_urlsafe(32)
    flags = ("--host", _HOST, "--port", str(port), "--data-dir", "data")
    with started(folder, "linkage-unit serve", *flags, env={"PIVOTLINK_API_KEY": api_key}) as server:
        events = '"listening"', '"kernels-compiled"'
        wait_until(lambda: all(event in server.log.read_text() for event in events), "the linkage unit", [server])
        yield server, f"http://{_HOST}:{port}", api_key
