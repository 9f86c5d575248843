"""From a schema to the layout that the linkage unit is told."""

from data_owner.records.schemes.v2.attributes import BIRTH, Attribute, attributes_of
from protocol.match_keys.layout import FieldLayout, Layout
from protocol.schema import FieldSpec, Kind, Schema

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
    return FieldLayout(
        entropy=entropy,
        minhash_entropy=0 if spec.kind is Kind.CATEGORY else minhash_entropy,
        weight=min(max(int(10 * spec.weight + 0.5), 1), 40),
        alike=_ALIKE_IN_FULL if attribute is Attribute.FULL_NAME else _ALIKE,
        personal=attribute in _PERSONAL,
        required=spec.required,
    )
