"""`linkage-bench privacy`: our own encodings under attacks by frequency, graph matching and belief propagation."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from linkage_bench.cli.outputs import PLOT, Overwrite
from plumbing.cores import usable_cores
from protocol.errors import InputError

_MATCH_KEYS = "match-keys"


def privacy(
    out: Annotated[Path, typer.Option(help="Where to write the plot, as PNG.")],
    records: Annotated[
        int, typer.Option(min=200, max=200_000, help="People in the attacked file or, with match keys, in all files.")
    ] = 30_000,
    repeats: Annotated[int, typer.Option(min=1, max=20, help="Seeded populations and keys to average over.")] = 3,
    files: Annotated[
        list[str] | None, typer.Option(help="Only this kind of file, for filters. May be repeated.")
    ] = None,
    set_up: Annotated[list[str] | None, typer.Option(help="Only this set-up, for match keys. May be repeated.")] = None,
    encoding: Annotated[list[str] | None, typer.Option(help="Only this encoding. May be repeated.")] = None,
    large: Annotated[
        int | None, typer.Option(min=200, max=2_000_000, help="Also attack this many filters by frequency.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure, on generated people only, whom a linkage unit could name without the key."""
    from linkage_bench.privacy.plot import write_plot
    from linkage_bench.privacy.slots import matrix
    from linkage_bench.privacy.study import ATTACKS, ENCODINGS, FILES, study, study_frequencies

    kinds, set_ups = _chosen(files, FILES, "--files"), _chosen(set_up, matrix.SET_UPS, "--set-up")
    encodings = _chosen(encoding, [*ENCODINGS, _MATCH_KEYS], "--encoding")
    of_filters = [name for name in encodings if name in ENCODINGS]
    PLOT.claim(out, overwrite=overwrite)
    out.parent.mkdir(parents=True, exist_ok=True)
    findings, outcomes = [], {}
    if of_filters:
        _head(["files", "encoding"], ["on the list", "blind guess", *ATTACKS, "identified", "F1"])
        for found in study(records, repeats, usable_cores(), kinds, of_filters):
            findings.append(found)
            shares = found.named_blindly, *map(found.named.get, ATTACKS), found.identified
            _row(found.files, found.encoding, f"{found.overlap:.0%}", *map(_percent, shares), f"{found.f1:.3f}")
    if _MATCH_KEYS in encodings:
        typer.echo("\nMatch keys, in points beyond a blind guess:\n")
        _head(["set-up"], ["strangers", "blind guess", *matrix.ATTACKS])
        for name in set_ups:
            outcomes[name] = outcome = matrix.study(matrix.SET_UPS[name], records, repeats)
            gains = (f"{100 * share:z.1f} ± {100 * error:.1f}" for share, error in outcome.gains.values())
            _row(name, f"{outcome.strangers:.2f}", _percent(outcome.named_blindly), *gains)
    write_plot(findings, outcomes, out)
    if large and of_filters:
        typer.echo(f"\n{large:,} people:\n")
        _head(["encoding"], ["blind guess", "frequency"])
        for found in study_frequencies(large, usable_cores(), of_filters):
            _row(found.encoding, _percent(found.named_blindly), _percent(found.named["frequency"]))


def _chosen(names: list[str] | None, known: Collection[str], flag: str) -> list[str]:
    if not set(names or ()) <= set(known):
        raise InputError(f"Choose {flag} from: {'; '.join(known)}.")
    return [name for name in known if not names or name in names]


def _head(labels: list[str], figures: list[str]) -> None:
    _row(*labels, *figures)
    _row(*["---"] * len(labels), *["---:"] * len(figures))


def _row(*cells: str) -> None:
    typer.echo(f"| {' | '.join(cells)} |")


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"
