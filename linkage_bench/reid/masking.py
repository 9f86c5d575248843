"""From a user's table to a masked copy, with the same header and the same order of rows."""

import math
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from data_owner.reading import read_options
from linkage_bench.reid.arrays import generator
from linkage_bench.reid.column_masks import Hierarchy, add_correlated_noise, add_noise, band_ends, donors, widest_swap
from linkage_bench.reid.methods import Masking, method_named
from linkage_bench.reid.microaggregation import microaggregate, microaggregate_fuzzily
from linkage_bench.reid.tables import Sheet, claim_copy, for_other_tables, read_sheet, write_csv
from linkage_bench.reid.variables import Variable, as_matrix, read_variables
from protocol.errors import InputError

_MOST_NOISE = 1000  # standard deviations: nothing of the data is left long before, so more is a slip
_MOST_LEVELS = 64  # far deeper than a hierarchy goes, so more is a slip


def mask(
    file: str | PathLike[str],
    out: str | PathLike[str],
    *,
    method: str,
    level: float,
    seed: int | None = None,
    columns: Sequence[str] = (),
    exclude: Sequence[str] = (),
    categorical: Sequence[str] = (),
    hierarchies: Sequence[str | PathLike[str]] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    hidden_rows: str | None = None,
    quotes: str | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write a masked copy of a table as CSV. Returns notes, which name whatever is left as it was."""
    method = method_named(method, Masking)
    _check_level(method, level)
    if hierarchies and method is not Masking.RECODE:
        raise InputError("--hierarchy goes with --method recode only.")
    rng = generator(seed, "mask")
    options = read_options(encoding=encoding, sheet=sheet, hidden_rows=hidden_rows, quotes=quotes)
    table, inputs = read_sheet(Path(file), options), map(Path, [file, *hierarchies])
    copy = claim_copy(Path(out), table.headers, len(table.rows), overwrite=overwrite, sparing=inputs)

    trees = [Hierarchy(Path(path), int(level), for_other_tables(options)) for path in hierarchies]
    masked: dict[int, pl.Series] = {}
    for tree in trees:
        for at in table.find([tree.header]):
            if at in masked:
                raise InputError(f"Two hierarchies are for {table.name(at)}. Give one --hierarchy for each column.")
            masked[at] = tree.recode(table, at)
    if excluded := sorted(masked.keys() & set(table.find(exclude))):
        raise InputError(f"--exclude names {table.names(excluded)}, and so does a --hierarchy. Drop one of them.")
    unchanged = {at: int((cells == table.columns[at]).sum()) for at, cells in masked.items()}
    chosen = table.choose(columns or [tree.header for tree in trees], exclude)
    variables = read_variables(table, [at for at in chosen if at not in masked], table.find(categorical))
    if variables:
        for variable, cells in zip(variables, _mask(table, variables, method, level, rng), strict=True):
            before = pl.Series(variable.values) if cells.dtype.is_float() else variable.cells
            unchanged[variable.position] = int((cells == before).filter(np.isfinite(variable.values)).sum())
            masked[variable.position] = cells

    notes = table.notes + _caveats(table, variables, method, unchanged)
    return notes + write_csv(copy, table.headers, [masked.get(at, old) for at, old in enumerate(table.columns)])


def _check_level(method: Masking, level: float) -> None:
    is_whole = math.isfinite(level) and level == int(level)
    match method:
        case Masking.NOISE | Masking.CORRELATED_NOISE:
            fits = 0 < level <= _MOST_NOISE
            meaning = f"a share of the standard deviation, above 0 and up to {_MOST_NOISE:,}, such as 0.1"
        case Masking.RANK_SWAP:
            fits, meaning = 0 < level <= 100, "a percentage of the records, above 0 and up to 100"
        case Masking.MICROAGGREGATE | Masking.FUZZY_MICROAGGREGATE:
            fits, meaning = is_whole and level >= 2, "the least size of a group: a whole number, 2 or more"
        case Masking.RECODE:
            fits = is_whole and 1 <= level <= _MOST_LEVELS
            meaning = f"the steps up the hierarchy: a whole number from 1 to {_MOST_LEVELS}"
    if not fits:
        raise InputError(f"For {method}, --level is {meaning}.")


def _mask(
    table: Sheet, variables: list[Variable], method: Masking, level: float, rng: np.random.Generator
) -> list[pl.Series]:
    if method in (Masking.MICROAGGREGATE, Masking.FUZZY_MICROAGGREGATE) and level > len(table.rows):
        raise InputError(f"{table.path} has {len(table.rows):,} records, too few for one group. Lower --level.")
    match method:
        case Masking.RANK_SWAP:
            return [_swapped(table, variable, level, rng) for variable in variables]
        case Masking.RECODE:
            return [_banded(variable, int(level)) for variable in variables]
        case Masking.MICROAGGREGATE:
            return _microaggregated(variables, int(level))
        case Masking.FUZZY_MICROAGGREGATE:
            values = microaggregate_fuzzily(as_matrix(table, variables, method), int(level), rng)
        case Masking.NOISE | Masking.CORRELATED_NOISE:
            add = add_noise if method is Masking.NOISE else add_correlated_noise
            values = add(as_matrix(table, variables, method), level, rng)
    return [pl.Series(column) for column in values.T]


def _swapped(table: Sheet, variable: Variable, percent: float, rng: np.random.Generator) -> pl.Series:
    """Cells move as text, so each keeps its spelling."""
    present = int(np.isfinite(variable.values).sum())
    if present > 1 and not widest_swap(present, percent):
        raise InputError(
            f"{table.name(variable.position)} has {present:,} values, and {percent:g}% of them is less than one rank, "
            f"so none could move. Raise --level to {math.ceil(10_000 / present) / 100:g} or more."
        )
    return variable.cells.gather(donors(variable.values, percent, rng))


def _banded(variable: Variable, level: int) -> pl.Series:
    least, greatest = (variable.cells.gather(ends) for ends in band_ends(variable.values, level))
    bands = ("[" + least + " to " + greatest + "]").zip_with(least != greatest, least)
    return bands.zip_with(pl.Series(np.isfinite(variable.values)), variable.cells)


def _microaggregated(variables: list[Variable], k: int) -> list[pl.Series]:
    categorical = [at for at, variable in enumerate(variables) if not variable.is_numeric]
    centres = microaggregate(np.column_stack([variable.values for variable in variables]), k, categorical)
    columns = [pl.Series(column) for column in centres.T]
    for at in categorical:
        columns[at] = variables[at].cells.drop_nulls().unique().sort().gather(columns[at].fill_nan(None).cast(int))
    return columns


def _caveats(table: Sheet, variables: list[Variable], method: Masking, unchanged: dict[int, int]) -> list[str]:
    notes = []
    if copied := [at for at, cells in enumerate(table.columns) if at not in unchanged and cells.count()]:
        notes.append(f"Not masked, and copied as given: {table.names(copied)}.")
    if text := [variable.position for variable in variables if not variable.is_numeric]:
        notes.append(f"Masked as categories: {table.names(text)}.")
    if same := [f"{count:,} in {table.name(at)}" for at, count in unchanged.items() if count]:
        notes.append(f"Of {len(table.rows):,} cells a column, these hold the same value as before: {', '.join(same)}.")
    if blank := [variable.position for variable in variables if np.isnan(variable.values).any()]:
        in_group = ", so a record may differ from the rest of its group" if method is Masking.MICROAGGREGATE else ""
        notes.append(f"Missing values stay missing{in_group}: {table.names(blank)}.")
    return notes
