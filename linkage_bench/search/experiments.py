"""The experiments of Sehili and Rahm (2016), section 5, at their threshold of Jaccard 0.8.

Their results become plots and Markdown tables, numbered as in the paper.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from linkage_bench import PLOT_METADATA
from linkage_bench.search.run import BASELINES, Timing, time_search
from linkage_bench.search.workload import write_workload
from linkage_unit.search.exact import Tuning
from linkage_unit.search.kernels.bits import Packed, to_words
from linkage_unit.search.mtree import build_tree
from linkage_unit.search.similarity import Threshold
from linkage_unit.search.work import Work
from protocol.errors import PivotlinkError
from protocol.terms import Measure, Method

Workload = tuple[Packed, Packed]

_THRESHOLD = Threshold(Measure.JACCARD, 0.8)  # the paper's
_SIZES = (100_000, 200_000, 300_000, 400_000, 500_000, 1_000_000)
_D5 = 500_000
_CAPACITIES = (100, 200, 500, 1000, 1500, 2000, 5000)

PUBLISHED, OURS = "pivot, as published", "pivot, with our additions"

_Series = dict[str, dict[int, Timing]]
_Reading = Callable[[Timing], float]

_TOTAL: tuple[str, _Reading] = "total seconds", lambda timing: timing.build_seconds + timing.search_seconds
_BUILD: tuple[str, _Reading] = "preprocessing seconds", lambda timing: timing.build_seconds
_CANDIDATES: tuple[str, _Reading] = "candidates per query", lambda timing: timing.candidates_per_query
_SAMPLED = "* Search time scaled from a sample of the queries."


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


def write_figures(results: Results, folder: Path) -> str:
    """Write figure-6.png to figure-8.png and tables.md, and return the tables."""
    figure, (left, right) = _two_panels()
    capacities, (leaves, heights) = list(results.trees), zip(*results.trees.values(), strict=True)
    left.loglog(capacities, leaves, marker="o")
    right.semilogx(capacities, heights, marker="o")
    right.yaxis.set_major_locator(MaxNLocator(integer=True))
    _label(left, "node capacity", "leaves")
    _label(right, "node capacity", "height")
    figure.savefig(folder / "figure-6.png", metadata=PLOT_METADATA)
    tables = [_table("Figure 6: capacity", capacities, {"leaves": list(leaves), "height": list(heights)})]

    for number, x_label, series, readings in (
        (7, "pivots", results.by_pivots, (_TOTAL, _BUILD)),
        (8, "records", results.by_size, (_TOTAL, _CANDIDATES)),
    ):
        figure, panels = _two_panels()
        for axes, (y_label, read) in zip(panels, readings, strict=True):
            xs, rows = _rows(series, read)
            for name, values in rows.items():
                axes.loglog(xs, values, marker="o", label=name)
            _label(axes, x_label, y_label)
            tables.append(_table(f"Figure {number}: {y_label} by {x_label}", xs, rows))
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
        figure.supxlabel(_SAMPLED, fontsize="small")
        figure.savefig(folder / f"figure-{number}.png", metadata=PLOT_METADATA)

    text = "\n\n".join([*tables, f"\\{_SAMPLED}\n"])
    (folder / "tables.md").write_text(text, encoding="utf-8")
    return text


def _rows(series: _Series, read: _Reading) -> tuple[list[int], dict[str, list[float]]]:
    xs = sorted(next(iter(series.values())))
    return xs, {
        name + " *" * any(timing.sampled for timing in timings.values()): [read(timings[x]) for x in xs]
        for name, timings in series.items()
    }


def _two_panels() -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(10, 4), dpi=90, layout="constrained")
    return figure, [figure.add_subplot(1, 2, place) for place in (1, 2)]


def _label(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(which="both", alpha=0.25)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: _number(value)))
        axis.set_minor_formatter(NullFormatter())


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _table(title: str, xs: list[int], rows: dict[str, list[float]]) -> str:
    lines = [[title, *map(_number, xs)], ["---", *["---:"] * len(xs)]]
    lines += ([name, *map(_number, values)] for name, values in rows.items())
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
