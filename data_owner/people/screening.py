"""Which rows are fit to link. The others are set aside with a reason; a repeated ID stops the run."""

from enum import StrEnum
from functools import reduce
from operator import and_

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.cleaning import has_enough
from data_owner.columns.mapping import MappedTable
from data_owner.messages.remedies import ROW_NUMBERS
from data_owner.reading import RawBatch
from protocol.errors import InputError
from protocol.schema import Schema
from protocol.wire import count_set_bits

_HASHED_AT_ONCE = 20_000  # so many filters are Python objects at a time
TOTALS_LABEL = r"(?i)^(?:(?:grand |sub)?totals?|sum|summe|gesamt|totaal|totale):?$"


class Reason(StrEnum):
    """Why a row is set aside, as the owner reads it."""

    HEADER = "repeats the header"
    TOTALS = "a row of totals"
    SHIFTED = "more cells than the header"
    NO_ID = "no ID"
    NO_REQUIRED = "a required field is missing"
    TOO_LITTLE = "too little to link on"
    TOO_FEW_BITS = "too little to link on: the filter has too few bits set"
    TOO_MANY_BITS = "too much to encode: the filter has too many bits set"
    SHARED_ID = "an ID that plainly different people share"


# The cells of such a row are not its fields' values, so they say nothing of how well a column reads.
MISPLACED = (Reason.HEADER, Reason.TOTALS, Reason.SHIFTED)
# Such a row is somebody's record, but gives no filter.
UNENCODABLE = (Reason.NO_REQUIRED, Reason.TOO_LITTLE, Reason.TOO_FEW_BITS, Reason.TOO_MANY_BITS)


def can_identify(values: pl.DataFrame, schema: Schema) -> pl.Series:
    """Whether each row of cleaned values has every required field, and enough to identify a person."""
    required = (pl.col(name).is_not_null() for name, spec in schema.fields.items() if spec.required)
    return values.select(pl.all_horizontal(pl.lit(has_enough(values, schema)), *required)).to_series()


def judge_rows(
    batch: RawBatch, values: pl.DataFrame, is_enough: pl.Series, table: MappedTable, required: list[str]
) -> pl.DataFrame:
    """The columns `row`, `reason` (null if fit) and `id` (null for a footer or the like, which is nobody's record)."""
    ids = batch.rows["id"]
    headed = (
        batch.cells[field].str.starts_with(table.headers_of(field)[0])
        for field in values.columns
        if table.headers_of(field)
    )
    is_header = reduce(and_, headed) if table.id_header == ROW_NUMBERS else (ids == table.id_header) & next(headed)
    is_totals = ids.str.contains(TOTALS_LABEL)
    is_empty = values.select(pl.all_horizontal(pl.all().is_null())).to_series()
    lacks_required = values.select(pl.any_horizontal(False, pl.col(required).is_null())).to_series()
    reasons = _first_reason(
        {
            Reason.HEADER: is_header,
            Reason.TOTALS: is_totals,
            Reason.SHIFTED: batch.rows["spare"] > 0,
            Reason.NO_ID: ids.is_null(),
            Reason.NO_REQUIRED: lacks_required & ~is_empty,
            Reason.TOO_LITTLE: ~is_enough,
        }
    )
    if "person" in batch.rows.columns:
        is_empty &= batch.rows["person"].is_null()
    is_nobody = (is_header | is_totals | is_empty).fill_null(False)
    return pl.DataFrame({"row": batch.rows["row"], "reason": reasons, "id": ids.set(is_nobody, None)})


def judge_filters(filters: NDArray[np.uint8], least: int, most: int) -> pl.Series:
    """A reason for each filter that the linkage unit would refuse, or that could match nothing."""
    set_bits = pl.Series(count_set_bits(filters))
    return _first_reason({Reason.TOO_FEW_BITS: set_bits < max(least, 1), Reason.TOO_MANY_BITS: set_bits > most})


def count_repeated(filters: NDArray[np.uint8]) -> int:
    """How many records have the same filter as another."""
    parts = np.array_split(filters, 1 + len(filters) // _HASHED_AT_ONCE)
    hashes = (pl.Series(part.view(f"V{part.shape[1]}").ravel().tolist(), dtype=pl.Binary).hash() for part in parts)
    return count_equal(pl.concat(hashes))


def count_equal(hashes: pl.Series) -> int:
    """How many of the hashes are equal to another. Sorting them takes less time and memory than a hash table."""
    ordered = hashes.sort()
    return int((ordered.eq_missing(ordered.shift(1)) | ordered.eq_missing(ordered.shift(-1))).sum())


def refuse_repeated_ids(rows: pl.DataFrame) -> None:
    """Of two people under one ID, the result could not say which was meant."""
    records = rows.drop_nulls("id")
    if not count_equal(records["id"].hash()):  # which is quicker to see than that the IDs differ
        return
    if repeats := records.height - records["id"].n_unique():
        second, repeated = records.filter(~pl.col("id").is_first_distinct()).select("row", "id").row(0)
        first = records.filter(pl.col("id") == repeated)["row"][0]
        others = f" ({repeats:,} rows repeat an ID)" if repeats > 1 else ""
        raise InputError(
            f"Row {second} has a repeated ID, the same as in row {first}{others}.",
            code="repeated-id",
            rows=(first, second),
            repeats=repeats,
        )


def _first_reason(applies: dict[Reason, pl.Series]) -> pl.Series:
    choices = (pl.when(rows).then(pl.lit(reason.value, pl.Enum(Reason))) for reason, rows in applies.items())
    return pl.select(pl.coalesce(choices)).to_series()
