"""The commands that run the demo, and measure links and privacy."""

import signal
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from linkage_bench.people import DEFAULT_FIELDS, ErrorKind, write_task
from plumbing.cores import usable_cores
from protocol.errors import InputError
from protocol.schema import Profile

# The `linkage-bench` commands that make tasks, and that measure the quality of their links.

NewFolder = Annotated[Path, typer.Argument(help="A new or empty folder.")]
Tasks = Annotated[list[Path], typer.Argument(help="Folders with left.csv, right.csv, truth.csv and schema.toml.")]
Overlap = Annotated[float, typer.Option(help="The share of the smaller file's people who are in both.")]
Keys = Annotated[int, typer.Option(min=1, help="Link each task under this many keys, and show the means.")]
OtherProfile = Annotated[Profile | None, typer.Option(help="Use this profile in place of the schema's [encoding].")]


def _require_empty(folder: Path) -> None:
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Name a new folder, so that nothing is overwritten.")


def people(
    out: NewFolder,
    left: Annotated[int, typer.Option(help="Rows in left.csv.")] = 8000,
    right: Annotated[int, typer.Option(help="Rows in right.csv.")] = 6000,
    overlap: Overlap = 0.6,
    error_rate: Annotated[float, typer.Option(help="The chance of an error in each field of right.csv.")] = 0.2,
    error: Annotated[list[ErrorKind] | None, typer.Option(help="Repeat for several.", show_default="all")] = None,
    field: Annotated[
        list[str] | None,
        typer.Option(help="Repeat for several. There are also sex and town.", show_default=", ".join(DEFAULT_FIELDS)),
    ] = None,
    missing: Annotated[float, typer.Option(help="The share of blank values in both files.")] = 0,
    duplicates: Annotated[float, typer.Option(help="The share of each file's rows that repeat a person.")] = 0,
    households: Annotated[float, typer.Option(help="The chance that a person joins a household.")] = 0,
    common_names: Annotated[bool, typer.Option("--common-names", help="Only the 50 commonest of each list.")] = False,
    seed: int = 0,
    profile: Annotated[Profile, typer.Option(help="The encoding that schema.toml asks for.")] = Profile.DEFAULT,
) -> None:
    """Write a task of invented people: left.csv, right.csv, truth.csv and schema.toml."""
    _require_empty(out)
    write_task(
        out,
        left=left,
        right=right,
        overlap=overlap,
        error_rate=error_rate,
        seed=seed,
        errors=error or tuple(ErrorKind),
        fields=field or DEFAULT_FIELDS,
        missing=missing,
        duplicates=duplicates,
        households=households,
        common_names=common_names,
        profile=profile,
    )


def exports(
    out: NewFolder,
    people: Annotated[int, typer.Option(min=10, help="How many live in the region.")] = 8000,
    seed: int = 0,
) -> None:
    """Write the tutorial's files: raw exports of a registry and a hospital, with several rows a person."""
    from linkage_bench.people.exports import write_exports

    _require_empty(out)
    write_exports(out, people=people, seed=seed)


def workload(
    out: NewFolder,
    left: Annotated[int, typer.Option(help="Rows in left.csv.")] = 400_000,
    right: Annotated[int, typer.Option(help="Rows in right.csv.")] = 100_000,
    overlap: Overlap = 1,
    seed: int = 2016,
) -> None:
    """Write a task like the paper's D5, with its filters as left.npy and right.npy, for the timing commands."""
    from linkage_bench.search.workload import write_workload

    _require_empty(out)
    write_workload(out, left=left, right=right, overlap=overlap, seed=seed)


def score(tasks: Tasks, keys: Keys = 1, profile: OtherProfile = None) -> None:
    """Link each task with default settings and no labels, and score the links against its truth."""
    from linkage_bench.quality.assessment import HEADER, row

    typer.echo(HEADER)
    for task in tasks:
        typer.echo(row(task.resolve().name, task, keys, profile))


