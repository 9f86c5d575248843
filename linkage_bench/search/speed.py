"""The speed of `linkage-bench search` as a whole process, as a ratio to its peers in the same run."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import faiss
import numpy as np
from numpy.typing import NDArray

from linkage_unit.search.kernels.bits import Packed, popcounts, sample, to_words
from linkage_unit.search.similarity import Threshold, radii
from protocol.errors import PivotlinkError

_ANONLINK = """
import sys, time
import numpy as np
from numpy.typing import NDArray
from anonlink.similarities import dice_coefficient_accelerated as compare
from bitarray import bitarray

def read(path):
    return [bitarray(buffer=row.tobytes()) for row in np.load(path)]

left, right, seconds = read(sys.argv[1]), read(sys.argv[2]), []
for queries in (right[:1], right):  # the first call is only the cost of handing over the left filters
    started = time.perf_counter()
    compare([queries, left], float(sys.argv[3]))
    seconds.append(time.perf_counter() - started)
print(seconds[1] - seconds[0])
"""


@dataclass(frozen=True)
class ProcessRun:
    """One run of `linkage-bench search`: its time and peak memory, its pairs, and what it printed."""

    seconds: float
    peak_bytes: int
    pairs: NDArray[np.int64]
    printed: str


def run_ours(left: Path, right: Path, method: str, threshold: Threshold, threads: int) -> ProcessRun:
    """Run `linkage-bench search` on two .npy files, as a process of its own."""
    with TemporaryDirectory() as folder:
        out, printed = Path(folder, "pairs.npy"), Path(folder, "printed.txt")
        command = [sys.executable, "-c", "from linkage_bench.cli import main; main()", "search", str(left), str(right)]
        command += ["--method", method, "--measure", threshold.measure, "--threshold", str(threshold.value)]
        command += ["--threads", str(threads), "--out", str(out)]
        started = perf_counter()
        with printed.open("w") as file, subprocess.Popen(command, stdout=file) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - started
        if status:
            raise PivotlinkError("The search failed; its message is above.")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return ProcessRun(seconds, peak, np.load(out), printed.read_text())


def middle_runs(runs: Sequence[Callable[[], ProcessRun]], repeats: int) -> list[ProcessRun]:
    """The median run of each. They alternate, so that a slow spell of the machine falls on all alike."""
    rounds = [[run() for run in runs] for _ in range(repeats)]
    return [
        sorted(runs_of_one, key=lambda run: run.seconds)[(repeats - 1) // 2]
        for runs_of_one in zip(*rounds, strict=True)
    ]


def typical_radius(queries: Packed, threshold: Threshold) -> int:
    """faiss takes one radius for all queries. The median one makes it collect fewer pairs than it would need to."""
    words = to_words(queries)
    return int(np.median(radii(popcounts(words), threshold.needed(64 * words.shape[1]))))


def time_faiss(left: Packed, right: Packed, threshold: Threshold, threads: int, most_queries: int) -> float:
    """Seconds for `IndexBinaryFlat.range_search` alone, scaled from a sample of the queries."""
    faiss.omp_set_num_threads(threads)
    queries, index = sample(right, most_queries, seed=0), faiss.IndexBinaryFlat(8 * left.shape[1])
    index.add(left)
    radius, started = typical_radius(queries, threshold), perf_counter()
    index.range_search(queries, radius + 1)
    return (perf_counter() - started) * len(right) / len(queries)


def time_anonlink(python: Path, left: Packed, right: Packed, threshold: Threshold, most_queries: int) -> float:
    """Seconds for anonlink's kernel on its one thread, scaled likewise. It is fastest on whole words, so gets them."""
    queries = sample(right, most_queries, seed=0)
    with TemporaryDirectory() as folder:
        paths = [Path(folder, "left.npy"), Path(folder, "right.npy")]
        for path, filters in zip(paths, (left, queries), strict=True):
            np.save(path, to_words(filters))
        command = [str(python), "-c", _ANONLINK, *map(str, paths), str(float(threshold.dice))]
        finished = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if finished.returncode:
        raise PivotlinkError(f"anonlink did not run in {python}. Install it there with: pip install anonlink")
    return float(finished.stdout) * len(right) / len(queries)
