"""`linkage-bench mask` and `synthesize`, which protect a table, and `reid`: the re-identification benchmark."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import typer

from linkage_bench.cli.outputs import REPORT, Overwrite
from linkage_bench.reid.methods import Disjoining, Masking, Synthesis
from protocol.errors import InputError

File = Annotated[Path, typer.Argument(help="A table: CSV or its kin, a workbook, or Parquet.")]
Out = Annotated[Path, typer.Option(help="The CSV file to write.")]
SecretSeed = Annotated[
    int | None,
    typer.Option(help="The same seed gives the same file. Whoever knows it can undo noise.", show_default="random"),
]
Columns = Annotated[
    list[str] | None, typer.Option(help="Use only these: A,B or repeated.", show_default="all but `id`")
]
Exclude = Annotated[list[str] | None, typer.Option(help="Pass over these columns: A,B or repeated.")]
TextEncoding = Annotated[str | None, typer.Option(help="Of a text file, such as windows-1251.")]
SheetName = Annotated[str | None, typer.Option(help="Of a workbook.")]
HiddenRows = Annotated[
    Literal["skip", "read"] | None, typer.Option(help="Leave out the rows that a sheet hides, or read them too.")
]
Quotes = Annotated[
    Literal["text", "csv"] | None,
    typer.Option(help="Quotation marks are ordinary characters (text), or they enclose cells (csv)."),
]
Suite = Annotated[Path, typer.Argument(help="The folder that `suite` wrote.")]
Folder = Annotated[Path, typer.Option(help="A new or empty folder.")]
Seed = Annotated[int, typer.Option(help="Whoever knows it and the data can make the truth again.")]

app = typer.Typer(no_args_is_help=True, help="A benchmark for re-identification methods.")


def mask(
    file: File,
    method: Annotated[Masking, typer.Option()],
    level: Annotated[
        float,
        typer.Option(
            help="Noise: a share of the standard deviation. Rank swapping: per cent of the records. "
            "Microaggregation: the least size of a group. Recoding: steps up the hierarchy."
        ),
    ],
    out: Out,
    seed: SecretSeed = None,
    columns: Columns = None,
    exclude: Exclude = None,
    categorical: Annotated[list[str] | None, typer.Option(help="Columns whose numbers are only codes.")] = None,
    hierarchy: Annotated[
        list[Path] | None, typer.Option(help="For recode: a table of a column's values and their ancestors. Repeat.")
    ] = None,
    encoding: TextEncoding = None,
    sheet: SheetName = None,
    hidden_rows: HiddenRows = None,
    quotes: Quotes = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a masked copy of a table, with the same header and the same order of rows."""
    from linkage_bench import reid

    notes = reid.mask(
        file,
        out,
        method=method,
        level=level,
        seed=seed,
        columns=columns or (),
        exclude=exclude or (),
        categorical=categorical or (),
        hierarchies=hierarchy or (),
        encoding=encoding,
        sheet=sheet,
        hidden_rows=hidden_rows,
        quotes=quotes,
        overwrite=overwrite,
    )
    advise(notes)


def synthesize(
    file: File,
    method: Annotated[Synthesis, typer.Option()],
    out: Out,
    rows: Annotated[int | None, typer.Option(show_default="as many as the table has")] = None,
    seed: SecretSeed = None,
    columns: Columns = None,
    exclude: Exclude = None,
    encoding: TextEncoding = None,
    sheet: SheetName = None,
    hidden_rows: HiddenRows = None,
    quotes: Quotes = None,
    overwrite: Overwrite = False,
) -> None:
    """Write new records with the statistics of a table of numbers."""
    from linkage_bench import reid

    notes = reid.synthesize(
        file,
        out,
        method=method,
        rows=rows,
        seed=seed,
        columns=columns or (),
        exclude=exclude or (),
        encoding=encoding,
        sheet=sheet,
        hidden_rows=hidden_rows,
        quotes=quotes,
        overwrite=overwrite,
    )
    advise(notes)


def advise(notes: Iterable[str]) -> None:
    """Print the notes on standard error, so that they stay out of piped output."""
    for note in notes:
        typer.echo(note, err=True)


