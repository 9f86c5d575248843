"""Match keys: encoding 2's cleaning and tokens, and vectors of tags in place of filters.

A row is first reduced to `sketches`, which go wherever filters go at the owner, but are never sent. Only when the file
has been read can `uniqueness` tell which tags are one person's alone, and `vectors` makes what is uploaded.
"""

import hashlib

import polars as pl

from data_owner.records.schemes import v2
from data_owner.records.schemes.match_keys.layout import layout_of
from data_owner.records.schemes.match_keys.sketches import FIELD_BYTES, Sketcher
from data_owner.records.schemes.match_keys.tags import Tagger
from data_owner.records.schemes.scheme import Scheme
from protocol.match_keys.layout import SLOTS
from protocol.schema import Schema


class _MatchKeys(Scheme):
    def row_bytes(self, schema: Schema) -> int:
        return FIELD_BYTES * len(schema.fields)

    def terms(self, schema: Schema) -> dict[str, object]:
        return {"filter_bits": schema.filter_bits, "max_variants": self.max_variants, "match_keys": layout_of(schema)}

    def digest(self, schema: Schema, master: bytes) -> bytes:
        tagger, columns = Tagger(layout_of(schema), master), self.encoder(schema, master).encode(self.probes(schema)).T
        tags = b"".join(tagger.values(slot, columns).tobytes() for slot in range(SLOTS))
        return hashlib.sha256(super().digest(schema, master) + tags).digest()


def _has_enough(values: pl.DataFrame, schema: Schema) -> pl.Series:
    required = (pl.col(name).is_not_null() for name, spec in schema.fields.items() if spec.required)
    return values.select(pl.all_horizontal(pl.lit(v2.SCHEME.has_enough(values, schema)), *required)).to_series()


SCHEME = _MatchKeys(
    version=2,
    survey=v2.SCHEME.survey,
    has_enough=_has_enough,
    encoder=Sketcher,
    set_bit_bounds=lambda schema: (1, 8 * FIELD_BYTES * len(schema.fields)),
    probes=v2.SCHEME.probes,
    short_forms=v2.SCHEME.short_forms,
    max_variants=v2.SCHEME.max_variants,
)
