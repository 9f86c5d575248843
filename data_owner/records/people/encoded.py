"""From a file's encoded rows to its people and their variants."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.records.people.grouping import People, group_rows
from data_owner.records.people.variants import choose_variants
from data_owner.records.reading import Input, Precedent
from data_owner.records.schemes import Filters
from data_owner.reporting import Caution, Note
from protocol.errors import InputError

_ROWS_NAMED = 5
_STRAY_SHARE = 0.01  # of the rows; a sound register has a few under the wrong number, and they link on their own


@dataclass(frozen=True, repr=False)
class EncodedRows:
    """A file's `rows` as `group_rows` takes them, and the `precedent` that it sets for later files.

    `filters` has one for each row without a `reason`, and then the short forms. `short_sources` gives the place in
    `filters` of each short form's row. A person is to have at most `max_variants` of them.
    """

    path: Input
    rows: pl.DataFrame
    filters: Filters
    notes: list[str]
    max_variants: int = 1
    short_sources: NDArray[np.uint32] = field(default_factory=lambda: np.zeros(0, np.uint32))
    precedent: Mapping[str, Precedent] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class EncodedFile:
    """A file's people, numbered from 0, and their variants.

    The IDs are distinct. `row_people[i]` is the person of `ids[i]`, and `id_rows[i]` counts the rows with that ID.
    `people[i]` is the person of `filters[i]`, and never decreases. `labels[p]` is what the ref of person p is made
    from. `rows` counts the rows that were read, and `set_aside` has the columns row and reason. No note holds a cell
    value.
    """

    ids: pl.Series
    filters: NDArray[np.uint8]
    set_aside: pl.DataFrame
    notes: list[str]
    people: NDArray[np.uint32]
    row_people: NDArray[np.uint32]
    id_rows: pl.Series
    labels: pl.Series
    rows: int


@dataclass
class RowTally:
    """How many rows share some trait, and the first few of them."""

    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, rows: pl.Series) -> None:
        """Count these row numbers too."""
        self.count += len(rows)
        self.first += rows.head(_ROWS_NAMED - len(self.first)).to_list()

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.first))
        more = f" and {self.count - len(self.first):,} more" if self.count > len(self.first) else ""
        return f"row {listed}" if self.count == 1 else f"rows {listed}{more}"


def as_people(encoded: EncodedRows, *, is_part: bool = False) -> EncodedFile:
    """Group a file's rows as `group_rows` does, and choose each person's variants."""
    people, filters, most = group_rows(encoded.rows, is_part=is_part), encoded.filters, encoded.max_variants
    if people.labels.is_empty():
        refuse_all_set_aside(encoded.path, people.rows["reason"])
    owners = people.of_rows(encoded.rows["reason"].is_null())
    whole, owners = len(owners), np.concatenate([owners, owners[encoded.short_sources]])
    chosen, crowded = choose_variants(filters, owners, whole, most)
    if not np.array_equal(chosen, np.arange(len(filters))):
        filters = filters.take(chosen, axis=0)
    notes = [*encoded.notes, *notes_on_people(people, crowded if most == 1 else 0)]
    return _encoded_file(people, filters, owners[chosen], notes)


def refuse_all_set_aside(path: Input, reasons: pl.Series) -> None:
    """Stop at a file whose rows are all set aside, for these reasons."""
    counts = "; ".join(f"{reason} ({count:,})" for reason, count in Counter(reasons).most_common())
    raise InputError(
        f"Every row of {path} is set aside: {counts}. Check that it has the agreed content.",
        code="all-set-aside",
        path=path,
    )


def on_separated(people: People, consequence: str) -> Iterator[Note]:
    """A remark on the rows whose person value was not believed. It is a warning only if they are many."""
    if count := len(people.separated):
        tally = RowTally()
        tally.add(people.separated)
        yield (Caution if count > _STRAY_SHARE * people.rows.height else Note)(
            f"Rows whose person value is a placeholder, or is shared with somebody plainly different: {count:,} "
            f"({tally}). {consequence} Correct those values, or leave them blank.",
            code="not-one-person",
        )


def notes_on_people(people: People, with_one_of_several: int) -> Iterator[str]:
    """What is said of the grouping, and of how many people had several variants where the project takes one."""
    yield from on_separated(people, "Each is taken as a person of its own, or set aside if its ID is shared too.")
    if with_one_of_several:
        yield Note(
            f"People whose rows differ: {with_one_of_several:,}. This project takes one variant of a person, as "
            "encoding 1 does, so only the commonest complete row is sent. Former names and addresses do not count.",
            code="one-variant",
        )


def _encoded_file(people: People, filters: Filters, owners: NDArray[np.int64], notes: list[str]) -> EncodedFile:
    kept = people.rows.drop_nulls("person").select("id", "person", rows=pl.lit(1, pl.UInt32))
    if kept.height > len(people.labels):  # only the rows of one person can share an ID
        kept = kept.group_by("id", "person", maintain_order=True).sum()
    return EncodedFile(
        ids=kept["id"],
        filters=filters,
        set_aside=people.rows.drop_nulls("reason").select("row", pl.col("reason").cast(pl.String)),
        notes=notes,
        people=owners.astype(np.uint32),
        row_people=kept["person"].cast(pl.UInt32).to_numpy(),
        id_rows=kept["rows"],
        labels=people.labels,
        rows=people.rows.height,
    )