@app.command()
def suite(
    out: Folder,
    table: Annotated[Path | None, typer.Option(help="A table of numbers.", show_default="invented")] = None,
    columns: Columns = None,
    exclude: Exclude = None,
    encoding: TextEncoding = None,
    sheet: SheetName = None,
    hidden_rows: HiddenRows = None,
    quotes: Quotes = None,
    citations: Annotated[
        Path | None, typer.Option(help="A table with a column `tagged`, as Cora has.", show_default="invented")
    ] = None,
    catalogues: Annotated[
        tuple[Path, Path] | None,
        typer.Option(help="Two tables with the same headers, such as DBLP and ACM.", show_default="invented"),
    ] = None,
    records: Annotated[int, typer.Option(help="The most records that a task draws.")] = 500,
    repeats: Annotated[int, typer.Option(help="Tasks at each level.")] = 3,
    seed: Seed = 0,
) -> None:
    """Write graded tasks of the five kinds to OUT/tasks, and their truth to OUT/truth."""
    from linkage_bench import reid

    reid.write_suite(
        out,
        table=table,
        columns=columns or (),
        exclude=exclude or (),
        encoding=encoding,
        sheet=sheet,
        hidden_rows=hidden_rows,
        quotes=quotes,
        citations=citations,
        catalogues=catalogues,
        records=records,
        repeats=repeats,
        seed=seed,
    )
    advise([f"Give solvers {out / 'tasks'} alone."])
    if table:
        advise([f"The tasks hold values of {table} unmasked, so guard them as you guard it."])


@app.command()
def baselines(suite: Suite, out: Folder) -> None:
    """Answer a suite with every baseline, each in a folder of its own."""
    from linkage_bench import reid

    for folder in reid.run_baselines(suite, out):
        typer.echo(folder)


@app.command()
def grade(
    suite: Suite,
    answers: Annotated[list[Path], typer.Argument(help="A folder for each solver, with TASK.csv for each task.")],
    report: Annotated[Path | None, typer.Option(help="Write a self-contained HTML page here.")] = None,
    quotes: Quotes = None,
    overwrite: Overwrite = False,
) -> None:
    """Score answers to a suite."""
    from linkage_bench import reid
    from linkage_bench.reid.suite.layout import read_manifest
    from linkage_bench.reid.suite.report import as_html, as_markdown, panels

    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError("--report needs a name that ends in .html.")
    if report:
        REPORT.claim(report, overwrite=overwrite)
    are_distinct = len({folder.resolve().name for folder in answers}) == len(answers)
    grades = {
        folder.resolve().name if are_distinct else str(folder): reid.grade(suite, folder, quotes=quotes)
        for folder in answers
    }
    manifest = read_manifest(suite)
    typer.echo(as_markdown(panels(manifest, grades)))
    for solver, its_grades in grades.items():
        if absent := [grade.task for grade in its_grades if not grade.answered]:
            advise([f"{solver}: tasks with no answer score 0. There are {len(absent)}, such as {absent[0]}."])
    if report:
        report.write_text(as_html(manifest, grades), encoding="utf-8")


@app.command()
def disjoin(
    file: File,
    method: Annotated[Disjoining, typer.Option()],
    level: Annotated[int, typer.Option(help="split: 1 (easy) to 4. autoencoder: hidden neurons; fewer are harder.")],
    out: Folder,
    seed: Seed = 0,
    columns: Columns = None,
    exclude: Exclude = None,
    encoding: TextEncoding = None,
    sheet: SheetName = None,
    hidden_rows: HiddenRows = None,
    quotes: Quotes = None,
) -> None:
    """Write a table's records as two files with no variable in common, and the truth."""
    from linkage_bench import reid

    reid.disjoin(
        file,
        out,
        method=method,
        level=level,
        seed=seed,
        columns=columns or (),
        exclude=exclude or (),
        encoding=encoding,
        sheet=sheet,
        hidden_rows=hidden_rows,
        quotes=quotes,
    )


@app.command()
def validate(
    file: File,
    out: Folder,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Runs of each experiment.")] = 5,
    columns: Columns = None,
    exclude: Exclude = None,
    encoding: TextEncoding = None,
    sheet: SheetName = None,
    hidden_rows: HiddenRows = None,
    quotes: Quotes = None,
) -> None:
    """Repeat the paper's tables I and II on a table of numbers. Writes validation.png and validation.md."""
    from data_owner.reading import read_options
    from linkage_bench.reid import validation
    from linkage_bench.reid.tables import make_empty_folder, read_sheet
    from linkage_bench.reid.variables import complete_matrix

    table = read_sheet(file, read_options(encoding=encoding, sheet=sheet, hidden_rows=hidden_rows, quotes=quotes))
    values = complete_matrix(table, table.choose(columns or (), exclude or ()), "The validation")
    if len(values) < 100 or values.shape[1] < 2:
        raise InputError("The validation needs two columns or more, and 100 records, so that 1% of them is a rank.")
    make_empty_folder(out)
    experiments = validation.validate(values, seeds)
    validation.plot(experiments, out / "validation.png")
    tables = "\n\n".join(experiment.as_markdown() for experiment in experiments)
    (out / "validation.md").write_text(f"{tables}\n", encoding="utf-8")
    typer.echo(tables)
