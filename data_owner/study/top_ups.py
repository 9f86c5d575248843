"""One file on its way into a study, as `link` and `check` both read and judge it."""

import dataclasses
from collections.abc import Callable, Iterator

import polars as pl

from data_owner.keys.invitation import Agreement
from data_owner.records.inspection import encode_reviewed
from data_owner.records.people.encoded import EncodedFile, EncodedRows, as_people
from data_owner.records.people.sketches import sketch
from data_owner.records.people.traces import Tracer, joined
from data_owner.records.source import Source
from data_owner.reporting import Caution, Note
from data_owner.study.holdings import Holdings
from data_owner.study.precedent import following, ids_are_people
from data_owner.study.revision import Revision, revise
from data_owner.study.roster import as_bytes, variants_of
from protocol.errors import InputError
from protocol.schema import Kind


class TopUp:
    """A file and the tables that it changes, which are empty before the first. `options` are those it is read with."""

    def __init__(
        self, source: Source, holdings: Holdings, agreement: Agreement, ref_key: bytes, *, replaces: bool = False
    ) -> None:
        self._path, self._holdings, self._ref_key, self._replaces = source.path, holdings, ref_key, replaces
        self._schema, self._terms = agreement.record_schema, agreement.terms
        self.options, self._notes = source.options, list[str]()
        if holdings.first and self._schema:
            self.options, self._notes = following(
                holdings.first, source.options, source.path, self._schema, is_whole=replaces
            )

    def encode(self, key: bytes, on_progress: Callable[[float], None], export_key: str | None = None) -> EncodedRows:
        """The file's rows and their filters under this key. With the key of exports, they get what those will need."""
        if not ((schema := self._schema) and export_key):
            return Source(self._path, self.options).encode_rows(schema, self._terms, key, on_progress)
        tracer, batches = Tracer(schema, bytes.fromhex(export_key)), []

        def trace(values: pl.DataFrame) -> None:
            sketches = () if self.options.person_column else sketch(values, schema)  # such rows have theirs already
            batches.append(pl.DataFrame([*sketches, tracer.of_values(values)]))

        encoded = encode_reviewed(self._path, schema, key, self.options, on_progress, self._terms.max_variants, trace)
        rows = encoded.rows.hstack(pl.concat(batches))
        if self.options.person_column:
            rows = rows.with_columns(joined(rows["traces"], tracer.of_cells(tracer.person, Kind.CODE, rows["person"])))
        return dataclasses.replace(encoded, rows=rows)

    def revise(self, encoded: EncodedRows) -> Revision:
        """What the file changes, with all that the owner should be told of it. It raises if the terms forbid that."""
        roster = self._holdings.roster
        revision = revise(
            roster,
            self._holdings.absent,
            encoded,
            self._ref_key,
            self._terms,
            replace=self._replaces,
            ids_are_people=ids_are_people(self.options),
        )
        if not (self._schema or self._replaces or roster.is_empty() or revision.variants.is_empty()):
            raise InputError(
                "A filter that was made elsewhere has its position for an ID, so a later file must list all your "
                "filters, with the earlier ones in their places.",
                code="filters-need-replace",
            )
        if (people := revision.roster["ref"].drop_nulls().n_unique()) > self._terms.max_records:
            raise InputError(
                f"With {self._path} you would have {people:,} people, but the terms allow {self._terms.max_records:,}.",
                code="over-max-records",
                records=people,
                limit=self._terms.max_records,
            )
        notes = [*self._notes, *encoded.notes, *revision.notes, *self._on_losses(revision)]
        return dataclasses.replace(revision, notes=notes)

    def as_checked(self, encoded: EncodedRows) -> EncodedFile:
        """The file's own people, for `check` to describe, with the notes and the set-aside rows of `revise`.

        With match keys everybody is sent again, so then `filters` and `people` are of the earlier rows too.
        """
        revision = self.revise(encoded)
        file = dataclasses.replace(as_people(encoded, is_part=True), notes=revision.notes, set_aside=revision.set_aside)
        if not (self._terms.match_keys and revision.roster["ref"].count()):
            return file
        variants, _ = variants_of(revision.roster, self._terms.max_variants)
        return dataclasses.replace(
            file, filters=as_bytes(variants["filter"]), people=variants["ref"].rle_id().to_numpy()
        )

    def _on_losses(self, revision: Revision) -> Iterator[Note]:
        if revision.left_out:
            yield Note(f"Rows left out, because their people were withdrawn: {revision.left_out:,}.", code="left-out")
        if regrouped := len(revision.regrouped):
            cause = f"People whose rows this file groups anew, so that their keys may change: {regrouped:,}."
            yield Note(cause, code="regrouped")
        people = self._holdings.roster["ref"].drop_nulls().n_unique()
        if self._replaces and 2 * (lost := len(revision.withdrawals) - len(revision.regrouped)) > people:
            yield Caution(
                f"This file replaces the earlier ones, and so withdraws {lost:,} of your {people:,} people. "
                "If they are sent again, those that no other owner holds get new keys.",
                code="withdraws-most",
            )
