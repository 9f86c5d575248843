"""`linkage-bench mask` and `synthesize`: a protected copy of a table."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from linkage_bench.reid.methods import Masking, Synthesis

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
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a file though it is no earlier copy.")]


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
        overwrite=overwrite,
    )
    advise(notes)


def advise(notes: Iterable[str]) -> None:
    """Print the notes on standard error, so that they stay out of piped output."""
    for note in notes:
        typer.echo(note, err=True)
