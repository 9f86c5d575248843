"""The cost of a top-up against that of a study's first run, through a server and two owners' commands."""

import os
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from linkage_bench.demo import owners
from linkage_bench.processes import Child, local_unit, started

_KEYS = "keys.csv"


@dataclass(frozen=True)
class Cost:
    """From the start of `link` to its result: the time, and the CPU time of the linkage unit and of the owners."""

    seconds: float
    unit_seconds: float
    owner_seconds: float


def run_top_up(task: Path, folder: Path, share: float) -> tuple[Cost, Cost]:
    """Link a task folder without this share of its left file, and then send that share. Returns the two costs."""
    unit, left, right = folders = [folder / name for name in ("unit", "left", "right")]
    for each in folders:
        each.mkdir()
    rows = pl.read_csv(task / "left.csv", infer_schema=False, glob=False)
    held_back = max(1, round(share * len(rows)))
    rows[:-held_back].write_csv(folder / "first.csv")
    rows[-held_back:].write_csv(folder / "later.csv")

    with local_unit(unit) as server:

        def link(owner: Path, file: Path, beside: Callable[[], None] = lambda: None) -> None:
            with started(owner, "data-owner link", str(file), "--out", _KEYS, "--home", "home") as child:
                beside()
                while not (child.has_finished() or server.child.has_finished()):  # a large run may take hours
                    time.sleep(0.05)

        terms = "--standing", "--partner", "right", "--invitations", str(folder)
        owners.invite(left, task, server.url, server.api_key, *terms)
        owners.join(right, (folder / "right.txt").read_text(encoding="utf-8"))
        first = _cost(server.child, lambda: link(left, folder / "first.csv", lambda: link(right, task / "right.csv")))
        return first, _cost(server.child, lambda: link(left, folder / "later.csv"))


def _cost(server: Child, work: Callable[[], None]) -> Cost:
    before = _clocks(server)
    work()
    return Cost(*(end - start for start, end in zip(before, _clocks(server), strict=True)))


def _clocks(server: Child) -> tuple[float, float, float]:
    user, system = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    finished = resource.getrusage(resource.RUSAGE_CHILDREN)
    ticks = os.sysconf("SC_CLK_TCK")
    return time.perf_counter(), (int(user) + int(system)) / ticks, finished.ru_utime + finished.ru_stime
