"""`linkage-bench lsh`, `end-to-end`, `peers`, `top-up`, `owners` and `load`: large linkages. They need Linux."""

import sys
from dataclasses import astuple
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from linkage_bench.cli.quality import ChosenProfile
from linkage_bench.cli.search import CORES, Left, Right, Threads, checked_threshold
from linkage_bench.peers import Tool
from protocol.errors import InputError, PivotlinkError
from protocol.terms import DEFAULT_RECALL, Measure, Method


def lsh(
    left: Left,
    right: Right,
    measure: Measure = Measure.JACCARD,
    threshold: float = 0.8,
    threads: Threads = CORES,
    repeats: Annotated[int, typer.Option(min=1, help="Runs of each search; the median counts.")] = 3,
    peers: Annotated[bool, typer.Option(help="Also run the exact search, and faiss's multi-hash index.")] = True,
    peer_queries: Annotated[int, typer.Option(min=1, help="faiss is timed on this many queries.")] = 5000,
) -> None:
    """Time the lsh method, as a whole process, against the exact search and faiss."""
    import numpy as np

    from linkage_bench.search.multihash import time_multihash
    from linkage_bench.search.run import load_filters
    from linkage_bench.search.speed import middle_runs, run_ours

    checked, filters = checked_threshold(measure, threshold), load_filters(left, right)
    methods = [Method.LSH, Method.PIVOT] if peers else [Method.LSH]
    hashed, *others = middle_runs(
        [partial(run_ours, left, right, method, checked, threads) for method in methods], repeats
    )
    typer.echo(f"lsh: {hashed.seconds:.2f} s, {hashed.peak_bytes / 1e6:,.0f} MB\n{hashed.printed}")
    if not peers:
        return
    [exact] = others
    found = np.isin(exact.pairs @ [1 << 32, 1], hashed.pairs @ [1 << 32, 1]).sum()
    typer.echo(f"exact: {exact.seconds:.2f} s, {exact.seconds / hashed.seconds:.1f} times as long")
    typer.echo(f"lsh found {found:,} of its {len(exact.pairs):,} pairs, and {len(hashed.pairs) - found:,} others")
    peer = time_multihash(*filters, exact.pairs, checked, DEFAULT_RECALL, threads, peer_queries)
    typer.echo(
        f"faiss, {peer.tables} tables of {peer.key_bits} bits: {peer.seconds:,.0f} s, "
        f"{peer.seconds / hashed.seconds:.0f} times as long, at a recall of {peer.recall:.2%}"
    )


def end_to_end(
    context: typer.Context,
    task: Annotated[Path, typer.Argument(exists=True, help="A folder as `people` writes it.")],
    profile: ChosenProfile = None,
    method: Annotated[Method, typer.Option(help="For filters.")] = Method.PIVOT,
    measure: Annotated[Measure, typer.Option(help="For filters.")] = Measure.DICE,
    threshold: Annotated[str, typer.Option(metavar="NUMBER|auto", help="For filters.")] = "auto",
) -> None:
    """Link a task through a server and two owners, and give each stage's time and peak memory, the total and F1."""
    from linkage_bench.scale import Stage, run_end_to_end
    from linkage_unit.matching.pipeline import warm_up

    warm_up(everything=True)  # which leaves the kernels in the cache for the server
    stages: list[Stage] = []

    def report(stage: Stage) -> None:
        stages.append(stage)
        memory = " | ".join(f"{peak / 1e6:,.0f} MB" for peak in stage.peak_bytes)
        typer.echo(f"| {stage.name} | {stage.seconds:.1f} s | {memory} |")

    typer.echo("| stage | time | linkage unit | inviter | joiner |\n| --- |" + " ---: |" * 4)
    terms = _flags(context, profile=profile, method=method, measure=measure, threshold=threshold)
    with TemporaryDirectory(prefix="pivotlink-") as folder:
        told, score = run_end_to_end(task.resolve(), Path(folder), terms, report)
    report(Stage.total(stages))
    typer.echo(f"\n{told}\nPrecision {score.precision:.4f}, recall {score.recall:.4f}, F1 {score.f1:.4f}.")


def peers(
    task: Annotated[Path, typer.Argument(exists=True, help="A folder as `people` writes it.")],
    python: Annotated[Path, typer.Option(exists=True, help="A Python that has the dependency group `peers`.")],
    tool: Annotated[
        list[Tool] | None, typer.Option(help="Repeat for several.", show_default="as suits the size")
    ] = None,
    profile: ChosenProfile = None,
) -> None:
    """Time a default run from CSV files to links, beside clkhash with anonlink and Splink on plaintext."""
    from linkage_bench.peers.comparison import compare
    from linkage_unit.matching.pipeline import warm_up

    warm_up(everything=True)
    typer.echo("| tool | threshold | time | precision | recall | F1 |\n| --- | --- |" + " ---: |" * 4)
    for name, threshold, seconds, score in compare(task.resolve(), python.absolute(), tool, profile):
        shares = " | ".join(f"{share:.4f}" for share in astuple(score))
        typer.echo(f"| {name} | {threshold} | {seconds:.1f} s | {shares} |")


