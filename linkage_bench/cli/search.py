"""`linkage-bench search`, `speed` and `paper`: the search methods on packed filters."""

from functools import partial
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated

import typer

from linkage_bench.cli.outputs import PAIRS, PLOT, TABLES, Overwrite
from plumbing.cores import usable_cores
from protocol.errors import InputError
from protocol.terms import DEFAULT_RECALL, Measure

if TYPE_CHECKING:
    from linkage_unit.search.similarity import Threshold

CORES = usable_cores()

Left = Annotated[Path, typer.Argument(help="A .npy file of packed filters, as uint8. These are indexed.")]
Right = Annotated[Path, typer.Argument(help="The same for the queries.")]
Threads = Annotated[int, typer.Option(min=1, max=1024, show_default="every core")]


def checked_threshold(measure: Measure, value: float) -> "Threshold":
    """The threshold that the flags give, or an error if it is out of range."""
    from linkage_unit.search.similarity import Threshold

    if not 0 < value <= 1:
        raise InputError("--threshold must be above 0 and at most 1.")
    return Threshold(measure, value)


def search(
    left: Left,
    right: Right,
    threshold: Annotated[float, typer.Option(help="Above 0, and at most 1.")],
    out: Annotated[Path, typer.Option(help="Where to write the (n, 2) array of left and right row numbers.")],
    method: Annotated[
        str, typer.Option(help="pivot, pivot-full, pivot-mtree, mtree, multibit, p4join, nested-loop or lsh.")
    ] = "pivot",
    measure: Measure = Measure.DICE,
    threads: Threads = CORES,
    pivots: Annotated[int | None, typer.Option(min=1, help="For pivot and pivot-full; chosen if not given.")] = None,
    capacity: Annotated[int, typer.Option(min=4, help="Entries in a node, for mtree and pivot-mtree.")] = 1000,
    plain: Annotated[bool, typer.Option("--plain", help="Run pivot as published: no sketches or bit slices.")] = False,
    recall: Annotated[float, typer.Option(min=0.5, max=0.9999, help="The wanted recall of lsh.")] = DEFAULT_RECALL,
    overwrite: Overwrite = False,
) -> None:
    """Find every pair at or above a threshold, with the linkage unit's own matching code."""
    import numpy as np

    from linkage_bench.search.run import load_filters, time_search
    from linkage_unit.search.exact import Tuning
    from linkage_unit.search.work import Work

    if out.exists() and any(side.exists() and out.samefile(side) for side in (left, right)):
        raise InputError("--out would overwrite an input file. Name another.")
    PAIRS.claim(out, overwrite=overwrite)
    filters, tuning = load_filters(left, right), Tuning(pivots, capacity, plain)
    timing = time_search(method, *filters, checked_threshold(measure, threshold), Work(threads), tuning, recall=recall)
    with out.open("wb") as file:
        np.save(file, timing.pairs)
    typer.echo(f"pairs: {len(timing.hits)}")
    typer.echo(f"build time: {timing.build_seconds:.3f} s")
    typer.echo(f"search time: {timing.search_seconds:.3f} s")
    typer.echo(f"candidates per query: {timing.candidates_per_query:.2f}")
    if timing.recall is not None:
        typer.echo(f"recall on a fresh sample: {timing.recall:.4f}")


def speed(
    left: Left,
    right: Right,
    threads: Threads = CORES,
    repeats: Annotated[int, typer.Option(min=1, help="Runs of each search; the median counts.")] = 3,
    peer_queries: Annotated[int, typer.Option(min=2, help="The peers are timed on this many queries.")] = 1000,
    anonlink_python: Annotated[Path | None, typer.Option(help="A Python that has anonlink, to time that too.")] = None,
) -> None:
    """Time the default search, as a whole process, against faiss at three thresholds."""
    from linkage_bench.search.run import load_filters
    from linkage_bench.search.speed import middle_runs, run_ours, time_anonlink, time_faiss
    from linkage_unit.matching.pipeline import warm_up
    from linkage_unit.search.kernels.bits import to_words
    from linkage_unit.search.similarity import Threshold

    filters = load_filters(left, right)
    padded_left, padded_right = (to_words(side).view("uint8") for side in filters)
    warm_up(everything=True)
    header = "| threshold | pairs | ours | peak memory | ours, one thread | faiss | faiss, whole words |"
    header += " anonlink |" if anonlink_python else ""
    typer.echo(f"{header}\n{'| --- ' * (header.count('|') - 1)}|")
    for threshold in (Threshold(Measure.JACCARD, 0.8), Threshold(Measure.DICE, 0.8), Threshold(Measure.DICE, 0.7)):
        ours, alone = middle_runs(
            [partial(run_ours, left, right, "pivot", threshold, n) for n in (threads, 1)], repeats
        )
        peers = [
            median(time_faiss(records, queries, threshold, threads, peer_queries) for _ in range(repeats))
            for records, queries in (filters, (padded_left, padded_right))
        ]
        cells = [f"{seconds:.0f} s, {seconds / ours.seconds:.0f}×" for seconds in peers]
        if anonlink_python:
            seconds = time_anonlink(anonlink_python, *filters, threshold, peer_queries)
            cells.append(f"{seconds:.0f} s, {seconds / alone.seconds:.0f}× one thread")
        typer.echo(
            f"| {threshold.measure.title()} {threshold.value} | {len(ours.pairs):,} | {ours.seconds:.2f} s "
            f"| {ours.peak_bytes / 1e6:.0f} MB | {alone.seconds:.2f} s | {' | '.join(cells)} |"
        )


def paper(
    out: Annotated[Path, typer.Option(help="A folder for the tables and plots.")],
    workloads: Annotated[
        list[Path] | None, typer.Argument(help="Folders with left.npy and right.npy. By default they are generated.")
    ] = None,
    scale: Annotated[float, typer.Option(min=0.001, max=10, help="Size of generated sets; 1 is the paper's.")] = 1,
    queries: Annotated[int, typer.Option(min=1, help="Slow methods are timed on this many queries.")] = 2000,
    threads: Threads = CORES,
    overwrite: Overwrite = False,
) -> None:
    """Repeat the experiments of Sehili and Rahm (2016): figures 6, 7 and 8."""
    from linkage_bench.search.experiments import generate_workloads, run_experiments, write_figures
    from linkage_bench.search.run import load_filters

    TABLES.claim(out / "tables.md", overwrite=overwrite)
    for number in (6, 7, 8):
        PLOT.claim(out / f"figure-{number}.png", overwrite=overwrite)
    out.mkdir(parents=True, exist_ok=True)
    given = [load_filters(folder / "left.npy", folder / "right.npy") for folder in workloads or []]
    results = run_experiments(given or generate_workloads(scale), threads, queries, partial(typer.echo, err=True))
    typer.echo(write_figures(results, out))
