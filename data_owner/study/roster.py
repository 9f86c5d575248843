"""The roster: every row that an owner has in a study, with all that is needed to revise it without the file.

It is a table with these columns.

| Column | Holds |
| --- | --- |
| `id`, `person` | The row's ID and its person value, which is null if it has none |
| `reason` | Null, or why the row could not be encoded. Such a row still shares the key of its person |
| `filter`, `short_forms` | The row's encodings, from which its person's variants are chosen |
| the `SKETCHES` | What shows that two rows under one person value or ID are different people |
| `traces` | What an export holds its cells against. It is null for a row from version 1 of the tables |
| `ref` | The ref of the row's person. It is null while no row of that person could be encoded |

A study that does not stand keeps only the columns `FOR_EXPORTS`.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.records.people.encoded import EncodedRows
from data_owner.records.people.sketches import SKETCHES
from data_owner.records.people.traces import TRACES
from data_owner.records.people.variants import choose_variants
from data_owner.records.screening import Reason

ROSTER = pl.Schema(
    {
        "id": pl.String(),
        "person": pl.String(),
        "reason": pl.String(),
        "filter": pl.Binary(),
        "short_forms": pl.List(pl.Binary()),
        **dict.fromkeys(SKETCHES, pl.UInt64()),
        "traces": TRACES,
        "ref": pl.Binary(),
    }
)
FOR_EXPORTS = ("id", *SKETCHES, "traces", "ref")


def as_roster(encoded: EncodedRows) -> pl.DataFrame:
    """A file's rows in the roster's columns, with `row` beside them and no ref yet."""
    filters, whole = as_binary(encoded.filters), len(encoded.filters) - len(encoded.short_sources)
    short_forms = pl.DataFrame(
        {"at": pl.Series(encoded.short_sources, dtype=pl.UInt32), "short_forms": filters.slice(whole)}
    )
    is_encoded = pl.col("reason").is_null()
    rows = encoded.rows.with_columns(at=pl.when(is_encoded).then(is_encoded.cum_sum() - 1))
    rows = rows.with_columns(filter=filters.gather(rows["at"]))
    rows = rows.join(short_forms.group_by("at").agg("short_forms"), on="at", how="left", maintain_order="left")
    return completed(rows).with_columns(rows["row"]).select("row", *ROSTER)


def completed(rows: pl.DataFrame) -> pl.DataFrame:
    """The roster's columns of these rows, with null in those that they lack."""
    return rows.select(
        (pl.col(name) if name in rows.columns else pl.lit(None)).cast(kind).alias(name) for name, kind in ROSTER.items()
    )


def as_screened(rows: pl.DataFrame) -> pl.DataFrame:
    """Numbered rows of a roster, as `group_rows` takes them."""
    screened = rows.select("row", "id", pl.col("reason").cast(pl.Enum(Reason)), "person", *SKETCHES)
    return screened if rows["person"].count() else screened.drop("person")


def variants_of(rows: pl.DataFrame, most: int) -> tuple[pl.DataFrame, int]:
    """The `ref` and `filter` of each variant of these rows' people, by ref, and how many had more than `most`."""
    whole = rows.drop_nulls(["ref", "filter"])
    short = whole.select("ref", filter="short_forms").filter(pl.col("filter").list.len() > 0).explode("filter")
    candidates = pl.concat([whole.select("ref", "filter"), short])
    if candidates.is_empty():
        return candidates, 0
    people = candidates["ref"].rank("dense").cast(pl.Int64).to_numpy() - 1
    chosen, crowded = choose_variants(as_bytes(candidates["filter"]), people, whole.height, most)
    return candidates[chosen], crowded


def as_bytes(column: pl.Series) -> NDArray[np.uint8]:
    """A Binary column whose values are of one length, with a row of bytes for each. It must not be empty."""
    return column.bin.reinterpret(dtype=pl.Array(pl.UInt8, len(column[0]))).to_numpy()


def as_binary(rows: NDArray[np.uint8]) -> pl.Series:
    """The reverse of `as_bytes`."""
    return pl.Series(rows.ravel()).reshape((len(rows), rows.shape[1])).arr.to_list().cast(pl.Binary)


def among(column: str, values: pl.Series) -> pl.Expr:
    """Whether the column has one of these values. A null is among none."""
    return pl.col(column).is_in(values.drop_nulls().implode()).fill_null(False)
