"""`linkage-bench privacy`: our own encodings under attacks by frequency, graph matching and patterns."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from linkage_bench.cli.outputs import PLOT, Overwrite
from plumbing.cores import usable_cores
from protocol.errors import InputError


def privacy(
    out: Annotated[Path, typer.Option(help="Where to write the plot, as PNG.")],
    records: Annotated[int, typer.Option(min=200, max=200_000, help="People in the attacked file.")] = 30_000,
    repeats: Annotated[int, typer.Option(min=1, max=20, help="Seeded populations and keys to average over.")] = 3,
    files: Annotated[list[str] | None, typer.Option(help="Only this kind of file. May be repeated.")] = None,
    encoding: Annotated[list[str] | None, typer.Option(help="Only this encoding. May be repeated.")] = None,
    large: Annotated[
        int | None, typer.Option(min=200, max=2_000_000, help="Also run the frequency attack on this many people.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure, on generated people only, whom a linkage unit could name without the key, beside the F1 of the links."""
    from linkage_bench.privacy.plot import write_plot
    from linkage_bench.privacy.study import ATTACKS, ENCODINGS, FILES, WITH_KNOWN, study, study_frequencies

    kinds, encodings = _chosen(files, FILES, "--files"), _chosen(encoding, ENCODINGS, "--encoding")
    PLOT.claim(out, overwrite=overwrite)
    out.parent.mkdir(parents=True, exist_ok=True)
    _head(["files", "encoding"], ["on the list", "blind guess", *ATTACKS, "identified", WITH_KNOWN, "F1"])
    findings = []
    for found in study(records, repeats, usable_cores(), kinds, encodings):
        findings.append(found)
        shares = found.named_blindly, *map(found.named.get, ATTACKS), found.identified, found.named.get(WITH_KNOWN)
        _row(found.files, found.encoding, f"{found.overlap:.0%}", *map(_percent, shares), f"{found.f1:.3f}")
    write_plot(findings, out)
    if large:
        typer.echo(f"\n{large:,} people:\n")
        _head(["encoding"], ["blind guess", "frequency"])
        for found in study_frequencies(large, usable_cores(), encodings):
            _row(found.encoding, _percent(found.named_blindly), _percent(found.named["frequency"]))


def _chosen(names: list[str] | None, known: Collection[str], flag: str) -> list[str]:
    if not set(names or ()) <= set(known):
        raise InputError(f"Choose {flag} from: {', '.join(known)}.")
    return [name for name in known if not names or name in names]


def _head(labels: list[str], figures: list[str]) -> None:
    _row(*labels, *figures)
    _row(*["---"] * len(labels), *["---:"] * len(figures))


def _row(*cells: str) -> None:
    typer.echo(f"| {' | '.join(cells)} |")


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"
