"""From a user's table to a file of new records with its statistics."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import rankdata

from data_owner.reading import read_options
from linkage_bench.reid.arrays import (
    Floats,
    correlations,
    generator,
    principal_axes,
    square_root,
    standardise,
)
from linkage_bench.reid.methods import Synthesis, method_named
from linkage_bench.reid.tables import claim_copy, read_sheet, write_csv
from linkage_bench.reid.variables import complete_matrix
from protocol.errors import InputError

_MOST_CELLS = 50_000_000  # 400 MB for each copy of the table in memory
_REFINEMENTS = 20  # bounds the time spent on correlations that cannot be reached
_CLOSE_ENOUGH = 0.002  # the error at which refining stops; a smaller one takes more rounds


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
    hidden_rows: str | None = None,
    quotes: str | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write new records as CSV, by default as many as the table has. Returns notes, which name what is left out."""
    method = method_named(method, Synthesis)
    rng = generator(seed, "synthesize")
    options = read_options(encoding=encoding, sheet=sheet, hidden_rows=hidden_rows, quotes=quotes)
    table = read_sheet(Path(file), options)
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


def exact_moments(values: Floats, rows: int, rng: np.random.Generator) -> Floats:
    """The same means and sample covariances, in time linear in the records.

    Random columns are made exactly uncorrelated, then stretched along the table's principal axes. Working from the
    standardised records, never from their covariance matrix, keeps every digit if that is singular or badly scaled.
    """
    scores, mean, deviation = standardise(values)
    _, lengths, axes = principal_axes(scores)
    if rows <= len(lengths):
        raise InputError(
            f"The table varies in {len(lengths)} independent directions, so no fewer than {len(lengths) + 1} records "
            "can have its covariances. Raise --rows."
        )
    spreads = lengths * np.sqrt((rows - 1) / (len(values) - 1))
    return np.asarray(mean + deviation * (_uncorrelated(rows, len(lengths), rng) * spreads @ axes))


def latin_hypercube(values: Floats, rows: int, rng: np.random.Generator) -> Floats:
    """One value from each of `rows` equally likely strata of each column, ordered to keep the rank correlations.

    The order is that of correlated normal scores (Iman and Conover). Their correlations are then corrected, round
    by round, by what the result still lacks.
    """
    places = (np.arange(len(values)) + 0.5) / len(values)
    margins = np.column_stack(
        [np.interp((np.arange(rows) + rng.random(rows)) / rows, places, np.sort(column)) for column in values.T]
    )
    margin_ranks = rankdata(margins, axis=0)
    wanted = correlations(rankdata(values, axis=0))
    width = values.shape[1]
    normal = _uncorrelated(rows, width, rng) if rows > width else rng.standard_normal((rows, width))

    aim, best, least_error = wanted, margins, np.inf
    for _ in range(_REFINEMENTS):
        order = (normal @ square_root(aim)).argsort(axis=0).argsort(axis=0)
        lacking = wanted - correlations(np.take_along_axis(margin_ranks, order, axis=0))
        if (error := np.abs(np.triu(lacking, 1)).max()) < least_error:
            best, least_error = np.take_along_axis(margins, order, axis=0), error
        if error < _CLOSE_ENOUGH:
            break
        aim = aim + lacking
    return rng.permutation(best)


def _uncorrelated(rows: int, width: int, rng: np.random.Generator) -> Floats:
    """Orthonormal columns that are orthogonal to a constant too, and so have mean 0."""
    return np.linalg.qr(np.column_stack([np.ones(rows), rng.standard_normal((rows, width))])).Q[:, 1:]


SYNTHESIZERS = {Synthesis.EXACT_MOMENTS: exact_moments, Synthesis.LATIN_HYPERCUBE: latin_hypercube}
