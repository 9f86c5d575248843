"""An export, as CSV."""

import io

import polars as pl

from data_owner.output.spreadsheet import FORMULA_START, safe_cells

# As any program writes a measurement: with a decimal point or comma, and perhaps an exponent.
_NUMBER = r"^[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?$"
_ROWS_AT_ONCE = 2_000  # making cells safe copies them, and they may be long notes


def as_csv(table: pl.DataFrame) -> tuple[bytes, int]:
    """The file's content, and how many cells or headers got an apostrophe to keep a spreadsheet from running them."""
    lines = pl.DataFrame(pl.Series(str(at), [cells.name]).append(cells) for at, cells in enumerate(table))
    is_formula = pl.all().str.contains(FORMULA_START) & ~pl.all().str.contains(_NUMBER)
    content, disarmed = io.BytesIO(), 0
    for some in lines.iter_slices(_ROWS_AT_ONCE):
        some.select(safe_cells(pl.all(), is_formula)).write_csv(content, include_header=False, quote_style="never")
        disarmed += sum(some.select(is_formula.sum()).row(0))
    return content.getvalue(), disarmed
