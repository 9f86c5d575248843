"""`linkage-bench load`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from linkage_bench.cli.search import Left, Right
from protocol.errors import InputError, PivotlinkError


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
