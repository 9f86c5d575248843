"""The demo on one machine: three parties as processes on loopback, in a folder that is removed afterwards."""

import secrets
import socket
import time
from collections.abc import Callable
from pathlib import Path

from linkage_bench.demo import owners
from linkage_bench.demo.findings import findings
from linkage_bench.demo.processes import finish, started, wait_until

_HOST = "127.0.0.1"


def run_demo(folder: Path, say: Callable[[str], None]) -> str:
    task, unit, inviter, joiner = folders = [folder / name for name in ("task", "unit", "inviter", "joiner")]
    for each in folders:
        each.mkdir()
    port, api_key = _free_port(), secrets.token_urlsafe(32)
    url = f"http://{_HOST}:{port}"

    say(f"Starting a linkage unit at {url}. A first start compiles its kernels, which takes a moment.")
    flags = ("--host", _HOST, "--port", str(port), "--data-dir", "data")
    with started(unit, "linkage-unit serve", *flags, env={"PIVOTLINK_API_KEY": api_key}) as server:
        say(f"Inventing two files of {owners.RECORDS:,} people, with typing errors in one.")
        owners.invent_people(task)
        wait_until(lambda: _is_listening(port), "the linkage unit to start", [server])

        start = time.monotonic()
        say("One owner invites, and the other joins.")
        owners.join(joiner, owners.invite(inviter, task, url, api_key))
        say("Each owner encodes its own file, uploads the filters and waits. The inviter is told:")
        with owners.linking(inviter, task / "left.csv") as left, owners.linking(joiner, task / "right.csv") as right:
            finish(left, right, watching=[server])
        seconds = time.monotonic() - start
    say(owners.transcript(left))
    return findings(task, inviter / owners.MATCHES, joiner / owners.MATCHES, seconds)


def _free_port() -> int:
    with socket.create_server((_HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
