"""The terms of a project: fixed before any upload, and all that the linkage unit knows of the encoding."""

from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from protocol.match_keys.layout import MOST_RECORDS, Layout
from protocol.names import PartyName

MIN_FILTER_BITS = 8
MAX_FILTER_BITS = 16_384  # so that the set bits of a pair can be counted in 16 bits
_MAX_RECORD_BITS = 32_768  # of match keys, whose records grow with the fields
MAX_RECORDS = 200_000_000  # so that all their variants can be numbered in 32 bits
MAX_PARTIES = 20  # every pair of them is searched, and twenty make 190 pairs
DEFAULT_KEEP_DAYS = 1826
SPARE_SUBMISSIONS = 24  # for the first file, corrections and mistakes, beside a top-up in every month
MAX_SUBMISSIONS = 10_000
MAX_KEEP_DAYS = 36_525
MAX_VARIANTS = 16  # each is one more filter that an owner can probe the other's file with
GOLD_BYTES = 8  # of a keyed tag, so that two of 200 million numbers hardly ever share one
MAX_PAIRS = 50_000_000  # that one run may find, unless its operator allows more; 600 MB while they are held
DEFAULT_RECALL = 0.995  # so lsh loses fewer true links than errors in the files usually do


class Measure(StrEnum):
    """How two filters are compared. With c common bits, Dice is 2c / (a + b), and Jaccard c / (a + b - c)."""

    DICE = "dice"
    JACCARD = "jaccard"


class Pairing(StrEnum):
    """Whether a record may have one partner, or every partner that reaches the threshold."""

    ONE_TO_ONE = "one-to-one"
    ALL = "all"


class Method(StrEnum):
    """`pivot` is the fastest exact search. The paper's other methods find the same pairs, and `lsh` most of them."""

    PIVOT = "pivot"
    PIVOT_FULL = "pivot-full"
    PIVOT_MTREE = "pivot-mtree"
    MTREE = "mtree"
    LSH = "lsh"


class Delivery(StrEnum):
    """What an owner gets: its matched `pairs`, or `keys`, which are a random name for each of its people."""

    PAIRS = "pairs"
    KEYS = "keys"


class Origin(StrEnum):
    """Who makes the filters. Owners of external filters have agreed on a key elsewhere, and skip the handshake."""

    PIVOTLINK = "pivotlink"
    EXTERNAL = "external"


EncodingName = Literal["filters", "match-keys", "match-keys-1"]
Similarity = Annotated[float, Field(gt=0, le=1, allow_inf_nan=False)]

# The same similarity in both measures. Unrelated filters that are half full reach it by chance.
_DEFAULT_FLOOR = {Measure.DICE: 0.5, Measure.JACCARD: 0.33}


def _default_floor(terms: dict[str, Any]) -> float:
    return _DEFAULT_FLOOR[terms["measure"]]


def _default_max_set_bits(terms: dict[str, Any]) -> int:
    return int(terms.get("filter_bits", 0)) * 4 // 5


def default_submissions(keep_days: int | None) -> int:
    """One for each month of a standing study, and some to spare. A project with no `keep_days` takes one."""
    return round(keep_days * 12 / 365.25) + SPARE_SUBMISSIONS if keep_days else 1


_TERMS_OF_FILTERS = ("measure", "threshold", "floor", "method", "recall", "min_set_bits", "max_set_bits", "calibration")


