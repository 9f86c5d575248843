"""`linkage-bench privacy`: our own encodings under a frequency attack."""

from pathlib import Path
from typing import Annotated

import typer

from plumbing.cores import usable_cores


def privacy(
    out: Annotated[Path, typer.Option(help="Where to write the plot, as PNG.")],
    records: Annotated[int, typer.Option(min=200, max=200_000, help="People in the attacked file.")] = 30_000,
    repeats: Annotated[int, typer.Option(min=1, max=20, help="Seeded populations and keys to average over.")] = 3,
) -> None:
    """Measure, on generated people only, whom a linkage unit could name by frequency, against the F1 of the links."""
    from linkage_bench.privacy.plot import write_plot
    from linkage_bench.privacy.study import study

    out.parent.mkdir(parents=True, exist_ok=True)
    typer.echo("| fields | encoding | named | named blindly | grouped | F1 |\n| --- | --- |" + " ---: |" * 4)
    findings = []
    for found in study(records, repeats, usable_cores()):
        findings.append(found)
        shares = " | ".join(f"{share:.1%}" for share in (found.named, found.named_blindly, found.grouped))
        typer.echo(f"| {found.fields} | {found.encoding} | {shares} | {found.f1:.3f} |")
    write_plot(findings, out)
