"""The experiments of Sehili and Rahm (2016), section 5, at their threshold of Jaccard 0.8."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from linkage_bench.search.run import BASELINES, Timing, time_search
from linkage_bench.search.workload import write_workload
from linkage_unit.matching.indexes.methods import Tuning
from linkage_unit.matching.indexes.mtree import build_tree
from linkage_unit.matching.kernels.bits import Packed, to_words
from linkage_unit.matching.similarity import Threshold
from linkage_unit.matching.work import Work
from protocol.errors import PivotlinkError
from protocol.terms import Measure, Method

Workload = tuple[Packed, Packed]

_THRESHOLD = Threshold(Measure.JACCARD, 0.8)  # the paper's
_SIZES = (100_000, 200_000, 300_000, 400_000, 500_000, 1_000_000)
_D5 = 500_000
_CAPACITIES = (100, 200, 500, 1000, 1500, 2000, 5000)

PUBLISHED, OURS = "pivot, as published", "pivot, with our additions"


@dataclass
class Results:
    """`trees` maps a capacity to (leaves, height); the others map a method and an x value to a timing."""

    trees: dict[int, tuple[int, int]] = field(default_factory=dict)
    by_pivots: dict[str, dict[int, Timing]] = field(default_factory=dict)
    by_size: dict[str, dict[int, Timing]] = field(default_factory=dict)


def generate_workloads(scale: float) -> list[Workload]:
    """Four fifths of each set are indexed, and the rest are copies of those with errors, in the paper's encoding."""
    workloads = []
    for size in _SIZES:
        fifth = round(size * scale / 5)
        with TemporaryDirectory() as name:
            folder = Path(name)
            write_workload(folder, left=4 * fifth, right=fifth, overlap=1, seed=size)
            workloads.append((np.load(folder / "left.npy"), np.load(folder / "right.npy")))
    return workloads


def run_experiments(workloads: list[Workload], threads: int, queries: int, announce: Callable[[str], None]) -> Results:
    """Time every method for figures 6 to 8, the slow ones on that many queries, and check that all agree."""
    results, work = Results(), Work(threads)
    left, right = workloads[0]
    for method in (*BASELINES, Method.MTREE, Method.PIVOT):  # compiling is no part of any time
        for plain in (True, False):
            time_search(method, left[:2000], right[:100], _THRESHOLD, work, Tuning(16, 100, plain))

    left, right = min(workloads, key=lambda sides: abs(len(sides[0]) + len(sides[1]) - _D5))
    for capacity in _CAPACITIES:
        announce(f"Figures 6 and 7: capacity {capacity}")
        tree = build_tree(to_words(left), capacity)
        leaves = len(tree.leaves)
        results.trees[capacity] = leaves, tree.height
        tuning = Tuning(leaves, capacity, plain=True)
        timings: dict[str, Timing] = {
            method: time_search(method, left, right, _THRESHOLD, work, tuning, queries)
            for method in (Method.MTREE, Method.PIVOT_MTREE, Method.PIVOT_FULL, Method.PIVOT)
        }
        _record(results.by_pivots, leaves, timings)

    for left, right in workloads:
        announce(f"Figure 8: {len(left):,} × {len(right):,}")
        timings = {name: time_search(name, left, right, _THRESHOLD, work, None, queries) for name in BASELINES}
        timings[PUBLISHED] = time_search(Method.PIVOT, left, right, _THRESHOLD, work, Tuning(plain=True), queries)
        _record(results.by_size, len(left) + len(right), timings)
        whole = time_search(Method.PIVOT, left, right, _THRESHOLD, work)
        _record(results.by_size, len(left) + len(right), {OURS: whole})
    return results


def _record(series: dict[str, dict[int, Timing]], x: int, timings: dict[str, Timing]) -> None:
    if len({timing.pairs.tobytes() for timing in timings.values()}) > 1:
        raise PivotlinkError(f"These exact methods found different pairs: {', '.join(timings)}.")
    for name, timing in timings.items():
        series.setdefault(name, {})[x] = timing
