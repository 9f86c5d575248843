"""The commands that make tasks of invented people, and that measure the quality of their links."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from linkage_bench.cli.outputs import require_empty
from linkage_bench.people import DEFAULT_FIELDS, ErrorKind, write_task
from protocol.schema import Profile

NewFolder = Annotated[Path, typer.Argument(help="A new or empty folder.")]
Tasks = Annotated[list[Path], typer.Argument(help="Folders with left.csv, right.csv, truth.csv and schema.toml.")]
Overlap = Annotated[float, typer.Option(help="The share of the smaller file's people who are in both.")]
Keys = Annotated[int, typer.Option(min=1, help="Link each task under this many keys, and show the means.")]
ChosenProfile = Annotated[Profile | None, typer.Option(help="As for `data-owner invite`.")]
OtherProfile = Annotated[Profile | None, typer.Option(help="Use this profile in place of the schema's [encoding].")]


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
    profile: Annotated[Profile | None, typer.Option(help="Name this profile in schema.toml.")] = None,
) -> None:
    """Write a task of invented people: left.csv, right.csv, truth.csv and schema.toml."""
    require_empty(out)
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

    require_empty(out)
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

    require_empty(out)
    write_workload(out, left=left, right=right, overlap=overlap, seed=seed)


def score(tasks: Tasks, keys: Keys = 1, profile: OtherProfile = None) -> None:
    """Link each task with default settings and no labels, and score the links against its truth."""
    from linkage_bench.quality.assessment import HEADER, row

    typer.echo(HEADER)
    for task in tasks:
        typer.echo(row(task.resolve().name, task, keys, profile))


def rehearsal(tasks: Tasks, profile: OtherProfile = None) -> None:
    """Rehearse each task's left file at the task's own error rate, and compare the recall with a real linkage's."""
    from linkage_bench.quality.rehearsal import HEADER, compare

    typer.echo(HEADER)
    for task in tasks:
        error_rate, *recalls = compare(task, profile)
        typer.echo(f"| {task.resolve().name} | {error_rate:.1%} | {' | '.join(f'{one:.3f}' for one in recalls)} |")


def harder(keys: Keys = 1, profile: OtherProfile = None) -> None:
    """Generate and score the harder tasks: few fields, common names, gaps, duplicates, households, any overlap."""
    from linkage_bench.quality.assessment import HEADER, row
    from linkage_bench.quality.harder import HARDER, write_harder

    typer.echo(HEADER)
    for name in HARDER:
        with TemporaryDirectory() as folder:
            write_harder(Path(folder), name)
            typer.echo(row(name, Path(folder), keys, profile))


def encode_speed(
    file: Path,
    schema: Annotated[Path, typer.Option(help="The file's schema.toml.")],
    clkhash_python: Annotated[Path | None, typer.Option(help="A Python that has clkhash, to compare with.")] = None,
    profile: ChosenProfile = None,
) -> None:
    """Time reading, cleaning and encoding a file, beside clkhash on the same cores."""
    from data_owner.reading import load_schema
    from linkage_bench.quality.encode_speed import clkhash_rate, pivotlink_rate

    fields = load_schema(schema, profile)
    ours = pivotlink_rate(file, fields)
    typer.echo(f"Pivotlink: {ours:,.0f} records a second")
    if clkhash_python:
        theirs = clkhash_rate(clkhash_python, file, fields)
        typer.echo(f"clkhash: {theirs:,.0f} records a second")
        typer.echo(f"ratio: {ours / theirs:.1f}")
