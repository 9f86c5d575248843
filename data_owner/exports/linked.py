"""What is known of the people of an export: what was linked under each ID, and what the file itself says of them."""

import numpy as np
import polars as pl

from data_owner.encoding.interface import Encoder
from data_owner.exports.columns import Selection
from data_owner.exports.phrases import dates_in
from data_owner.people.sketches import SKETCHES
from data_owner.project.traces import Item, Tracer, joined, unpacked
from protocol.schema import Kind, Schema

_AT_ONCE = 50_000  # values that are encoded together


class Linked:
    """The rows that a home has linked. People are numbered by their person keys, in a column `who`.

    `keys` is the study's result, and `records` has the home's rows. `encoder` made their encodings,
    which only a standing study keeps. `rows` has `id`, `who`, the sketches and `traces`.
    """

    def __init__(
        self, keys: pl.DataFrame, records: pl.DataFrame, schema: Schema, tracer: Tracer, encoder: Encoder | None
    ) -> None:
        self.schema, self.tracer = schema, tracer
        self.keys = keys.with_columns(who=pl.col("person").rank("dense"))
        rows = records.join(self.keys.select("id", "who"), on="id")
        # Folding and salting leave no field's bits to be found by themselves.
        can_test = encoder and not (schema.encoding.fold or schema.encoding.salt)
        self._encoder = encoder if can_test else None
        self._untraced = rows.filter(pl.col("traces").is_null(), bool(can_test)).select("who", "filter").drop_nulls()
        own = (
            tracer.of_cells(at, Kind.CODE, rows[name]) for at, name in ((tracer.id, "id"), (tracer.person, "person"))
        )
        self.rows = rows.select("id", "who", pl.col(SKETCHES).fill_null(0), joined(rows["traces"], *own))
        self.traces = unpacked(self.rows.select("who", "traces")).unique()
        self.known_people = pl.concat([rows.drop_nulls("traces")["who"], self._untraced["who"]]).unique()

    @property
    def encoded_people(self) -> pl.Series:
        """Those of whom the home has encodings and no traces, as in version 1 of its tables. Ask `confirm` of them."""
        return self._untraced["who"]

    def confirm(self, field: str, guesses: pl.DataFrame) -> pl.DataFrame:
        """Those of the guesses, a `who` and a cleaned `value` of the field, that the person's encodings bear out.

        The bits that a value sets by itself are among those of any row that has it, in a filter as in the sketch from
        which match keys are made.
        """
        pairs = guesses.drop_nulls().unique().join(self._untraced, on="who")
        found = [guesses.clear()]
        for some in pairs.iter_slices(_AT_ONCE):
            assert self._encoder
            alone = {name: "value" if name == field else pl.lit(None, pl.String) for name in self.schema.fields}
            bits = self._encoder.encode(some.select(**alone))
            whole = some["filter"].bin.reinterpret(dtype=pl.Array(pl.UInt8, bits.shape[1])).to_numpy()
            found.append(some.filter(bits.any(axis=1) & ~np.any(bits & ~whole, axis=1)).select(guesses.columns))
        return pl.concat(found).unique()

    def learn(self, field: str, values: pl.DataFrame) -> None:
        """Add the traces of values that `confirm` has given."""
        traces = self.tracer.of_values(values.select(pl.col("value").alias(field)))
        self.traces = pl.concat([self.traces, unpacked(values.select("who", traces))]).unique()


def with_the_files_own(linked: Linked, selection: Selection, who: pl.Series) -> tuple[list[Item], pl.DataFrame]:
    """The items and traces that no kept column may give back: the home's, and those of the file's linkage columns."""
    tracer, items = linked.tracer, list(linked.tracer.items)
    own = [tracer.of_cells(tracer.person, Kind.CODE, selection.rows["person"])]
    if selection.values.width:
        own.append(tracer.of_values(selection.values))
    for cells in selection.unmapped[: 128 - len(items)]:
        dates = dates_in(cells)
        kind = Kind.DATE if dates else Kind.NAME
        own.append(tracer.of_cells(len(items), kind, dates[0].dt.strftime("%Y%m%d") if dates else cells))
        items.append(Item(repr(cells.name), kind))
    traces = unpacked(pl.DataFrame([who, joined(*own)]).drop_nulls("who"))
    return items, pl.concat([linked.traces, traces]).unique()
