"""The experiments' results as plots and Markdown tables, numbered as in the paper."""

from collections.abc import Callable
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from linkage_bench.search.experiments import Results
from linkage_bench.search.run import Timing

_Series = dict[str, dict[int, Timing]]
_Reading = Callable[[Timing], float]

_TOTAL: tuple[str, _Reading] = "total seconds", lambda timing: timing.build_seconds + timing.search_seconds
_BUILD: tuple[str, _Reading] = "preprocessing seconds", lambda timing: timing.build_seconds
_CANDIDATES: tuple[str, _Reading] = "candidates per query", lambda timing: timing.candidates_per_query
_SAMPLED = "* Search time scaled from a sample of the queries."


def write_figures(results: Results, folder: Path) -> str:
    """Write figure-6.png to figure-8.png and tables.md, and return the tables."""
    figure, (left, right) = _two_panels()
    capacities, (leaves, heights) = list(results.trees), zip(*results.trees.values(), strict=True)
    left.loglog(capacities, leaves, marker="o")
    right.semilogx(capacities, heights, marker="o")
    right.yaxis.set_major_locator(MaxNLocator(integer=True))
    _label(left, "node capacity", "leaves")
    _label(right, "node capacity", "height")
    figure.savefig(folder / "figure-6.png")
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
        figure.savefig(folder / f"figure-{number}.png")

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