def rehearsal(tasks: Tasks, profile: OtherProfile = None) -> None:
    """Rehearse each task's left file at the task's own error rate, and compare the recall with a real linkage's."""
    from linkage_bench.quality.assessment import REHEARSAL_HEADER, compare

    typer.echo(REHEARSAL_HEADER)
    for task in tasks:
        error_rate, *recalls = compare(task, profile)
        typer.echo(f"| {task.resolve().name} | {error_rate:.1%} | {' | '.join(f'{one:.3f}' for one in recalls)} |")


def harder(keys: Keys = 1, profile: OtherProfile = None) -> None:
    """Generate and score the harder tasks: few fields, common names, gaps, duplicates, households, any overlap."""
    from linkage_bench.quality.assessment import HARDER, HEADER, row, write_harder

    typer.echo(HEADER)
    for name in HARDER:
        with TemporaryDirectory() as folder:
            write_harder(Path(folder), name)
            typer.echo(row(name, Path(folder), keys, profile))


def encode_speed(
    file: Path,
    schema: Annotated[Path, typer.Option(help="The file's schema.toml.")],
    clkhash_python: Annotated[Path | None, typer.Option(help="A Python that has clkhash, to compare with.")] = None,
) -> None:
    """Time reading, cleaning and encoding a file, beside clkhash on the same cores."""
    from data_owner.reading import load_schema
    from linkage_bench.quality.encode_speed import clkhash_rate, pivotlink_rate

    fields = load_schema(schema)
    ours = pivotlink_rate(file, fields)
    typer.echo(f"Pivotlink: {ours:,.0f} records a second")
    if clkhash_python:
        theirs = clkhash_rate(clkhash_python, file, fields)
        typer.echo(f"clkhash: {theirs:,.0f} records a second")
        typer.echo(f"ratio: {ours / theirs:.1f}")


# `linkage-bench privacy`: our own encodings under attacks by frequency, graph matching and patterns.


def privacy(
    out: Annotated[Path, typer.Option(help="Where to write the plot, as PNG.")],
    records: Annotated[int, typer.Option(min=200, max=200_000, help="People in the attacked file.")] = 30_000,
    repeats: Annotated[int, typer.Option(min=1, max=20, help="Seeded populations and keys to average over.")] = 3,
    files: Annotated[list[str] | None, typer.Option(help="Only this kind of file. May be repeated.")] = None,
    encoding: Annotated[list[str] | None, typer.Option(help="Only this encoding. May be repeated.")] = None,
    large: Annotated[
        int | None, typer.Option(min=200, max=2_000_000, help="Also run the frequency attack on this many people.")
    ] = None,
) -> None:
    """Measure, on generated people only, whom a linkage unit could name without the key, beside the F1 of the links."""
    from linkage_bench.privacy.plot import write_plot
    from linkage_bench.privacy.study import ATTACKS, ENCODINGS, FILES, WITH_KNOWN, study, study_frequencies

    kinds, encodings = _chosen(files, FILES, "--files"), _chosen(encoding, ENCODINGS, "--encoding")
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


# `linkage-bench demo`, and the two hidden commands that its containers run.


def demo(
    study: Annotated[
        bool, typer.Option("--study", help="Show five owners, a top-up and a withdrawal instead.")
    ] = False,
) -> None:
    """Run a linkage unit and two owners on this machine, and show what they find."""
    from linkage_bench.demo import run_demo, run_study

    with _workspace() as folder:
        typer.echo((run_study if study else run_demo)(folder, _say))


def demo_inviter(server: str, api_key_file: Path, mailbox: Path) -> None:
    """Play the demo's inviter, in its container."""
    from linkage_bench.demo import play_inviter

    with _workspace() as folder:
        typer.echo(play_inviter(folder, mailbox, server, api_key_file.read_text(), _say))


def demo_joiner(mailbox: Path) -> None:
    """Play the demo's joiner, in its container."""
    from linkage_bench.demo import play_joiner

    with _workspace() as folder:
        play_joiner(folder, mailbox, _say)


@contextmanager
def _workspace() -> Iterator[Path]:
    """SIGTERM becomes an exception, so that the children are stopped and the folder is removed then too."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with TemporaryDirectory(prefix="pivotlink-demo-") as folder:
        yield Path(folder).resolve()


def _say(text: str) -> None:
    typer.echo(text, err=True)
