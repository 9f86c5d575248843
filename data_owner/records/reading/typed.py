"""Tables whose cells have types, written out as the text that a CSV file would hold."""

from collections.abc import Callable, Collection, Iterator, Sequence
from decimal import Decimal

import polars as pl

from data_owner.records.reading.table import EXACT_BELOW, Table, tidy

_FIRST_ROW = 2  # as in a spreadsheet, under the header
_EXACT_BELOW_IN_32_BITS = 2**24


def typed_table(
    description: str, headers: list[str], batches: Callable[[Sequence[int]], Iterator[pl.DataFrame]]
) -> Table:
    """`batches` gives the columns at some positions, in that order, under any names."""
    inexact: set[int] = set()

    def read(positions: Sequence[int], ids: Collection[int] = ()) -> Iterator[pl.DataFrame]:
        first_row = _FIRST_ROW
        for batch in batches(positions):
            texts = {}
            for position, cells in zip(positions, batch, strict=True):
                if position in ids and cells.dtype.is_float():
                    limit = EXACT_BELOW if cells.dtype == pl.Float64 else _EXACT_BELOW_IN_32_BITS
                    if (cells.is_finite() & (cells.abs() >= limit)).any():
                        inexact.add(position)
                    cells = _without_exponents(as_text(cells.cast(pl.Float64) if _is_whole(cells) else cells))
                texts[str(position)] = tidy(as_text(cells))
            yield pl.DataFrame(texts).with_row_index("row", first_row).with_columns(spare=0, sticks_out=False)
            first_row += batch.height

    return Table(description, headers, read, inexact=inexact)


def as_text(cells: pl.Series) -> pl.Series:
    """Whole numbers have no fraction, NaN is blank, a list is joined with spaces, and what has no text is null."""
    dtype = cells.dtype
    if dtype.is_float() or dtype.is_decimal():
        return cells.cast(pl.String).str.replace(r"\.0+$|^NaN$", "")
    if isinstance(dtype, pl.List) and not dtype.inner.is_nested():
        return cells.cast(pl.List(pl.String)).list.join(" ")
    if dtype.is_nested() or dtype == pl.Duration:
        return pl.Series(cells.name, dtype=pl.String).clear(len(cells))
    return cells.cast(pl.String)


def _is_whole(numbers: pl.Series) -> bool:
    return bool((numbers == numbers.floor()).all())


def _without_exponents(numbers: pl.Series) -> pl.Series:
    scientific = numbers.filter(numbers.str.contains("e", literal=True)).unique()
    return numbers.replace({number: f"{Decimal(number):f}" for number in scientific})
