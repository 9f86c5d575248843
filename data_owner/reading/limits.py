"""The limits on an owner's files, which docs/files.md states, and the sizes of the pieces in which they are read."""

from collections.abc import Iterable, Sequence

import polars as pl

from protocol.errors import InputError

MAX_COLUMNS = 50_000  # three times what a spreadsheet has
MAX_ROW_CHARACTERS = 4_000_000
MAX_BROKEN_CELL_CHARACTERS = 2**17  # in a cell with line breaks; a longer one is the work of a stray quotation mark
MAX_CELL_CHARACTERS = 1_000  # in an ID. A field's cell is cut here, and an encoding takes only the first 256
MAX_SCHEMA_CHARACTERS = 2**20  # a thousand times a usual schema
MAX_LIST_LINES = 2_000_000  # a spreadsheet may save a million empty ones
MAX_LIST_CHARACTERS = 30_000_000

MEGABYTE = 1_000_000
MAX_PAGE_BYTES = 200 * MEGABYTE  # Parquet's writers aim at pages of 1 to 100 MB
MAX_UNPACKED_BYTES = 1_000 * MEGABYTE
MAX_SHEET_CELLS = 25_000_000  # a full sheet's million rows, by two dozen columns
MAX_SHEET_TEXT_BYTES = 500 * MEGABYTE
MAX_ELEMENT_BYTES = 8 * MEGABYTE  # the XML of a row that fills every column has an eighth of this
MAX_LOADED_BYTES = 600 * MEGABYTE

# A batch ends at whichever of these it reaches first.
BATCH_ROWS = 100_000
BATCH_BYTES = 2**25
CELL_BYTES = 16  # what a cell takes in a batch, besides its text


def too_long(path: object, what: str, limit: int) -> InputError:
    """The refusal of a part of a file, such as `Row 7`."""
    return InputError(
        f"{what} of {path} is longer than the limit of {limit:,} characters. Shorten it, or check that this is the "
        "right file.",
        code="too-long",
        path=path,
        limit=limit,
    )


def refuse_long_ids(path: object, batch: pl.DataFrame, headers: Sequence[str], positions: Iterable[int]) -> None:
    """Hold these columns of a table's batch to the limit."""
    for position in positions:
        cells, limit = batch[str(position)], MAX_CELL_CHARACTERS
        if (cells.str.len_bytes() > limit).any() and len(rows := batch["row"].filter(cells.str.len_chars() > limit)):
            raise too_long(path, f"The cell under {headers[position]!r} in row {rows[0]:,}", limit)
