"""Timing whole linkages and top-ups, from files to results, with real processes."""

import os
import re
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from linkage_bench import demo
from linkage_bench.processes import Child, local_unit, started
from linkage_bench.scores import Score

_KEYS = "keys.csv"
# Each stage ends when both owners have printed this.
_STAGES = {
    "read, clean and encode": "Encoding: 100%",
    "make refs and upload": "Uploading: 100%",
    "choose the threshold, search and solve": "Matching: 100%",
    "download and write": "The matches are in",
}


@dataclass(frozen=True)
class Stage:
    """`peak_bytes` is the resident memory of the linkage unit, the inviter and the joiner, mapped files included."""

    name: str
    seconds: float
    peak_bytes: list[int]

    @classmethod
    def total(cls, stages: Sequence["Stage"]) -> "Stage":
        """The sum of the times, and each party's highest peak."""
        peaks = zip(*(stage.peak_bytes for stage in stages), strict=True)
        return cls("total", sum(stage.seconds for stage in stages), list(map(max, peaks)))


def run_end_to_end(
    task: Path, folder: Path, terms: Sequence[str], report: Callable[[Stage], None]
) -> tuple[str, Score]:
    """Link a task folder under these flags of `invite`. Returns what the inviter was told, and the links' score."""
    unit, inviter, joiner = folders = [folder / name for name in ("unit", "inviter", "joiner")]
    for each in folders:
        each.mkdir()
    with local_unit(unit) as server:
        demo.join(joiner, demo.invite(inviter, task, server.url, server.api_key, *terms))
        with demo.linking(inviter, task / "left.csv") as left, demo.linking(joiner, task / "right.csv") as right:
            for stage in _watch(server.child, left, right):
                report(stage)

    ours, theirs = (pl.read_csv(side / demo.MATCHES, infer_schema=False) for side in (inviter, joiner))
    found = ours.join(theirs, left_on=["ref", "partner_ref"], right_on=["partner_ref", "ref"])
    truth = pl.read_csv(task / "truth.csv", infer_schema=False, glob=False)
    correct = found.join(truth, left_on=["id", "id_right"], right_on=["left_id", "right_id"], how="semi")
    told = re.findall(r"(?s)Rows linked.*(?=\nThe matches are in)", left.log.read_text("utf-8"))
    return "".join(told), Score.from_counts(len(correct), len(found), len(truth))


def _watch(server: Child, *links: Child) -> Iterator[Stage]:
    parties = server, *links
    for name, mark in _STAGES.items():
        started, peaks = time.monotonic(), [0] * len(parties)
        earlier = [_memory(party, "VmHWM") for party in parties]
        while True:
            for number, party in enumerate(parties):
                # The kernel's high-water mark misses no spike, but says nothing of a stage that stays below it.
                highest = _memory(party, "VmHWM")
                peaks[number] = max(peaks[number], highest if highest > earlier[number] else _memory(party, "VmRSS"))
            if all(mark in link.log.read_text("utf-8") for link in links):
                break
            time.sleep(0.05)
        yield Stage(name, time.monotonic() - started, peaks)


def _memory(child: Child, name: str) -> int:
    if child.has_finished():
        return 0
    found = re.search(rf"{name}:\s*(\d+) kB", Path(f"/proc/{child.process.pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


@dataclass(frozen=True)
class Cost:
    """From the start of `link` to its result: the time, and the CPU time of the linkage unit and of the owners."""

    seconds: float
    unit_seconds: float
    owner_seconds: float


def run_top_up(task: Path, folder: Path, share: float, terms: Sequence[str] = ()) -> tuple[Cost, Cost]:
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

        study = "--standing", "--partner", "right", "--invitations", str(folder)
        demo.invite(left, task, server.url, server.api_key, *study, *terms)
        demo.join(right, (folder / "right.txt").read_text(encoding="utf-8"))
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
