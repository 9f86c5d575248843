"""ALIAS: this whole file goes once its callers use `encoding_of` and `data_owner.cleaning`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from data_owner import encoding
from protocol.schema import Schema

if TYPE_CHECKING:
    import polars as pl

    from data_owner.cleaning import Survey
    from data_owner.encoding.interface import Encoder
    from data_owner.reading import ReadOptions


class Scheme:
    """ALIAS."""

    def terms(self, schema: Schema) -> dict[str, object]:
        """ALIAS."""
        return encoding.encoding_of(schema).terms()

    def encoder(self, schema: Schema, master: bytes) -> Encoder:
        """ALIAS."""
        return encoding.encoding_of(schema).encoder(master)

    def digest(self, schema: Schema, master: bytes) -> bytes:
        """ALIAS."""
        return encoding.encoding_of(schema).digest(master)

    def survey(self, batches: Iterable[pl.DataFrame], schema: Schema, options: ReadOptions) -> Survey:
        """ALIAS."""
        from data_owner.cleaning import survey_file

        return survey_file(batches, schema, options)

    def clean(self, raw: pl.DataFrame, schema: Schema) -> pl.DataFrame:
        """ALIAS."""
        from data_owner.reading import ReadOptions

        return self.survey([raw], schema, ReadOptions()).clean(raw).values

    def has_enough(self, values: pl.DataFrame, schema: Schema) -> pl.Series:
        """ALIAS."""
        from data_owner.cleaning import has_enough

        return has_enough(values, schema)

    def probes(self, schema: Schema) -> pl.DataFrame:
        """ALIAS."""
        from data_owner.cleaning import cleaned_probes

        return cleaned_probes(schema)


def scheme_of(schema: Schema) -> Scheme:
    """ALIAS."""
    return Scheme()
