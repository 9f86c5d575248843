"""The series of a suite and their levels; and one task with no common variables, from a whole table."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from data_owner.reading import read_options
from linkage_bench.reid.arrays import Floats, generator
from linkage_bench.reid.column_masks import (
    add_correlated_noise,
    add_noise,
    band_midpoints,
    swap_ranks,
)
from linkage_bench.reid.disjoint import SPLIT_LEVELS
from linkage_bench.reid.methods import Disjoining, Masking, method_named
from linkage_bench.reid.microaggregation import microaggregate, microaggregate_fuzzily
from linkage_bench.reid.suite import bibliographic, puzzles
from linkage_bench.reid.suite.layout import MANIFEST, TASKS, TRUTH, Manifest, Problem, Task
from linkage_bench.reid.suite.puzzles import Puzzle
from linkage_bench.reid.synthesis import SYNTHESIZERS
from linkage_bench.reid.tables import Sheet, for_other_tables, make_empty_folder, read_sheet
from linkage_bench.reid.variables import complete_matrix
from protocol.errors import InputError
from protocol.schema import MAX_FIELDS

LEAST_RECORDS, MOST_RECORDS = 50, 2000  # the baselines compare every pair
LEAST_VARIABLES = 4  # so that each half of a split table has two
MOST_REPEATS = 100  # more repeats steady the means, and multiply the suite's size

# Shared structure finds about as many partners in a large file as in a small one, so a large one would score 0.
_DISJOINT_RECORDS = 100
_INVENTED = "invented"


class _Series(NamedTuple):
    problem: Problem
    name: str
    levels: Sequence[float]
    make: Callable[[float, np.random.Generator], Puzzle]


def write_suite(
    out: str | PathLike[str],
    *,
    table: str | PathLike[str] | None = None,
    columns: Sequence[str] = (),
    exclude: Sequence[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    hidden_rows: str | None = None,
    quotes: str | None = None,
    citations: str | PathLike[str] | None = None,
    catalogues: tuple[str | PathLike[str], str | PathLike[str]] | None = None,
    records: int = 500,
    repeats: int = 3,
    seed: int = 0,
) -> None:
    """Write graded tasks of all five kinds to `out`/tasks, and their truth to `out`/truth.

    Whichever of `table`, `citations` and `catalogues` is not given is invented.
    """
    if not LEAST_RECORDS <= records <= MOST_RECORDS or not 1 <= repeats <= MOST_REPEATS:
        raise InputError(f"--records goes from {LEAST_RECORDS} to {MOST_RECORDS:,}, and --repeats to {MOST_REPEATS}.")
    if table is None and (columns or exclude or encoding or sheet):
        raise InputError("--columns, --exclude, --encoding and --sheet are for a table. Name it with --table.")
    options = read_options(encoding=encoding, sheet=sheet, hidden_rows=hidden_rows, quotes=quotes)
    rng = generator(seed, "sources")
    if table is None:
        values = puzzles.invent_table(records, rng)
    else:
        values = _numbers_of(read_sheet(Path(table), options), columns, exclude)
    invented = bibliographic.invent_catalogues(records, rng)
    others = for_other_tables(options)
    works = bibliographic.read_catalogues(Path(catalogues[0]), Path(catalogues[1]), others) if catalogues else invented
    cited = (
        bibliographic.read_citations(Path(citations), others)
        if citations
        else bibliographic.cite(pl.concat(invented), rng)
    )
    every_series = [
        *_numeric_series(values, min(records, len(values))),
        _Series(Problem.RECORDS, "people", (0.2, 0.5, 0.8, 1), partial(puzzles.people, records)),
        _Series(
            Problem.DECOMPOSITION, "damage", (0, 0.3, 0.6, 1), partial(bibliographic.decomposition, cited, records)
        ),
        _Series(Problem.SCHEMAS, "changes", (0, 1, 2, 4), partial(bibliographic.schemas, works, records)),
    ]

    folder, tasks = Path(out), []
    make_empty_folder(folder)
    for part in (TASKS, TRUTH):
        (folder / part).mkdir()
    for series in sorted(every_series, key=lambda series: list(Problem).index(series.problem)):
        for level, repeat in product(series.levels, range(1, repeats + 1)):
            name = f"{series.problem}_{series.name}_{level:g}_{repeat}"
            series.make(level, generator(seed, name)).write(folder / TASKS / name, folder / TRUTH / f"{name}.csv")
            tasks.append(Task(name=name, problem=series.problem, series=series.name, level=level))
    sources = {
        "table": Path(table).name if table else _INVENTED,
        "citations": Path(citations).name if citations else _INVENTED,
        "catalogues": " and ".join(Path(path).name for path in catalogues) if catalogues else _INVENTED,
    }
    manifest = Manifest(sources=sources, tasks=tasks)
    (folder / TASKS / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")


def _numbers_of(table: Sheet, columns: Sequence[str], exclude: Sequence[str]) -> Floats:
    values = complete_matrix(table, table.choose(columns, exclude), "The suite")
    if len(values) < LEAST_RECORDS or not LEAST_VARIABLES <= values.shape[1] <= MAX_FIELDS:
        raise InputError(
            f"The suite needs at least {LEAST_RECORDS} records of {LEAST_VARIABLES} to {MAX_FIELDS} numbers each, and "
            f"{table.path} gives {len(values):,} of {values.shape[1]}. Choose with --columns, or name another table."
        )
    return values


def _numeric_series(values: Floats, records: int) -> Iterator[_Series]:
    def sampled(
        make: Callable[[Floats, float, np.random.Generator], Puzzle], count: int = records
    ) -> Callable[[float, np.random.Generator], Puzzle]:
        return lambda level, rng: make(rng.choice(values, count, replace=False), level, rng)

    top = records.bit_length() - 2  # the last level that leaves two bands
    maskings: dict[Masking, tuple[puzzles.Masker, Sequence[float]]] = {
        Masking.NOISE: (add_noise, (0.1, 0.25, 0.5, 1)),
        Masking.CORRELATED_NOISE: (add_correlated_noise, (0.1, 0.25, 0.5, 1)),
        Masking.RANK_SWAP: (swap_ranks, (4, 8, 16, 32)),
        Masking.MICROAGGREGATE: (lambda table, k, _: microaggregate(table, int(k)), (2, 3, 5, 10)),
        Masking.FUZZY_MICROAGGREGATE: (lambda table, k, rng: microaggregate_fuzzily(table, int(k), rng), (2, 3, 5, 10)),
        Masking.RECODE: (lambda table, steps, _: band_midpoints(table, int(steps)), range(top - 3, top + 1)),
    }
    for method, (masker, levels) in maskings.items():
        yield _Series(Problem.RECORDS, method, levels, sampled(partial(puzzles.masked_records, masker)))

    sizes = sorted({1, 2, 3, values.shape[1] // 2}, reverse=True)
    for way, levels in ((Disjoining.SPLIT, range(1, SPLIT_LEVELS + 1)), (Disjoining.AUTOENCODER, sizes)):
        make = sampled(partial(puzzles.disjoint_records, way), min(records, _DISJOINT_RECORDS))
        yield _Series(Problem.DISJOINT, way, levels, make)

    noises = (0.1, 0.5, 1.5, 4)
    yield _Series(Problem.VARIABLES, Masking.NOISE, noises, sampled(partial(puzzles.masked_variables, add_noise)))
    for name, synthesizer in SYNTHESIZERS.items():
        yield _Series(Problem.VARIABLES, name, noises, sampled(partial(puzzles.synthetic_variables, synthesizer)))


def disjoin(
    file: str | PathLike[str],
    out: str | PathLike[str],
    *,
    method: str,
    level: int,
    seed: int = 0,
    columns: Sequence[str] = (),
    exclude: Sequence[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    hidden_rows: str | None = None,
    quotes: str | None = None,
) -> None:
    """Write left.csv and right.csv, which hold the table's records with no variable in common, and truth.csv."""
    method = method_named(method, Disjoining)
    options = read_options(encoding=encoding, sheet=sheet, hidden_rows=hidden_rows, quotes=quotes)
    table = read_sheet(Path(file), options)
    values = complete_matrix(table, table.choose(columns, exclude), method)
    if values.shape[1] < 2:
        raise InputError(f"{method} needs at least two columns of numbers. Name them with --columns.")
    if not 1 <= level <= (most := SPLIT_LEVELS if method is Disjoining.SPLIT else values.shape[1]):
        raise InputError(f"For {method} on this table, --level must be from 1 to {most}.")
    rng = generator(seed, "disjoin")
    make_empty_folder(Path(out))
    puzzles.disjoint_records(method, values, level, rng).write(Path(out), Path(out) / "truth.csv")
