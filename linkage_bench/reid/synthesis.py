"""From a user's table to a file of new records with its statistics."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import polars as pl

from linkage_bench.reid.arrays import generator
from linkage_bench.reid.generators.synthetic import exact_moments, latin_hypercube
from linkage_bench.reid.methods import Synthesis, method_named
from linkage_bench.reid.tables import claim_copy, read_sheet, write_csv
from linkage_bench.reid.variables import complete_matrix
from protocol.errors import InputError

SYNTHESIZERS = {Synthesis.EXACT_MOMENTS: exact_moments, Synthesis.LATIN_HYPERCUBE: latin_hypercube}

_MOST_CELLS = 50_000_000  # 400 MB for each copy of the table in memory


def synthesize(
    file: str | PathLike[str],
    out: str | PathLike[str],
    *,
    method: str,
    rows: int | None = None,
    seed: int | None = None,
    columns: Sequence[str] = (),
    exclude: Sequence[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write new records as CSV, by default as many as the table has. Returns notes, which name what is left out."""
    method = method_named(method, Synthesis)
    rng = generator(seed, "synthesize")
    table = read_sheet(Path(file), encoding, sheet)
    chosen = table.choose(columns, exclude)
    rows = len(table.rows) if rows is None else rows
    values = complete_matrix(table, chosen, method)
    if not 2 <= rows <= (most := _MOST_CELLS // len(chosen)):
        raise InputError(f"For a table of this width, --rows must be from 2 to {most:,}.")

    made = dict(zip(chosen, map(pl.Series, SYNTHESIZERS[method](values, rows, rng).T), strict=True))
    others = [at for at in range(len(table.headers)) if at not in made]
    notes = list(table.notes)
    if ids := [at for at in others if table.is_id(at) and at not in table.find(exclude)]:
        made |= dict.fromkeys(ids, pl.int_range(1, rows + 1, eager=True))
        notes.append(f"Numbered afresh from 1: {table.names(ids)}.")
    if dropped := [at for at in others if at not in made and table.headers[at]]:
        notes.append(f"Left out: {table.names(dropped)}.")
    headers = [table.headers[at] for at in sorted(made)]
    copy = claim_copy(Path(out), headers, rows, overwrite=overwrite, sparing=[Path(file)])
    return notes + write_csv(copy, headers, [made[at] for at in sorted(made)])
