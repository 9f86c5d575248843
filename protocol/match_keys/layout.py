"""The messages that match keys add: the layout in the terms, and the decoys in an owner's seal."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

# A person is sent as several records, which hold that person's slots in the order of their tags. A record has its
# slots' tags, and then their atoms: four bytes for each field, which `patterns.py` describes.
RECORD_SLOTS = 16
TAG_BYTES = 6
ATOM_BYTES = 4
MOST_RECORDS = 18  # of a person
MOST_DECOY_BYTES = 2**16  # of their patterns as JSON

# Version 1 sends one vector of tags, and a histogram in place of the decoys.
SLOTS_1 = 256
TAG_BYTES_1 = 4
VECTOR_BITS = SLOTS_1 * TAG_BYTES_1 * 8
LEVELS = 256  # of scores; `agreement.levels` never gives a higher one
GROUPS = 3  # of pairs, by their personal fields; see `agreement.groups_of`

_TELLING = 60
_OF_A_DATE, _OF_A_MIDDLE_NAME = 70, 37  # entropies that no other field has
_MOST_FIELDS = 50  # as in a schema


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class FieldLayout(_Message):
    """What the recipes need to know of one field. It follows from the schema, and holds no name and no value."""

    entropy: int = Field(ge=1, le=240, description="What an equal value says, in tenths of a bit.")
    minhash_entropy: int = Field(
        ge=0, le=80, description="The same for one MinHash of its tokens, or 0 if the field is only used whole."
    )
    weight: int = Field(10, ge=1, le=40, description="The schema's weight, in tenths.")
    alike: int = Field(35, ge=1, le=100, description="Two values agree if this percentage of their MinHashes do.")
    personal: bool = Field(False, description="Relatives differ in it, as in a given name or a date of birth.")
    identifying: bool = Field(False, description="Only one person has each value, as with a health number.")
    required: bool = Field(False, description="Two people are linked only if it agrees.")

    @property
    def is_telling(self) -> bool:
        """Whether it says as much as a year of birth, and more than a sex or an initial."""
        return self.entropy >= _TELLING

    @property
    def is_date(self) -> bool:
        """Only a date has so few tokens that one MinHash says seven bits."""
        return self.minhash_entropy >= _OF_A_DATE

    @property
    def is_middle_name(self) -> bool:
        """Relatives differ in it, but it is too often blank or an initial to count as `personal`."""
        return self.entropy == _OF_A_MIDDLE_NAME


class Layout(_Message):
    """All that the recipes follow from. The fields are in the order of their names' code points."""

    version: Literal[1, 2] = 1
    fields: tuple[FieldLayout, ...] = Field(min_length=1, max_length=_MOST_FIELDS)
    swappable: tuple[int, int] | None = Field(
        None, description="The places of two fields that are often in each other's columns: given name and surname."
    )

    @model_validator(mode="after")
    def _swappable_are_two_fields(self) -> Self:
        if self.swappable and not 0 <= self.swappable[0] < self.swappable[1] < len(self.fields):
            raise ValueError("swappable must be the places of two fields, the lower one first")
        return self

    @property
    def record_bytes(self) -> int:
        """The length of a record."""
        if self.version == 1:
            return VECTOR_BITS // 8
        return RECORD_SLOTS * (TAG_BYTES + ATOM_BYTES * len(self.fields))


class Decoys(_Message):
    """How different people in one owner's own file agree, where they are the only two to have some slot's value."""

    people: int = Field(ge=1, le=2**32, description="How many the owner had when it counted the decoys.")
    patterns: dict[Annotated[str, Field(pattern=r"^[0-9]{1,50}[0-8]$")], Annotated[int, Field(ge=1, le=2**40)]] = Field(
        description="The number of such pairs with each pattern: a digit for each field, and one for the shared slots."
    )


_Counts = Annotated[tuple[Annotated[int, Field(ge=0, le=2**40)], ...], Field(max_length=LEVELS)]


class Histogram(_Message):
    """In version 1, what strangers score in one owner's own file."""

    pairs: int = Field(ge=0, le=2**56, description="How many pairs of people were looked at.")
    counts: tuple[_Counts, _Counts, _Counts] = Field(
        description="How many of them share any slot, for each level of the score from 0: where none of the personal "
        "fields agree, where some do, and where all do."
    )

    @model_validator(mode="after")
    def _counts_are_of_the_pairs(self) -> Self:
        if sum(map(sum, self.counts)) > self.pairs:
            raise ValueError("the counts must not add up to more than the pairs")
        return self


Strangers = Decoys | Histogram  # what an owner's seal says of different people in its file
