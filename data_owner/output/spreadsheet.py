"""CSV cells that a spreadsheet opens as text. Write them with `quote_style="never"`."""

import polars as pl

FORMULA_START = r"^\s*[=+\-@]|^[\t\r]"
# Semicolons and tabs are quoted too: they separate cells in some spreadsheets, and so could start a formula.
_NEEDS_QUOTES = r'[",;\t\r\n]'


def safe_cells(cells: pl.Expr, is_formula: pl.Expr) -> pl.Expr:
    """An apostrophe before each formula, and then quotation marks where they are needed."""
    disarmed = pl.when(is_formula).then("'" + cells).otherwise(cells)
    quoted = '"' + disarmed.str.replace_all('"', '""', literal=True) + '"'
    return pl.when(cells.str.contains(_NEEDS_QUOTES)).then(quoted).otherwise(disarmed).name.keep()
