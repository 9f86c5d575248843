"""An export, as CSV."""

import polars as pl

from data_owner.output.spreadsheet import FORMULA_START, safe_cells

# As any program writes a measurement: with a decimal point or comma, and perhaps an exponent.
_NUMBER = r"^[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?$"


def as_csv(table: pl.DataFrame) -> tuple[bytes, int]:
    """The file's content, and how many cells or headers got an apostrophe to keep a spreadsheet from running them."""
    lines = pl.DataFrame(pl.Series(str(at), [cells.name]).append(cells) for at, cells in enumerate(table))
    is_formula = pl.all().str.contains(FORMULA_START) & ~pl.all().str.contains(_NUMBER)
    safe = lines.select(safe_cells(pl.all(), is_formula))
    return safe.write_csv(include_header=False, quote_style="never").encode(), sum(
        lines.select(is_formula.sum()).row(0)
    )
