"""Finding the duplicates in one file. Nothing here sends anything."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Unpack

from data_owner.advice import PYTHON
from data_owner.output.destinations import DUPLICATES, Destination, files_among
from data_owner.reporting import ignore

if TYPE_CHECKING:
    import polars as pl

    from data_owner.records.reading import Reading, Records, SchemaSource


@dataclass(frozen=True, kw_only=True)
class Duplicates:
    """What `dedupe` found. `rows` has the columns `id` and `person`, and a row for each ID.

    `merged` counts the people who were put together from several rows, or from several values of the person column.
    `false_merge_share` is None without any. `undecided` counts the pairs of people who may be one and were left apart,
    and `relatives` those who look like twins, or like a parent and child of one name.
    """

    rows: "pl.DataFrame" = field(repr=False, compare=False)
    people: int
    merged: int
    false_merge_share: float | None
    undecided: int
    relatives: int


@PYTHON.advising()
def dedupe(
    file: "Records",
    *,
    schema: "SchemaSource",
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    on_note: Callable[[str], None] = ignore,
    **reading: "Unpack[Reading]",
) -> Duplicates:
    """Find which rows of `file` are one person and, given `out`, write `id,person` there.

    People are numbered in the order of their first rows, so a label shows nothing of any cell.
    """
    # These load the table library, which `status` and `delete` can do without.
    import polars as pl

    from data_owner.duplicates.rows import read_rows
    from data_owner.duplicates.search import find_duplicates
    from data_owner.output.tables import write_table_or_spare
    from data_owner.records.reading import as_input, load_schema, read_options

    records, options, tell = as_input(file), read_options(**reading), PYTHON.notes(on_note)
    inputs = files_among(records, schema)
    destination = None if out is None else Destination.claim(out, DUPLICATES, overwrite=overwrite, sparing=inputs)
    agreed = load_schema(schema)
    read = read_rows(records, agreed, options)
    before = read.ids["person"].n_unique()
    found = find_duplicates(read.values, read.holders, int(read.ids["person"].to_numpy().max()) + 1, agreed)

    groups = read.ids.with_columns(group=pl.Series(found.groups).gather(read.ids["person"])).with_row_index()
    rows = groups.select("id", person=pl.format("P{}", pl.col("index").min().over("group").rank("dense")))
    sizes = groups.unique("person")["group"].unique_counts()
    for note in *read.notes, *found.notes:
        tell(note)
    for note in write_table_or_spare(rows, destination) if destination else ():
        tell(note)
    return Duplicates(
        rows=rows,
        people=len(sizes),
        merged=int((sizes > 1).sum()),
        false_merge_share=found.wrong / (before - len(sizes)) if before > len(sizes) else None,
        undecided=found.undecided,
        relatives=found.relatives,
    )
