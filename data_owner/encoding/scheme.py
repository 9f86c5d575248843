"""What an encoding scheme is made of."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from data_owner.cleaning import Survey
from data_owner.reading import ReadOptions
from protocol.schema import Schema
from protocol.terms import Calibration

Filters = NDArray[np.uint8]


class ShortForms(NamedTuple):
    """More records for some rows of a batch: `values[i]` is another form of the row at the place `rows[i]`."""

    rows: pl.Series
    values: pl.DataFrame


def _no_short_forms(values: pl.DataFrame, _: Schema) -> ShortForms:
    return ShortForms(pl.Series(dtype=pl.UInt32), values.clear())


class Encoder(Protocol):
    """Holds one project's keys for one schema."""

    def encode(self, cleaned: pl.DataFrame) -> Filters:
        """One packed filter for each row. `cleaned` has a text column for each field, with null for missing."""


@dataclass(frozen=True, kw_only=True)
class Scheme:
    """Everything that decides which bits a cell sets. Once released, a scheme never changes.

    `survey` takes a file's batches of raw cells, with a String column for each field. `has_enough` says for each row
    of cleaned values whether it can identify a person. `set_bit_bounds` gives the fewest and the most bits that a
    filter may have set. `probes` gives fixed records that have been through every cleaning rule. `short_forms` gives
    further variants of cleaned rows. `max_variants` and `calibration` are a new project's terms of those names.
    """

    version: int
    survey: Callable[[Iterable[pl.DataFrame], Schema, ReadOptions], Survey]
    has_enough: Callable[[pl.DataFrame, Schema], pl.Series]
    encoder: Callable[[Schema, bytes], Encoder]
    set_bit_bounds: Callable[[Schema], tuple[int, int]]
    probes: Callable[[Schema], pl.DataFrame]
    short_forms: Callable[[pl.DataFrame, Schema], ShortForms] = _no_short_forms
    calibration: Callable[[Schema], Calibration | None] = lambda _: None
    max_variants: int = 1

    def row_bytes(self, schema: Schema) -> int:
        """The length of what the encoder gives for a row."""
        return (schema.filter_bits + 7) // 8

    def terms(self, schema: Schema) -> dict[str, object]:
        """The terms of a project that follow from its schema."""
        fewest, most = self.set_bit_bounds(schema)
        return {
            "filter_bits": schema.filter_bits,
            "min_set_bits": fewest,
            "max_set_bits": most,
            "max_variants": self.max_variants,
            "calibration": self.calibration(schema),
        }

    def clean(self, raw: pl.DataFrame, schema: Schema) -> pl.DataFrame:
        """The cleaned values of a whole table that is already in memory."""
        return self.survey([raw], schema, ReadOptions()).clean(raw).values

    def digest(self, schema: Schema, master: bytes) -> bytes:
        """Equal for two owners only if their releases clean and encode the probes alike."""
        values = self.probes(schema)
        values = pl.concat([values, self.short_forms(values, schema).values])
        filters = self.encoder(schema, master).encode(values)
        return hashlib.sha256(json.dumps(values.rows()).encode() + filters.tobytes()).digest()
