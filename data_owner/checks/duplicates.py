"""A file's IDs and cleaned values, read by the rules that `link` follows."""

from dataclasses import dataclass

import polars as pl

from data_owner.encoding.files import Preparation, RowTally, on_separated
from data_owner.messages.errors import Note
from data_owner.people.grouping import group_rows
from data_owner.people.screening import Reason
from data_owner.reading import Input, ReadOptions
from protocol.errors import InputError
from protocol.schema import Schema


@dataclass(frozen=True, repr=False)
class Rows:
    """`ids` has each distinct `id` in the file's order, and its `person`: a number from 0, shared only where the person
    column says so. `values` are the rows that are fit to compare, and `holders` has the person of each.
    """

    ids: pl.DataFrame
    values: pl.DataFrame
    holders: pl.Series
    notes: list[str]


def read_rows(file: Input, schema: Schema, options: ReadOptions) -> Rows:
    """Nobody else must clean alike, so the newest encoding's rules apply, whichever the schema pins.

    A row that lacks a required field is compared too: a duplicate that has the field can link it.
    """
    fields = {name: spec.model_copy(update={"required": False}) for name, spec in schema.fields.items()}
    newest = schema.model_copy(update={"version": Schema.model_fields["version"].default, "fields": fields})
    preparation, outcomes, values = Preparation(file, newest, options), [], list[pl.DataFrame]()
    former, sources = [], []  # the rows' former forms, and the place of each one's row
    for batch, cleaned, verdicts in preparation.screened():
        # `link` passes over a row that has only an ID, but here it needs its line.
        is_bare = (pl.col("reason") == Reason.TOO_LITTLE.value) & pl.col("id").is_null()
        outcomes.append(verdicts.with_columns(bare_id=pl.when(is_bare).then(batch.rows["id"])))
        if not batch.former_places.is_empty():
            places, forms = preparation.former_values(batch)
            former.append(forms)
            sources.append(places + sum(map(len, values)))
        values.append(cleaned)
    rows = pl.concat(outcomes)
    is_fit = rows["reason"].is_null()
    if not is_fit.any():
        raise InputError(
            f"No row of {file} has an ID and enough values to compare. Is it the right file?",
            code="all-set-aside",
            path=file,
        )

    # Thin rows are grouped too, since their person value holds even if nothing else can be said of them.
    is_thin = (pl.col("reason") == Reason.TOO_LITTLE.value) & pl.col("id").is_not_null()
    people = group_rows(rows.with_columns(pl.when(~is_thin).then("reason")))
    person = people.rows["person"]
    is_fit &= person.is_not_null()
    ids = pl.DataFrame({"id": rows["id"].fill_null(rows["bare_id"]), "person": person})
    ids = ids.drop_nulls("id").group_by("id", maintain_order=True).agg(pl.col("person").min())
    further = len(people.labels) - 1 + pl.col("person").is_null().cum_sum()
    ids = ids.with_columns(pl.col("person").fill_null(further).cast(pl.UInt32))
    notes = [*preparation.notes(), *_notes_on_rows(rows), *on_separated(people, "Each is judged by its cells.")]
    is_fit, person = (pl.concat([column, *map(column.gather, sources)]) for column in (is_fit, person))
    return Rows(ids, pl.concat([*values, *former]).filter(is_fit), person.filter(is_fit).cast(pl.UInt32), notes)


def _notes_on_rows(rows: pl.DataFrame) -> list[str]:
    notes: list[str] = []
    for (reason,), unfit in rows.drop_nulls("reason").group_by("reason", maintain_order=True):
        tally = RowTally()
        tally.add(unfit["row"])
        notes.append(Note(f"Not compared ({reason}): {tally}.", code="not-compared", count=len(unfit)))
    return notes
