"""Each field's share of the filter, and what the linkage unit is told of those shares."""

from collections.abc import Collection
from fractions import Fraction

from data_owner.records.schemes.v2.attributes import BIRTH, HOUSEHOLD, Attribute, attributes_of
from protocol.schema import Kind, Schema
from protocol.terms import Calibration

# The evidence in the agreement of two values, in half bits. The figures gave the best links in a search over public
# and generated tasks (docs/quality.md). What a household shares counts for less than it would by its rarity.
_BY_KIND = {Kind.NAME: 20, Kind.DATE: 22, Kind.TEXT: 18, Kind.CODE: 20, Kind.CATEGORY: 11, Kind.NUMBER: 10}
_BY_ATTRIBUTE = {Attribute.MIDDLE_NAME: 12, Attribute.POSTCODE: 12, Attribute.PHONE: 14, Attribute.SEX: 8}
# With an address, the likeliest wrong partner is a relative. The surname does not tell them apart, and the date does.
_WITH_AN_ADDRESS = {Attribute.SURNAME: 16, Attribute.BIRTH_DATE: 27}

_COMPLETE_BITS = 275  # 320 draws from 1,024 positions hit that many


def shares_of(schema: Schema) -> dict[str, Fraction]:
    """Each field's evidence times its weight, over the sum for all fields."""
    attributes = attributes_of(schema)
    by_attribute = _BY_ATTRIBUTE | (_WITH_AN_ADDRESS if Attribute.ADDRESS in attributes.values() else {})
    evidence = {
        name: by_attribute.get(attributes[name], _BY_KIND[spec.kind]) * Fraction(str(spec.weight))
        for name, spec in schema.fields.items()
    }
    return {name: own / sum(evidence.values()) for name, own in evidence.items()}


def calibration_of(schema: Schema) -> Calibration | None:
    """None for a folded filter, whose set bits no longer show how much of a record is there."""
    if schema.encoding.fold:
        return None
    shares, attributes = shares_of(schema), attributes_of(schema)

    def share(of: Collection[Attribute]) -> float:
        return float(sum(shares[name] for name in shares if attributes[name] in of))

    half_a_name = share([Attribute.FULL_NAME]) / 2
    twins_differ, namesakes_differ = share([Attribute.GIVEN_NAME]) + half_a_name, share(BIRTH)
    return Calibration(
        complete_bits=_COMPLETE_BITS,
        household_share=round(share(HOUSEHOLD) + half_a_name, 2),
        personal_share=round(min(filter(None, (twins_differ, namesakes_differ)), default=max(shares.values())), 2),
    )
