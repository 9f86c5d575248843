"""Match keys: encoding 2's cleaning and tokens, and vectors of tags in place of filters.

A row is first reduced to `sketches`, which go wherever filters go at the owner, but are never sent. Only when the file
has been read can `uniqueness` tell which tags are one person's alone, and `vectors` makes what is uploaded.
"""

import hashlib

import polars as pl

from data_owner.columns.headers import BIRTH, Attribute, attributes_of
from data_owner.encoding import version_2
from data_owner.encoding.minhashes import FIELD_BYTES, Sketcher
from data_owner.encoding.scheme import Scheme
from data_owner.encoding.tags import Tagger
from protocol.match_keys.layout import SLOTS, FieldLayout, Layout
from protocol.schema import FieldSpec, Kind, Schema

# From a schema to the layout that the linkage unit is told.

# The collision entropy, -log2 of the chance that two strangers agree, in tenths of a bit: of a whole value, and of one
# MinHash. They are typical of the public and generated tasks. The ladder of recipes absorbs an error of a few bits.
_BY_KIND = {
    Kind.NAME: (95, 45),
    Kind.DATE: (140, 70),
    Kind.TEXT: (110, 45),
    Kind.CODE: (160, 55),
    Kind.CATEGORY: (30, 0),
    Kind.NUMBER: (60, 30),
}
_BY_ATTRIBUTE = {
    Attribute.GIVEN_NAME: (83, 45),
    Attribute.MIDDLE_NAME: (37, 30),
    Attribute.FULL_NAME: (170, 45),
    Attribute.BIRTH_YEAR: (64, 0),
    Attribute.BIRTH_MONTH: (36, 0),
    Attribute.BIRTH_DAY: (49, 0),
    Attribute.SEX: (10, 0),
    Attribute.POSTCODE: (100, 55),
}
_PERSONAL = BIRTH | {Attribute.GIVEN_NAME, Attribute.FULL_NAME}
_ALIKE = 35  # percent; one typing error in a name of four letters leaves 38, and unrelated names share about 5
_ALIKE_IN_FULL = 55  # relatives share a surname, which is about 35 percent of a full name
_STRICTER = 15  # in a required field. Ethan and Nathan share 41 percent, and a name of six letters with an error 53
_REQUIRED_DATE = 60  # one birthday in two years shares up to 40 percent, and a swap of day and month leaves 75


def layout_of(schema: Schema) -> Layout:
    """The layout of a schema with match keys."""
    attributes = dict(sorted(attributes_of(schema).items()))
    in_order = list(attributes.values())
    names = sorted(in_order.index(name) for name in (Attribute.GIVEN_NAME, Attribute.SURNAME) if name in in_order)
    return Layout(
        fields=tuple(_field(schema.fields[name], attribute) for name, attribute in attributes.items()),
        swappable=(names[0], names[1]) if len(names) == 2 else None,
    )


def _field(spec: FieldSpec, attribute: Attribute) -> FieldLayout:
    entropy, minhash_entropy = _BY_ATTRIBUTE.get(attribute, _BY_KIND[spec.kind])
    is_exact = spec.kind is Kind.CATEGORY or (spec.kind is Kind.CODE and spec.required)  # twins' numbers differ by one
    alike = _ALIKE_IN_FULL if attribute is Attribute.FULL_NAME else _ALIKE
    if spec.required:
        alike = _REQUIRED_DATE if spec.kind is Kind.DATE else alike + _STRICTER
    return FieldLayout(
        entropy=entropy,
        minhash_entropy=0 if is_exact else minhash_entropy,
        weight=min(max(int(10 * spec.weight + 0.5), 1), 40),
        alike=alike,
        personal=attribute in _PERSONAL,
        identifying=spec.kind is Kind.CODE and attribute is Attribute.OTHER,
        required=spec.required,
    )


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
    return values.select(pl.all_horizontal(pl.lit(version_2.SCHEME.has_enough(values, schema)), *required)).to_series()


SCHEME = _MatchKeys(
    version=2,
    survey=version_2.SCHEME.survey,
    has_enough=_has_enough,
    encoder=Sketcher,
    set_bit_bounds=lambda schema: (1, 8 * FIELD_BYTES * len(schema.fields)),
    probes=version_2.SCHEME.probes,
    short_forms=version_2.SCHEME.short_forms,
    max_variants=version_2.SCHEME.max_variants,
)
