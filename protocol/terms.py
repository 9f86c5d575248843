"""The terms of a project: fixed before any upload, and all that the linkage unit knows of the encoding."""

from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MIN_FILTER_BITS = 8
MAX_FILTER_BITS = 16_384
MAX_RECORDS = 200_000_000
MAX_PAIRS = 50_000_000  # that one run may find, unless its operator allows more; 600 MB while they are held
DEFAULT_RECALL = 0.995


class Measure(StrEnum):
    DICE = "dice"
    JACCARD = "jaccard"


class Pairing(StrEnum):
    ONE_TO_ONE = "one-to-one"
    ALL = "all"


class Method(StrEnum):
    """`pivot` is the fastest exact search. The paper's other methods find the same pairs, and `lsh` most of them."""

    PIVOT = "pivot"
    PIVOT_FULL = "pivot-full"
    PIVOT_MTREE = "pivot-mtree"
    MTREE = "mtree"
    LSH = "lsh"


class Origin(StrEnum):
    """Who makes the filters. Owners of external filters have agreed on a key elsewhere, and skip the handshake."""

    PIVOTLINK = "pivotlink"
    EXTERNAL = "external"


Similarity = Annotated[float, Field(gt=0, le=1, allow_inf_nan=False)]

_DEFAULT_FLOOR = {Measure.DICE: 0.5, Measure.JACCARD: 0.33}


def _default_floor(terms: dict[str, Any]) -> float:
    return _DEFAULT_FLOOR[terms["measure"]]


def _default_max_set_bits(terms: dict[str, Any]) -> int:
    return int(terms.get("filter_bits", 0)) * 4 // 5


class Terms(BaseModel):
    """What both owners have agreed to let the linkage unit do."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    filter_bits: int = Field(ge=MIN_FILTER_BITS, le=MAX_FILTER_BITS, description="The length of every filter.")
    filters: Origin = Field(Origin.PIVOTLINK, description="`external` skips the key agreement.")
    measure: Measure = Measure.DICE
    threshold: Similarity | Literal["auto"] = Field(
        "auto", description="Pairs at or above it match. A number means exactly the decimal as written."
    )
    floor: Similarity = Field(
        default_factory=_default_floor,
        description="An automatic threshold is never lower. By default Dice 0.5, or Jaccard 0.33.",
    )
    pairs: Pairing = Pairing.ONE_TO_ONE
    method: Method = Method.PIVOT
    recall: float = Field(
        DEFAULT_RECALL, ge=0.5, le=0.9999, description="For `lsh`: the share of the exact search's pairs to find."
    )
    min_set_bits: int = Field(0, ge=0, le=MAX_FILTER_BITS, description="A filter with fewer set bits is refused.")
    max_set_bits: int = Field(
        default_factory=_default_max_set_bits,
        ge=1,
        le=MAX_FILTER_BITS,
        description="A filter with more set bits is refused. By default four fifths of its length.",
    )
    max_records: int = Field(50_000_000, ge=1, le=MAX_RECORDS, description="The most records that an owner may send.")

    @model_validator(mode="after")
    def _bounds_are_ordered(self) -> Self:
        if not self.min_set_bits <= self.max_set_bits <= self.filter_bits:
            raise ValueError("min_set_bits must not exceed max_set_bits, nor max_set_bits exceed filter_bits")
        return self

    @property
    def filter_bytes(self) -> int:
        return (self.filter_bits + 7) // 8
