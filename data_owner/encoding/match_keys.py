"""Match keys as an encoding, and the layout that the linkage unit is told. docs/spec/match-keys.md specifies them.

A row is first reduced to its MinHash signature (minhashes.py), which goes wherever a filter goes at the owner, but is
never sent. Only the whole file shows which tags are one person's alone, and `slots` then makes what is uploaded.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from data_owner.columns.headers import BIRTH, Attribute, attributes_of
from data_owner.encoding.interface import (
    Choice,
    Encoder,
    Figure,
    Filters,
    Progress,
    Roles,
    SchemaEncoding,
    Seat,
    Upload,
)
from data_owner.messages.errors import MismatchError
from protocol.match_keys.layout import SLOTS_1, FieldLayout, Layout
from protocol.schema import Kind, Schema
from protocol.terms import EncodingName, Terms
from protocol.text import header_key

if TYPE_CHECKING:
    import numpy as np
    import polars as pl
    from numpy.typing import NDArray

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
# In a required field, by version. Ethan and Nathan share 41 percent, a name of five letters with an error 44, and one
# of six 53.
_STRICTER = {1: 15, 2: 10}
_REQUIRED_DATE = 60  # one birthday in two years shares up to 40 percent, and a swap of day and month leaves 75


_FIRST_OF_TWO = Seat()


class Coverage(NamedTuple):
    """For each person, how many of the `slots` hold a tag. `duplicates` share theirs with an earlier person."""

    tags: NDArray[np.int64]
    slots: int
    records: int
    duplicates: int


@dataclass(frozen=True)
class MatchKeys(SchemaEncoding):
    """Slots for each person, which all the person's variants share."""

    seat: Seat = _FIRST_OF_TWO

    name: ClassVar[EncodingName] = "match-keys"
    version: ClassVar[Literal[1, 2]] = 2
    needs_roles = True

    @cached_property
    def layout(self) -> Layout:
        """What the linkage unit is told of the fields."""
        return layout_of(self.schema, self.version)

    @property
    def max_variants(self) -> int:
        return 8  # a few names and addresses, each with its short forms

    @property
    def row_bytes(self) -> int:
        from data_owner.encoding.minhashes import FIELD_BYTES

        return FIELD_BYTES * len(self.schema.fields)

    @property
    def set_bit_bounds(self) -> tuple[int, int]:
        return 1, 8 * self.row_bytes

    def terms(self) -> dict[str, object]:
        bits = 8 * self.layout.record_bytes
        return {"filter_bits": bits, "max_variants": self.max_variants, "match_keys": self.layout}

    def check_terms(self, terms: Terms) -> None:
        if terms.match_keys != self.layout:
            raise MismatchError(
                "The match keys in this invitation's terms are not those of its schema. It was altered, or made by a "
                "release that encodes differently. Nothing was sent. Use the same release, and ask for a new one.",
                code="layout-differs",
            )

    def encoder(self, master: bytes) -> Encoder:
        from data_owner.encoding.minhashes import MinHasher

        return MinHasher(self.schema, self.layout, master)

    def expect(self, rows: int) -> None:
        from data_owner.encoding.runs import expect

        expect(rows)

    def short_forms(self, values: pl.DataFrame) -> tuple[pl.Series, pl.DataFrame]:
        from data_owner.encoding.short_forms import short_forms

        return short_forms(values, self.schema, bare_surnames=self.version > 1)

    def digest(self, master: bytes) -> bytes:
        import numpy as np

        from data_owner.cleaning import cleaned_probes
        from data_owner.encoding.slots.ladder import ladder_of
        from data_owner.encoding.slots.records import Slots

        # Every command asks for this, so the probe has a single record, and the other recipes count as text.
        signatures, people = self.encoder(master).encode(cleaned_probes(self.schema).head(1)), np.zeros(1, np.uint32)
        first = self.seat._replace(position=0)  # whichever owner this is
        record = Slots(signatures, people, _some_refs(1), self.layout, (master, master), first, records=1).of(people)
        ladder = json.dumps(ladder_of(self.layout)).encode()
        return hashlib.sha256(super().digest(master) + record.tobytes() + ladder).digest()

    def choose(
        self,
        encoded: Filters,
        people: NDArray[np.uint32],
        refs: NDArray[np.uint8],
        master: bytes,
        roles: Roles,
        own: NDArray[np.uint8],
    ) -> Choice:
        from data_owner.encoding.slots.resending import choose

        return choose(encoded, people, refs, self.layout, master, roles, own)

    def upload(
        self,
        encoded: Filters,
        people: NDArray[np.uint32],
        refs: NDArray[np.uint8],
        keys: tuple[bytes, bytes],
        on_progress: Progress = lambda step, share: None,
        roles: Roles | None = None,
        with_decoys: bool = True,
    ) -> Upload:
        import numpy as np

        from data_owner.encoding.slots.records import Slots

        if not len(refs):  # a submission that only withdraws people
            return super().upload(encoded, people, refs, keys)
        progress = partial(on_progress, "Choosing tags")
        slots = Slots(
            encoded,
            people,
            refs,
            self.layout,
            keys,
            self.seat,
            roles=roles,
            with_decoys=with_decoys,
            on_progress=progress,
        )
        decoys = slots.decoys() if with_decoys else None
        return Upload(np.full(len(refs), slots.records), slots.of, decoys, needs_many=not slots.is_large)

    def coverage(
        self, encoded: Filters, people: NDArray[np.uint32], master: bytes, roles: Roles | None = None
    ) -> Coverage:
        """Find which tags could be sent, as `upload` does. No record is made, and any refs will do."""
        from data_owner.encoding.slots.records import Slots

        refs = _some_refs(int(people[-1]) + 1)
        slots = Slots(encoded, people, refs, self.layout, (master, master), self.seat, roles=roles)
        return Coverage(slots.real_tags, slots.slots, slots.records, slots.duplicates)

    @property
    def compared_fields(self) -> list[str]:
        return sorted(self.schema.fields)

    def by_field(self, figures: Sequence[Figure] | None) -> dict[str, Figure] | None:
        if not figures or len(figures) != len(self.compared_fields):
            return None
        by_name = dict(zip(self.compared_fields, figures, strict=True))
        return {name: by_name[name] for name in self.schema.fields}


