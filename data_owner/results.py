"""Matched refs back to the owner's IDs, and the files that the owner is left with."""

import os
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from data_owner.errors import MismatchError
from data_owner.home_tables import read_table, write_table
from data_owner.private_files import replacing
from data_owner.session import Session
from data_owner.spreadsheet import FORMULA_START, safe_cells
from protocol.errors import InputError
from protocol.terms import Pairing

_PLAIN_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)$"


def set_aside_path(out: Path) -> Path:
    return out.with_name(f"{out.stem}.set-aside.csv")


def check_destination(out: Path, precious: Iterable[Path]) -> None:
    """Find out before any waiting that the result could not be written, or would overwrite something needed."""
    if out.exists() and not out.is_file():
        raise InputError(f"--out must name an ordinary file, and {out} is not one.")
    if not out.parent.is_dir():
        raise InputError(f"The folder {out.parent} does not exist. Make it, or give another --out.")
    if not os.access(out.parent, os.W_OK):
        raise InputError(f"You may not write in {out.parent}. Give another --out.")
    for kept in precious:
        if any(_is_same(kept, written) for written in (out, set_aside_path(out))):
            raise InputError(f"Writing the result would overwrite {kept}. Give another --out.")


def fetch_matches(session: Session) -> None:
    """Download the pairs, and keep them in the home with this owner's IDs."""
    columns = {"ref": pl.String, "partner_ref": pl.String}
    pairs = pl.concat(
        pl.DataFrame([(pair.ref, pair.partner_ref) for pair in page], columns, orient="row")
        for page in session.client.pairs()
    )
    if session.terms.pairs is Pairing.ONE_TO_ONE and any(column.is_duplicated().any() for column in pairs):
        raise MismatchError(
            "The linkage unit linked a record twice, though the terms say one-to-one. Tell its operator."
        )
    own = read_table(session.home.refs)
    matches = pairs.join(own, left_on=pl.col("ref").str.decode("hex"), right_on="ref")
    if len(matches) != len(pairs):
        raise MismatchError("The linkage unit returned refs that you never sent. Tell its operator.")
    write_table(matches.select("id", *columns).sort(*columns), session.home.matches)


def write_matches(matches: pl.DataFrame, out: Path) -> int:
    """Write the result file. Returns how many IDs were given an apostrophe, to keep a spreadsheet from running them."""
    ids = pl.col("id")
    is_formula = ids.str.contains(FORMULA_START) & ~ids.str.strip_chars(" ").str.contains(_PLAIN_NUMBER)
    with replacing(out) as file:
        matches.with_columns(safe_cells(ids, is_formula)).write_csv(file, quote_style="never")
    return matches.filter(is_formula)["id"].n_unique()


def write_set_aside(rows: pl.DataFrame, path: Path) -> None:
    if rows.is_empty():
        path.unlink(missing_ok=True)  # a list from an earlier, uncorrected file would mislead
        return
    with replacing(path) as file:
        rows.write_csv(file)


def _is_same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()