class Calibration(BaseModel):
    """Three figures about the encoding, with which the linkage unit can weigh a pair without knowing its fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    complete_bits: int = Field(ge=1, le=MAX_FILTER_BITS, description="The set bits of a record with no value missing.")
    household_share: float = Field(ge=0, le=1, description="The share of a record that its household has in common.")
    personal_share: float = Field(
        ge=0, le=1, description="The share in which twins differ, or a parent and a child of one name, if that is less."
    )


class Terms(BaseModel):
    """What the owners have agreed to let the linkage unit do. A default is what stored terms mean that lack it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    filter_bits: int = Field(
        ge=MIN_FILTER_BITS,
        le=_MAX_RECORD_BITS,
        description=f"The length of every record. A filter has at most {MAX_FILTER_BITS:,} bits.",
    )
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
        DEFAULT_RECALL,
        ge=0.5,
        le=0.9999,
        description="For `lsh`: the share of the exact search's pairs to find. In large one-to-one linkages, only "
        "each person's best pair counts.",
    )
    min_set_bits: int = Field(0, ge=0, le=MAX_FILTER_BITS, description="A filter with fewer set bits is refused.")
    max_set_bits: int = Field(
        default_factory=_default_max_set_bits,
        ge=1,
        le=_MAX_RECORD_BITS,
        description="A filter with more set bits is refused. By default four fifths of its length.",
    )
    max_records: int = Field(50_000_000, ge=1, le=MAX_RECORDS, description="The most refs that an owner may send.")
    max_variants: int = Field(
        1, ge=1, le=MAX_VARIANTS, description="The most filters under one ref: the names and addresses of one person."
    )
    grades: bool = Field(False, description="Each link comes with a grade, `sure` or `doubtful`.")
    probabilities: bool = Field(
        False,
        description="With `grades`, each link also has its `probability` and `differs`. In a study, each key has its "
        "`certainty`.",
    )
    gold: bool = Field(
        False,
        description=f"Every record ends in {GOLD_BYTES} more bytes: a keyed tag of a number that only one person has, "
        "or zeros. The tags play no part in linking, and measure its precision and recall.",
    )
    calibration: Calibration | None = Field(
        None, description="With it, an automatic threshold applies to a score that allows for blanks and common values."
    )
    match_keys: Layout | None = Field(
        None, description="With it, a person is some records of slots, and the files are joined on their tags."
    )
    parties: tuple[PartyName, ...] = Field(
        (), max_length=MAX_PARTIES, description="The owners' names, the inviter's first. By default there are two."
    )
    result: Delivery = Field(Delivery.PAIRS, description="`keys` makes the project a study, which `/v2` serves.")
    standing: bool = Field(False, description="Owners may add, correct and withdraw people after the first run.")
    keep_days: int | None = Field(
        default_factory=lambda terms: DEFAULT_KEEP_DAYS if terms.get("standing") else None,
        ge=1,
        le=MAX_KEEP_DAYS,
        description="A standing project is erased this many days after it is created. By default five years.",
    )
    max_submissions: int = Field(
        default_factory=lambda terms: default_submissions(terms.get("keep_days")),
        ge=1,
        le=MAX_SUBMISSIONS,
        description="How often each owner may send records. By default, in a standing project, once for each month of "
        f"`keep_days` and {SPARE_SUBMISSIONS} times more.",
    )

    @field_validator("threshold", mode="wrap")
    @classmethod
    def _one_fault_for_both_forms(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError("should be auto, or a number above 0 and at most 1") from None

    @model_validator(mode="after")
    def _bounds_are_ordered(self) -> Self:
        if self.filter_bits > MAX_FILTER_BITS and not self.match_keys:
            raise ValueError(f"a filter has at most {MAX_FILTER_BITS:,} bits")
        if not self.min_set_bits <= self.max_set_bits <= self.filter_bits:
            raise ValueError("min_set_bits must not exceed max_set_bits, nor max_set_bits exceed filter_bits")
        if self.calibration and self.calibration.complete_bits >= self.filter_bits:
            raise ValueError("calibration.complete_bits must be less than filter_bits")
        return self

    @model_validator(mode="after")
    def _parties_and_result_agree(self) -> Self:
        if conflicts := list(self._conflicts()):
            raise ValueError("; ".join(conflicts))
        return self

    def _conflicts(self) -> Iterator[str]:
        if len({name.casefold() for name in self.parties}) != len(self.parties) or len(self.parties) == 1:
            yield "name at least two parties, and each once"
        if self.result is Delivery.PAIRS and (self.standing or len(self.parties) > 2):
            yield "pairs are for two owners and one run, so more owners or a standing project need the result keys"
        if self.result is Delivery.KEYS and self.grades:
            yield "a grade would show that a person was linked, so it cannot go with the result keys"
        if self.result is Delivery.PAIRS and self.probabilities and not self.grades:
            yield "pairs have probabilities only together with grades"
        if self.result is Delivery.KEYS and self.pairs is Pairing.ALL:
            yield "keys give each person one cluster, so they cannot go with all pairs"
        if self.match_keys:
            yield from self._conflicts_with_match_keys(self.match_keys)
        if self.standing and self.keep_days is None:
            yield "a standing project needs keep_days"
        if not self.standing and (self.keep_days is not None or self.max_submissions > 1):
            yield "only a standing project keeps encodings or takes several submissions, so make it a standing one"

    def _conflicts_with_match_keys(self, layout: Layout) -> Iterator[str]:
        plain = Terms.model_construct(filter_bits=(bits := 8 * layout.record_bytes))
        if self.filter_bits != bits:
            yield f"a record of these match keys has {bits} filter_bits"
        elif changed := [name for name in _TERMS_OF_FILTERS if getattr(self, name) != getattr(plain, name)]:
            yield (
                "match keys are joined in one way, and their threshold is always chosen from the data, "
                f"so leave out: {', '.join(name for name in changed if name != 'floor' or 'measure' not in changed)}"
            )

    @property
    def encoding(self) -> EncodingName:
        """The name by which each side looks up its one object for the encoding."""
        if not self.match_keys:
            return "filters"
        return "match-keys-1" if self.match_keys.version == 1 else "match-keys"

    @property
    def records_per_ref(self) -> int:
        """The most records that may share a ref. With match keys, a person's variants share them all."""
        return {"filters": self.max_variants, "match-keys": MOST_RECORDS, "match-keys-1": 1}[self.encoding]

    @property
    def names(self) -> tuple[str, ...]:
        """The parties' names by position, whether or not the terms give any."""
        return self.parties or ("inviter", "joiner")

    @property
    def filter_bytes(self) -> int:
        """The length of a packed filter."""
        return (self.filter_bits + 7) // 8

    @property
    def record_bytes(self) -> int:
        """The length of what follows a ref on the wire: a filter, and any gold tag."""
        return self.filter_bytes + GOLD_BYTES * self.gold
