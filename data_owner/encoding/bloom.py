"""Bloom filters as an encoding: ours, in each released version, and those that were made elsewhere.

The versions differ only in their `Rules`. filters.py sets the bits, and docs/spec/encoding.md specifies them.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING

from data_owner.columns.headers import BIRTH, HOUSEHOLD, Attribute, attributes_of
from data_owner.encoding.interface import Encoder, Encoding, SchemaEncoding
from protocol.schema import Kind, Profile
from protocol.terms import Calibration, Origin

if TYPE_CHECKING:
    import polars as pl

DRAWS = 320  # the positions that a complete record draws, whatever its fields and their lengths
_COMPLETE_BITS = 275  # the bits that those set: 1024 * (1 - exp(-320 / 1024))
_FEWEST_BITS = 14  # a twentieth of a complete record's


@dataclass(frozen=True, kw_only=True)
class Rules:
    """All that sets one version of the filters apart.

    A field's share of the draws follows its evidence: roughly how much the agreement of two values says. That is
    looked up by the field's attribute and, failing that, by its kind. Only the ratios count.
    """

    evidence_by_kind: Mapping[Kind, int] = field(default_factory=dict)
    evidence_by_attribute: Mapping[Attribute, int] = field(default_factory=dict)
    evidence_beside_an_address: Mapping[Attribute, int] = field(default_factory=dict)
    hashes_per_token: int | None = None  # a fixed number, by double hashing, in place of a share of the draws
    most_fill: Fraction = Fraction(3, 8)  # of the bits; a complete record sets 27%
    splits_dates: bool = False  # into year, month and day, so that a partial date sets some bits of the whole one
    ignores_spaces_in_names: bool = False  # and the order of the words in a full name
    has_short_forms: bool = False
    is_calibrated: bool = False
    max_variants: int = 1


_RULES = {
    # Sehili and Rahm's. With a fixed number of hashes for each token, long values fill a filter up.
    (Profile.PAPER, 1): Rules(hashes_per_token=20, most_fill=Fraction(9, 10)),
    (Profile.FILTERS, 1): Rules(
        evidence_by_kind={Kind.NAME: 10, Kind.DATE: 11, Kind.TEXT: 8, Kind.CODE: 8, Kind.CATEGORY: 4, Kind.NUMBER: 5}
    ),
    # These figures gave the best links in a search over public and generated tasks (docs/measurements/quality.md).
    (Profile.FILTERS, 2): Rules(
        evidence_by_kind={
            Kind.NAME: 20,
            Kind.DATE: 22,
            Kind.TEXT: 18,
            Kind.CODE: 20,
            Kind.CATEGORY: 11,
            Kind.NUMBER: 10,
        },
        # What a household shares counts for less than it would by its rarity.
        evidence_by_attribute={
            Attribute.MIDDLE_NAME: 12,
            Attribute.POSTCODE: 12,
            Attribute.PHONE: 14,
            Attribute.SEX: 8,
        },
        # The likeliest wrong partner is then a relative. The surname does not tell them apart, and the date does.
        evidence_beside_an_address={Attribute.SURNAME: 16, Attribute.BIRTH_DATE: 27},
        splits_dates=True,
        ignores_spaces_in_names=True,
        has_short_forms=True,
        is_calibrated=True,
        max_variants=8,  # a few names and addresses, each with its short forms
    ),
}


class BloomFilters(SchemaEncoding):
    """A filter for each variant of a person, which is sent as it is."""

    name = "filters"

    @property
    def rules(self) -> Rules:
        """Those of the schema's profile and version."""
        return _RULES[self.schema.encoding.profile, self.schema.version]

    @property
    def max_variants(self) -> int:
        return self.rules.max_variants

    @property
    def row_bytes(self) -> int:
        return (self.schema.filter_bits + 7) // 8

    @property
    def set_bit_bounds(self) -> tuple[int, int]:
        # Folding two halves by XOR tends to half full, and no further.
        most_fill = Fraction(5, 8) if self.schema.encoding.fold else self.rules.most_fill
        return _FEWEST_BITS, int(self.schema.filter_bits * most_fill)

    def terms(self) -> dict[str, object]:
        fewest, most = self.set_bit_bounds
        return {
            "filter_bits": self.schema.filter_bits,
            "min_set_bits": fewest,
            "max_set_bits": most,
            "max_variants": self.max_variants,
            "calibration": self._calibration(),
        }

    def encoder(self, master: bytes) -> Encoder:
        from data_owner.encoding.filters import FilterEncoder

        return FilterEncoder(self, master)

    def short_forms(self, values: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
        from data_owner.encoding.short_forms import short_forms

        return short_forms(values if self.rules.has_short_forms else values.clear(), self.schema)

    def shares(self) -> dict[str, Fraction]:
        """Each field's share of the draws: its evidence times its weight, over the sum for all fields."""
        rules, attributes = self.rules, attributes_of(self.schema)
        by_attribute = dict(rules.evidence_by_attribute)
        if Attribute.ADDRESS in attributes.values():
            by_attribute |= rules.evidence_beside_an_address
        evidence = {
            name: by_attribute.get(attributes[name], rules.evidence_by_kind[spec.kind]) * Fraction(str(spec.weight))
            for name, spec in self.schema.fields.items()
        }
        return {name: own / sum(evidence.values()) for name, own in evidence.items()}

    def _calibration(self) -> Calibration | None:
        """What the linkage unit is told of the shares. A folded filter does not show how complete its record is."""
        if not self.rules.is_calibrated or self.schema.encoding.fold:
            return None
        shares, attributes = self.shares(), attributes_of(self.schema)

        def share(of: Collection[Attribute]) -> float:
            return float(sum(shares[name] for name in shares if attributes[name] in of))

        half_a_name = share([Attribute.FULL_NAME]) / 2
        twins_differ, namesakes_differ = share([Attribute.GIVEN_NAME]) + half_a_name, share(BIRTH)
        return Calibration(
            complete_bits=_COMPLETE_BITS,
            household_share=round(share(HOUSEHOLD) + half_a_name, 2),
            personal_share=round(min(filter(None, (twins_differ, namesakes_differ)), default=max(shares.values())), 2),
        )


@dataclass(frozen=True)
class ExternalFilters(Encoding):
    """Filters of this length that another program made, such as clkhash. There is no schema, and no key to agree on."""

    name = "filters"

    bits: int

    def terms(self) -> dict[str, object]:
        return {"filter_bits": self.bits, "filters": Origin.EXTERNAL}
