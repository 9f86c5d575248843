"""Tables whose cells have types, written out as the text that a CSV file would hold."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import date
from decimal import Decimal
from itertools import chain, pairwise

import numpy as np
import polars as pl

from data_owner.reading.limits import BATCH_BYTES, CELL_BYTES
from data_owner.reading.table import EXACT_BELOW, Table, start_of, tidy

# The days from 1970 that are taken for dates. Databases store "infinity" as a number far beyond them.
DAYS_KEPT = (date.min - date(1970, 1, 1)).days, (date.max - date(1970, 1, 1)).days

_UNITS_A_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_FIRST_ROW = 2  # as in a spreadsheet, under the header
_EXACT_BELOW_IN_32_BITS = 2**24


def typed_table(
    description: str, headers: list[str], batches: Callable[[Sequence[int]], Iterator[pl.DataFrame]]
) -> Table:
    """`batches` gives the columns at some positions, in that order, under any names."""
    inexact: set[int] = set()

    def read(positions: Sequence[int], ids: Collection[int] = (), longest: int | None = None) -> Iterator[pl.DataFrame]:
        first_row = _FIRST_ROW
        whole = batches(positions)
        cut = (pl.DataFrame(start_of(cells, longest) for cells in one) for one in whole) if longest else whole
        for batch in chain.from_iterable(map(divided, cut)):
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


def divided(batch: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The rows in as many parts as their text needs. A long cell that is repeated is held once until it is text."""
    sizes = np.full(batch.height, CELL_BYTES * batch.width)
    for cells in batch:
        if (lengths := _text_bytes(cells)) is not None:
            sizes += lengths.fill_null(0).to_numpy()
    starts = np.flatnonzero(np.diff(sizes.cumsum() // BATCH_BYTES)) + 1
    for start, end in pairwise([0, *starts.tolist(), batch.height]):
        yield batch.slice(start, end - start)


def _text_bytes(cells: pl.Series) -> pl.Series | None:
    dtype = cells.dtype
    is_list = isinstance(dtype, pl.List)
    if isinstance(dtype, pl.List):
        dtype = dtype.inner() if isinstance(dtype.inner, type) else dtype.inner
    cell = pl.element() if is_list else pl.first()
    if dtype == pl.String:
        length = cell.str.len_bytes()
    elif dtype == pl.Binary:
        length = cell.bin.size()
    elif dtype in (pl.Categorical, pl.Enum):
        length = cell.cat.len_bytes()
    else:
        return None
    return cells.list.eval(length).list.sum() if is_list else cells.to_frame().select(length).to_series()


def as_text(cells: pl.Series) -> pl.Series:
    """Whole numbers have no fraction, NaN is blank, and a duration is written as in ISO 8601.

    A list of plain values is joined with spaces. Any other nested value is written as JSON.
    """
    cells = _plain(cells)
    dtype = cells.dtype
    if dtype.is_float() or dtype.is_decimal():
        return cells.cast(pl.String).str.replace(r"\.0+$|^NaN$", "")
    if isinstance(dtype, pl.List) and not dtype.inner.is_nested():
        return _with_text_leaves(cells).cast(pl.List(pl.String)).list.join(" ")
    if dtype.is_nested():
        objects = _with_text_leaves(cells).to_frame("v").to_struct(cells.name).struct.json_encode()
        return objects.str.strip_prefix('{"v":').str.strip_suffix("}").set(cells.is_null(), None)
    if dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if dtype == pl.Time:
        return cells.dt.to_string("%T%.f")
    if dtype.is_temporal():
        cells = cells.to_frame().select(_in_calendar(pl.first(), dtype)).to_series()
    return cells.cast(pl.String)


def bytes_as_text(value: bytes) -> str:
    """UTF-8 or else Latin-1, which has a character for every byte, so that two IDs never become one."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def _plain(cells: pl.Series) -> pl.Series:
    """A column of a type that is only another view of a simpler one, as that one."""
    if isinstance(cells.dtype, pl.BaseExtension):
        return _plain(cells.ext.storage())
    if isinstance(cells.dtype, pl.Map):
        return cells.map.entries()
    return cells.arr.to_list() if isinstance(cells.dtype, pl.Array) else cells


def _with_text_leaves(cells: pl.Series) -> pl.Series:
    """Nested values with all but their truth values and their numbers as text, since JSON has no other types."""
    cells = _plain(cells)
    dtype = cells.dtype
    if isinstance(dtype, pl.Struct) and dtype.fields:
        fields = pl.DataFrame(map(_with_text_leaves, cells.struct.unnest())).to_struct()
        return pl.select(pl.when(cells.is_not_null()).then(fields)).to_series().alias(cells.name)
    if isinstance(dtype, pl.List):
        inner = _with_text_leaves(pl.Series(dtype=dtype.inner)).dtype
        return cells.list.eval(pl.element().map_batches(_with_text_leaves, inner, is_elementwise=True))
    if dtype == pl.Binary:
        return pl.Series(cells.name, [None if value is None else bytes_as_text(value) for value in cells], pl.String)
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Struct):
        return cells
    return as_text(cells)


def _in_calendar(cell: pl.Expr, dtype: object) -> pl.Expr:
    """Null for a date or a timestamp that is on no day of the calendar, which the library cannot write."""
    if dtype == pl.Date:
        return pl.when(cell.to_physical().is_between(*DAYS_KEPT)).then(cell)
    if isinstance(dtype, pl.Datetime):
        units, infinity = _UNITS_A_DAY[dtype.time_unit], 2**63 - 1
        first, last = max(DAYS_KEPT[0] * units, 1 - infinity), min((DAYS_KEPT[1] + 1) * units, infinity) - 1
        return pl.when(cell.to_physical().is_between(first, last)).then(cell)
    return cell


def _is_whole(numbers: pl.Series) -> bool:
    return bool((numbers == numbers.floor()).all())


def _without_exponents(numbers: pl.Series) -> pl.Series:
    scientific = numbers.filter(numbers.str.contains("e", literal=True)).unique()
    return numbers.replace({number: f"{Decimal(number):f}" for number in scientific})
