"""The rows of an export: the kept cells of each linked row, under the recipient's pseudonym for its person."""

from dataclasses import dataclass

import polars as pl

from data_owner.encoding.files import RowTally
from data_owner.exports.columns import CERTAINTY, Selection
from data_owner.exports.identity import hold_against
from data_owner.exports.leaks import refuse_leaks
from data_owner.exports.linked import Linked
from data_owner.messages.errors import Caution, Note
from data_owner.project.pseudonyms import Recipient
from protocol.errors import InputError


@dataclass(frozen=True, repr=False)
class ExportedRows:
    """`table` has `person` and the kept columns. `unique` counts the people with a row that nobody else has."""

    table: pl.DataFrame
    left_out: int
    people: int
    unique: int
    notes: list[str]


def exported_rows(selection: Selection, linked: Linked, recipient: Recipient, *, yes: bool = False) -> ExportedRows:
    """The rows are sorted by their content, which hides the file's order. `yes` leaves out a few of other people."""
    rows = selection.rows.drop("person").join(linked.keys, on="id", how="left", maintain_order="left")
    has_key = rows["person"].is_not_null()
    # An unquoted separator moves a row's cells to the right, which can bring a name into a kept column.
    is_shifted = rows["spare"] > 0
    is_kept, notes = hold_against(linked, selection, rows["who"].set(is_shifted, None), leave_out=yes)
    if not is_kept.any():
        raise InputError(
            "No row of the file has an ID with a person key, so nothing was exported. "
            "It may be another owner's file or home. The IDs must be as you linked them, with any leading zeros.",
            code="nothing-to-export",
        )
    notes += refuse_leaks(linked, selection, rows["who"].set(~is_kept, None))
    for what, chosen in {
        "More cells than the header, so left out": has_key & is_shifted,
        "More cells than other rows, ending in a blank, and exported as they are": is_kept & rows["sticks_out"],
    }.items():
        if chosen.any():
            tally = RowTally()
            tally.add(rows["row"].filter(chosen))
            advice = "If an unquoted separator has shifted the values, put its cell in quotation marks."
            notes.append(Caution(f"{what}: {tally}. {advice}", code="shifted-rows"))
    if absent := linked.keys.join(rows, on="id", how="anti").height:
        cause = f"IDs that you have linked, but that are not in this file and so not in its export: {absent:,}."
        notes.append(Note(cause, code="part-exported"))

    person_keys = rows["person"].filter(is_kept)
    distinct = person_keys.unique()
    person = person_keys.replace_strict(distinct, recipient.pseudonyms(distinct), return_dtype=pl.String)
    # The columns go by position here, because polars would take a header such as `*` or `^a$` for a pattern.
    kept = [*selection.as_shown(), *([rows[CERTAINTY]] if selection.keeps_certainty else [])]
    cells = [column.filter(is_kept).alias(str(at)) for at, column in enumerate(kept)]
    table = pl.DataFrame([person, *cells]).sort(pl.all())
    alone = table.unique().filter(pl.struct(pl.exclude("person")).is_unique())
    table.columns = ["person", *(column.name for column in kept)]
    return ExportedRows(table, rows.height - table.height, len(distinct), alone["person"].n_unique(), notes)