class MatchKeys1(MatchKeys):
    """Version 1, which only stored projects have: one vector of tags for each person, with no atoms."""

    name = "match-keys-1"
    version = 1
    resends_everybody = True  # a tag is sent only if nobody else in the file has it
    needs_roles = False

    def dummies(self, encoded: Filters, refs: NDArray[np.uint8]) -> Filters:
        return encoded * 0  # a signature with no value has a dummy in every slot

    def digest(self, master: bytes) -> bytes:
        from data_owner.cleaning import cleaned_probes
        from data_owner.encoding.version1.tags import Tagger

        tagger = Tagger(self.layout, master)
        columns = self.encoder(master).encode(cleaned_probes(self.schema)).T
        tags = b"".join(tagger.values(slot, columns).tobytes() for slot in range(SLOTS_1))
        return hashlib.sha256(SchemaEncoding.digest(self, master) + tags).digest()

    def upload(
        self,
        encoded: Filters,
        people: NDArray[np.uint32],
        refs: NDArray[np.uint8],
        keys: tuple[bytes, bytes],
        on_progress: Progress = lambda step, share: None,
        roles: Roles | None = None,
        with_decoys: bool = True,
    ) -> Upload:
        import numpy as np

        from data_owner.encoding.version1.vectors import Vectors

        if not len(refs):  # a submission that only withdraws people
            return super().upload(encoded, people, refs, keys)
        progress = partial(on_progress, "Finding repeated tags")
        vectors = Vectors(encoded, people, refs, self.layout, keys, progress)
        return Upload(np.ones(len(refs), np.int64), vectors.of, histogram=vectors.histogram, needs_many=True)

    def coverage(
        self, encoded: Filters, people: NDArray[np.uint32], master: bytes, roles: Roles | None = None
    ) -> Coverage:
        from data_owner.encoding.version1.vectors import Vectors

        vectors = Vectors(encoded, people, _some_refs(int(people[-1]) + 1), self.layout, (master, master))
        return Coverage(vectors.real_tags(), SLOTS_1, 1, vectors.duplicates)


def _some_refs(people: int) -> NDArray[np.uint8]:
    import numpy as np

    from protocol.wire import REF_BYTES

    return np.frombuffer(hashlib.shake_128().digest(people * REF_BYTES), np.uint8).reshape(people, REF_BYTES)


def layout_of(schema: Schema, version: Literal[1, 2] = 2) -> Layout:
    """The layout of a schema with match keys."""
    attributes = dict(sorted(attributes_of(schema).items()))
    in_order = list(attributes.values())
    names = sorted(in_order.index(name) for name in (Attribute.GIVEN_NAME, Attribute.SURNAME) if name in in_order)
    return Layout(
        version=version,
        fields=tuple(_field(name, schema, attribute, version) for name, attribute in attributes.items()),
        swappable=(names[0], names[1]) if len(names) == 2 else None,
    )


def _field(name: str, schema: Schema, attribute: Attribute, version: int) -> FieldLayout:
    spec = schema.fields[name]
    is_email = version > 1 and "mail" in header_key(name)  # which changes, and which a household may share
    entropy, minhash_entropy = _BY_ATTRIBUTE.get(attribute, _BY_KIND[spec.kind])
    is_exact = spec.kind is Kind.CATEGORY or (spec.kind is Kind.CODE and spec.required)  # twins' numbers differ by one
    alike = _ALIKE_IN_FULL if attribute is Attribute.FULL_NAME else _ALIKE
    if spec.required:
        alike = _REQUIRED_DATE if spec.kind is Kind.DATE else alike + _STRICTER[version]
    return FieldLayout(
        entropy=entropy,
        minhash_entropy=0 if is_exact else minhash_entropy,
        weight=min(max(int(10 * spec.weight + 0.5), 1), 40),
        alike=alike,
        personal=attribute in _PERSONAL,
        identifying=spec.kind is Kind.CODE and attribute is Attribute.OTHER and not is_email,
        required=spec.required,
    )
