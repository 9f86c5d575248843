"""The result of `link`, and the lists beside it: the rows that were set aside, and the keys that have changed."""

import os
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path
from typing import BinaryIO

import polars as pl

from data_owner.output.private_files import FileInUseError, remove, replacing
from data_owner.output.spreadsheet import FORMULA_START, safe_cells
from data_owner.reporting import Caution
from protocol.errors import InputError

_PLAIN_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)$"


def set_aside_path(out: Path) -> Path:
    """Where the rows that are set aside are listed, beside the result."""
    return out.with_name(f"{out.stem}.set-aside.csv")


def changes_path(out: Path) -> Path:
    """Where a standing study's changed keys are listed, beside the result."""
    return out.with_name(f"{out.stem}.changes.csv")


def check_destination(out: Path, precious: Iterable[Path]) -> None:
    """Find out before any waiting that the result could not be written, or would overwrite something needed."""
    if out.exists() and not out.is_file():
        raise InputError(f"The result needs an ordinary file, and {out} is not one.", code="out-not-a-file", path=out)
    if not out.parent.is_dir():
        raise InputError(f"The folder {out.parent} does not exist.", code="out-folder-missing", path=out)
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"You may not write in {out.parent}.", code="out-not-writable", path=out)
    for kept in precious:
        if any(_is_same(kept, written) for written in (out, set_aside_path(out), changes_path(out))):
            raise InputError(f"Writing the result would overwrite {kept}.", code="out-would-overwrite", path=kept)


def write_matches(matches: pl.DataFrame, out: Path) -> int:
    """Write the result file. Returns how many IDs were given an apostrophe, to keep a spreadsheet from running them."""
    with replacing(out) as file:
        return put_matches(matches, file)


def put_matches(matches: pl.DataFrame, file: BinaryIO) -> int:
    """`write_matches`, into a file that is open."""
    ids = pl.col("id")
    is_formula = ids.str.contains(FORMULA_START) & ~ids.str.strip_chars(" ").str.contains(_PLAIN_NUMBER)
    matches.with_columns(safe_cells(ids, is_formula)).write_csv(file, quote_style="never")
    return matches.filter(is_formula)["id"].n_unique()


def write_matches_or_spare(matches: pl.DataFrame, out: Path) -> int:
    """For a result that no home keeps. If `out` is in use, it is written beside that, and the error says where."""
    try:
        return write_matches(matches, out)
    except FileInUseError as error:
        names = (out.with_name(f"{out.stem}-{number}{out.suffix}") for number in count(2))
        write_matches(matches, spare := next(name for name in names if not os.path.lexists(name)))
        raise FileInUseError(
            f"{error} The result is in {spare}.", code="result-beside", path=out, spare=spare
        ) from None


def write_set_aside(rows: pl.DataFrame, path: Path, on_note: Callable[[str], None]) -> None:
    """List row numbers and reasons, and no cell. The home has them too, so a list that is in use stops nothing."""
    try:
        if rows.is_empty():
            remove(path)  # a list from an earlier, uncorrected file would mislead
        else:
            with replacing(path) as file:
                rows.write_csv(file)
    except FileInUseError as error:
        on_note(Caution(str(error), code="list-in-use", path=path))


def write_changes(changes: pl.DataFrame, path: Path) -> None:
    """List the changed keys, with the IDs as the result has them. There is no file while there are none."""
    if changes.is_empty():
        remove(path)
    else:
        write_matches(changes, path)


def _is_same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()
