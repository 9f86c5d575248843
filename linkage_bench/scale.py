"""Timing whole linkages and top-ups, from files to results, with real processes."""

import os
import re
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from linkage_bench import demo
from linkage_bench.processes import Child, local_unit, started
from linkage_bench.scores import Score

_KEYS = "keys.csv"
# Each stage ends when both owners have printed this.
_STAGES = {
    "read, clean and encode": "Encoding: 100%",
    "make the records and upload": "Uploading: 100%",
    "match": "Matching: 100%",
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
    rows = pl.read_csv(task / "left.csv", infer_schema=False, glob=False)
    held_back = max(1, round(share * len(rows)))
    rows[:-held_back].write_csv(folder / "first.csv")
    rows[-held_back:].write_csv(folder / "later.csv")
    with _study(task, folder, ["left", "right"], "--standing", *terms) as link:
        first = link({"left": folder / "first.csv", "right": task / "right.csv"})
        return first, link({"left": folder / "later.csv"})


def run_study(task: Path, folder: Path, owners: int, people: int) -> Cost:
    """Link so many owners once. Each has its own random sample of the task's left file or, in turn, of its right."""
    files = {f"owner-{number}": folder / f"{number}.csv" for number in range(owners)}
    for number, file in enumerate(files.values()):
        rows = pl.read_csv(task / ("left.csv", "right.csv")[number % 2], infer_schema=False, glob=False)
        rows.sample(min(people, len(rows)), seed=number).write_csv(file)
    with _study(task, folder, list(files), "--result", "keys") as link:
        return link(files)


@contextmanager
def _study(task: Path, folder: Path, names: list[str], *terms: str) -> Iterator[Callable[[dict[str, Path]], Cost]]:
    """A study that everybody has joined, as a function that has some of its owners link their files at once."""
    for name in ("unit", *names):
        (folder / name).mkdir()

    def link(files: dict[str, Path]) -> None:
        arguments = "--out", _KEYS, "--home", "home"
        with ExitStack() as stack:
            commands = (started(folder / own, "data-owner link", str(file), *arguments) for own, file in files.items())
            children = list(map(stack.enter_context, commands))
            while not (all(child.has_finished() for child in children) or server.child.has_finished()):
                time.sleep(0.05)  # a large run may take hours

    with local_unit(folder / "unit") as server:
        seats = "--name", names[0], *(f"--partner={name}" for name in names[1:]), "--invitations", str(folder)
        demo.invite(folder / names[0], task, server.url, server.api_key, *seats, *terms)
        for name in names[1:]:
            demo.join(folder / name, (folder / f"{name}.txt").read_text(encoding="utf-8"))
        yield lambda files: _cost(server.child, partial(link, files))


def _cost(server: Child, work: Callable[[], None]) -> Cost:
    before = _clocks(server)
    work()
    return Cost(*(end - start for start, end in zip(before, _clocks(server), strict=True)))


def _clocks(server: Child) -> tuple[float, float, float]:
    user, system = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    finished = resource.getrusage(resource.RUSAGE_CHILDREN)
    ticks = os.sysconf("SC_CLK_TCK")
    return time.perf_counter(), (int(user) + int(system)) / ticks, finished.ru_utime + finished.ru_stime