def top_up(
    context: typer.Context,
    task: Annotated[Path, typer.Argument(exists=True, help="A folder as `people` writes it.")],
    share: Annotated[float, typer.Option(min=0, max=0.5, help="The part of the left file that comes later.")] = 0.01,
    profile: ChosenProfile = None,
) -> None:
    """Run a standing study of two owners, and give the cost of a top-up against that of the first run."""
    from linkage_bench.scale import run_top_up

    with TemporaryDirectory(prefix="pivotlink-") as folder:
        first, later = map(astuple, run_top_up(task.resolve(), Path(folder), share, _flags(context, profile=profile)))
    typer.echo("| | time | CPU of the linkage unit | CPU of the owners |\n| --- |" + " ---: |" * 3)
    for name, cost in (("first run", first), ("top-up", later)):
        typer.echo(f"| {name} | {' | '.join(f'{seconds:.1f} s' for seconds in cost)} |")
    typer.echo(f"| ratio | {' | '.join(f'{part / whole:.3f}' for part, whole in zip(later, first, strict=True))} |")


def owners(
    task: Annotated[Path, typer.Argument(exists=True, help="A folder as `people` writes it.")],
    most: Annotated[int, typer.Option(min=3, max=20, help="The owners of the larger study.")] = 5,
    people: Annotated[int, typer.Option(min=1, help="Of each owner.")] = 100_000,
) -> None:
    """Link two owners and then more, and give the cost of each study, in all and for each owner."""
    from linkage_bench.scale import run_study
    from linkage_unit.matching.pipeline import warm_up

    warm_up()
    typer.echo("| owners | time | CPU of the linkage unit | CPU of the owners | time each |\n" + "| ---: " * 5 + "|")
    for count in (2, most):
        with TemporaryDirectory(prefix="pivotlink-") as folder:
            cost = astuple(run_study(task.resolve(), Path(folder), count, people))
        typer.echo(f"| {count} | {' | '.join(f'{seconds:.1f} s' for seconds in (*cost, cost[0] / count))} |")


def load(
    left: Left,
    right: Right,
    projects: Annotated[int, typer.Option(min=1, max=200, help="Small projects to run at once.")] = 20,
    upload: Annotated[
        int, typer.Option(min=16, max=50_000_000, help="Records in the largest upload; each takes 160 bytes of disk.")
    ] = 8_000_000,
) -> None:
    """Start a linkage unit on loopback, and measure it under growing uploads, many projects and a big job."""
    import numpy as np

    from linkage_bench.load import SERVER_FLAGS, big_job, correct_projects, fairness, upload_peak
    from linkage_bench.processes import local_unit
    from linkage_bench.search.run import load_filters

    if sys.platform != "linux":
        raise InputError("This benchmark reads the server's memory from /proc. Run it on Linux.")
    filters = load_filters(left, right)
    with TemporaryDirectory(prefix="pivotlink-load-") as folder, local_unit(Path(folder), *SERVER_FLAGS) as server:
        for records in (upload // 16, upload // 4, upload):
            typer.echo(f"upload of {records:,} records: server peak {upload_peak(server, records):.0f} MB")
        correct = correct_projects(server, projects)
        typer.echo(f"projects at once: {correct} of {projects} correct")
        job = big_job(server, *filters)
        fair = fairness(server, *filters)
    median, high, worst = np.percentile(job.status_milliseconds, [50, 99, 100])
    typer.echo(f"big job: {job.pairs:,} pairs in {job.seconds:.1f} s, server peak {job.peak_megabytes:.0f} MB")
    typer.echo(
        f"status calls during it: {len(job.status_milliseconds)}, median {median:.0f} ms, "
        f"99th percentile {high:.0f} ms, slowest {worst:.0f} ms"
    )
    alone = np.median(fair.alone)
    typer.echo(f"a small project alone: median {alone:.2f} s")
    if fair.behind:
        behind = np.median(fair.behind)
        typer.echo(
            f"behind a big job with default terms: median {behind:.2f} s, {behind / alone:.1f} times as long, "
            f"slowest of {len(fair.behind)} {max(fair.behind):.2f} s"
        )
    if fair.to_stop is not None:
        typer.echo(f"a deleted job stopped after {fair.to_stop:.2f} s")
    if correct < projects:
        raise PivotlinkError("Some projects got other pairs than brute force finds.")


def _flags(context: typer.Context, **terms: str | None) -> list[str]:
    """Those of `data-owner invite`, for the terms that were given."""
    from data_owner.cli.options import is_given  # the owner's package would slow the start of a timed search

    return [f"--{name}={value}" for name, value in terms.items() if is_given(context, name)]
