"""Tasks about records and about variables, from a table of numbers or from invented people.

A `Puzzle` is a task in memory. Its rows are shuffled and its columns renamed, to keep its truth out of its files.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from linkage_bench.people import write_task
from linkage_bench.reid.arrays import Floats, standardise
from linkage_bench.reid.column_masks import add_noise
from linkage_bench.reid.disjoint import hidden_layer, split_columns
from linkage_bench.reid.methods import Disjoining
from linkage_bench.reid.suite.layout import PAIR_HEADERS, Pair
from linkage_bench.reid.tables import write_csv

Masker = Callable[[Floats, float, np.random.Generator], Floats]
Synthesizer = Callable[[Floats, int, np.random.Generator], Floats]

_INVENTED_VARIABLES = 12  # enough to halve into two tables that each still tell records apart
_HIDDEN_CAUSES = 3  # fewer make all variables alike; more weaken the correlations that solvers rely on
_PERSON_FIELDS = ("given_name", "surname")  # with more, every baseline finds everybody at any rate of errors


@dataclass(frozen=True)
class Puzzle:
    """`schema` is for Pivotlink's own linkage, where the tables have variables in common."""

    left: pl.DataFrame
    right: pl.DataFrame
    truth: Sequence[Pair]
    schema: str | None = None

    def write(self, folder: Path, truth: Path) -> None:
        """Write what a solver sees into `folder`, and the true pairs to the file `truth`."""
        folder.mkdir(exist_ok=True)
        for name, table in (("left.csv", self.left), ("right.csv", self.right)):
            write_csv(folder / name, table.columns, table.get_columns())
        if self.schema:
            (folder / "schema.toml").write_text(self.schema, encoding="utf-8")
        write_pairs(truth, self.truth)


def write_pairs(path: Path, pairs: Sequence[Pair]) -> None:
    """Write the pairs as CSV, sorted, so that their order gives nothing away."""
    write_csv(
        path, PAIR_HEADERS, [pl.Series([pair[side] for pair in sorted(pairs)], dtype=pl.String) for side in (0, 1)]
    )


def labels(prefix: str, count: int) -> list[str]:
    """Numbered names that say nothing: v1, v2 and so on."""
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def as_table(values: Floats, prefix: str) -> pl.DataFrame:
    """The values as a table whose columns have numbered names."""
    return pl.DataFrame(values, schema=labels(prefix, values.shape[1]), orient="row")


def hide_rows(table: pl.DataFrame, prefix: str, rng: np.random.Generator) -> tuple[pl.DataFrame, list[str]]:
    """The rows in random order, numbered as they then lie; and the ID that each of the given rows got."""
    order, ids = rng.permutation(table.height), labels(prefix, table.height)
    return table[order].insert_column(0, pl.Series("id", ids)), [ids[place] for place in order.argsort()]


def hide_columns(table: pl.DataFrame, prefix: str, rng: np.random.Generator) -> tuple[pl.DataFrame, list[str]]:
    """The same for columns. The rows are shuffled too, and get no ID."""
    order, names = rng.permutation(table.width), labels(prefix, table.width)
    hidden = table.select(pl.nth(int(at)).alias(name) for at, name in zip(order, names, strict=True))
    return hidden[rng.permutation(table.height)], [names[place] for place in order.argsort()]


def same_records(
    left: pl.DataFrame, right: pl.DataFrame, rng: np.random.Generator, schema: str | None = None
) -> Puzzle:
    """Row i of one table is row i of the other."""
    (left, left_ids), (right, right_ids) = hide_rows(left, "L", rng), hide_rows(right, "R", rng)
    return Puzzle(left, right, list(zip(left_ids, right_ids, strict=True)), schema)


def invent_table(records: int, rng: np.random.Generator) -> Floats:
    """Like incomes and taxes: skewed, each in its own unit, and correlated through a few hidden causes."""
    loadings = rng.dirichlet(np.full(_HIDDEN_CAUSES, 0.5), _INVENTED_VARIABLES).T
    causes = rng.standard_normal((records, _HIDDEN_CAUSES)) @ loadings
    scores = standardise(add_noise(causes, 0.3, rng)).scores
    skews, units = rng.uniform(0.1, 0.8, _INVENTED_VARIABLES), 10 ** rng.uniform(3, 5, _INVENTED_VARIABLES)
    return np.asarray(np.exp(scores * skews) * units).round()


def masked_records(masker: Masker, values: Floats, level: float, rng: np.random.Generator) -> Puzzle:
    """Match a table's records with those of its masked copy."""
    spreads = zip(labels("v", values.shape[1]), standardise(values).deviation.tolist(), strict=True)
    schema = "".join(f'{name} = {{ kind = "number", tolerance = {spread or 1} }}\n' for name, spread in spreads)
    return same_records(as_table(values, "v"), as_table(masker(values, level, rng), "v"), rng, f"[fields]\n{schema}")


def people(records: int, error_rate: float, rng: np.random.Generator) -> Puzzle:
    """Match two files of the same invented people, whose records have errors at this rate."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_task(
            folder,
            left=records,
            right=records,
            overlap=1,
            error_rate=error_rate,
            seed=int(rng.integers(2**63)),
            fields=_PERSON_FIELDS,
        )
        left, right, truth = (
            pl.read_csv(folder / f"{name}.csv", infer_schema=False, glob=False) for name in ("left", "right", "truth")
        )
        return Puzzle(left, right, truth.rows(), (folder / "schema.toml").read_text(encoding="utf-8"))


def disjoint_records(method: Disjoining, values: Floats, level: float, rng: np.random.Generator) -> Puzzle:
    """Match the records of two tables that have no variable in common."""
    if method is Disjoining.SPLIT:
        left, right = split_columns(values, int(level), rng)
    else:
        left, right = values, hidden_layer(values, int(level), rng)
    return same_records(as_table(left, "a"), as_table(right, "b"), rng)


def masked_variables(masker: Masker, values: Floats, level: float, rng: np.random.Generator) -> Puzzle:
    """Match a table's variables with those of its masked copy."""
    return _same_variables(values, masker(values, level, rng), rng)


def synthetic_variables(synthesizer: Synthesizer, values: Floats, noise: float, rng: np.random.Generator) -> Puzzle:
    """The synthetic table is made from a masked one. It has other records, and lacks a fifth of the variables."""
    values = rng.permutation(values, axis=0)[:, rng.permutation(values.shape[1])]
    masked = add_noise(values[:, : values.shape[1] - values.shape[1] // 5], noise, rng)
    return _same_variables(values, synthesizer(masked, len(values) * 3 // 2, rng), rng)


def _same_variables(left: Floats, right: Floats, rng: np.random.Generator) -> Puzzle:
    """Column i of `right` stems from column i of `left`. It is standardised, or its unit would give that away."""
    ours, our_names = hide_columns(as_table(left, "v"), "a", rng)
    theirs, their_names = hide_columns(as_table(standardise(right).scores, "v"), "b", rng)
    return Puzzle(ours, theirs, list(zip(our_names, their_names, strict=False)))
