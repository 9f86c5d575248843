"""The tables in a home, as Parquet: the IDs with their refs, the numbers of rows set aside, and the matches."""

import io
from pathlib import Path

import polars as pl

from data_owner.output.private_files import replacing
from protocol.errors import InputError


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Replace a table, whole or not at all."""
    packed = io.BytesIO()  # writing straight to a full disk, polars would report a malformed file
    table.write_parquet(packed, compression="lz4")
    with replacing(path) as file:
        file.write(packed.getbuffer())


def read_table(path: Path) -> pl.DataFrame:
    """A table that `write_table` wrote."""
    try:
        with path.open("rb") as file:  # polars would take brackets in a path for a pattern
            return pl.read_parquet(file)
    except (OSError, pl.exceptions.PolarsError):
        raise InputError(
            f"{path} is missing or damaged. Restore it from a backup, or start a new project.",
            code="table-damaged",
            path=path,
        ) from None
