"""The JSON bodies of the REST interface. Requests refuse unknown keys; replies allow them, so that they can grow."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from protocol.match_keys.layout import Decoys, Histogram
from protocol.terms import MAX_RECORDS, Terms

MAX_CHUNKS = 100_000  # far more than the largest upload needs, and few enough to list in a status
MAX_PAIRS_PER_PAGE = 50_000  # about 4 MB of JSON

Hex128 = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Hex256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{32,128}$")]
SealedDecoys = Annotated[
    Decoys | None,
    Field(description="With match keys, an owner's first records come with them. Later ones may bring new ones."),
]
SealedHistogram = Annotated[Histogram | None, Field(description="With match keys 1, all records come with one.")]
FieldAgreement = Annotated[
    tuple[float, ...] | None,
    Field(
        description="With match keys and at least 100 links: for each field of the layout, the share of the links in "
        "which it agrees, to the nearest twentieth.",
    ),
]
FieldPresence = Annotated[
    tuple[float, ...] | None,
    Field(description="As `field_agreement`, for the links in which both people have the field. Not for match keys 1."),
]
FieldWeights = Annotated[
    tuple[tuple[float, float], ...] | None,
    Field(
        description="With match keys, `probabilities` and at least 100 links: for each field of the layout, what "
        "agreeing and what differing count for, in bits against a blank. Both are 0 if fewer than 100 links have it.",
    ),
]


class Role(StrEnum):
    """The inviter's records are indexed, and the joiner's are streamed through the index."""

    INVITER = "inviter"
    JOINER = "joiner"

    @property
    def partner(self) -> "Role":
        """The other owner's role."""
        return Role.JOINER if self is Role.INVITER else Role.INVITER


class State(StrEnum):
    """A project moves through these in order, and ends as done or failed."""

    INVITED = "invited"
    AGREEING = "agreeing"
    UPLOADING = "uploading"
    QUEUED = "queued"
    MATCHING = "matching"
    DONE = "done"
    FAILED = "failed"


class Request(BaseModel):
    """A body that a party sends. It may hold no unknown key."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Reply(BaseModel):
    """A body that the linkage unit sends. A later release may add keys to it."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class Problem(Reply):
    """A refusal, in the form of RFC 9457."""

    title: str
    status: int
    code: str
    detail: str


class Created(Reply):
    """A new project, and the two tokens that open it."""

    project_id: Hex128
    token: Token = Field(repr=False, description="The inviter's token.")
    join_token: Token = Field(repr=False, description="For the other owner. It works once.")
    invitation_expires_at: datetime


class Join(Request):
    """Takes the seat that the join token stands for."""

    token: Token | None = Field(
        None,
        repr=False,
        description="A random token that the joiner has made and saved, so that the call is safe to repeat. "
        "Without it, the linkage unit makes one.",
    )


class Joined(Reply):
    """The joiner's token, and the terms to check before any upload."""

    token: Token = Field(repr=False)
    terms: Terms


class KeyShare(Request):
    """An X25519 public key, and a tag that only a holder of the invitation can make."""

    public_key: Hex256
    tag: Hex256


class Confirmation(Request):
    """One tag for each thing that must agree, so that a mismatch can be named."""

    key: Hex256
    terms: Hex256
    encoder: Hex256


class Handshake(Reply):
    """What the other owner has posted so far."""

    key_share: KeyShare | None = None
    confirmation: Confirmation | None = None


class Record(Request):
    """One filter under its pseudonym."""

    ref: Hex128 = Field(description="A person's pseudonym. Up to `max_variants` consecutive records may share it.")
    filter: str = Field(
        repr=False, description="Base64 of the packed filter and any gold tag; bit 0 is the high bit of byte 0."
    )


class Records(Request):
    """A chunk as JSON."""

    records: list[Record]


class Seal(Request):
    """What the owner has sent in all. The chunks are numbered from 0."""

    chunks: int = Field(ge=0, le=MAX_CHUNKS)
    records: int = Field(ge=0, le=MAX_RECORDS, description="Distinct refs: a person's variants count once.")
    decoys: SealedDecoys = None
    histogram: SealedHistogram = None


class Upload(Reply):
    """The caller's own upload so far."""

    chunks: list[int]
    records: int = Field(description="Distinct refs: a person's variants count once.")
    sealed: bool


class Caveat(StrEnum):
    """Why the estimated share of false links may be too low."""

    EQUAL_RECORDS = "equal-records"  # many links are of records that others in their own file equal
    THIN_RECORDS = "thin-records"  # many links are of records with most of their values missing
    FEW_FIELDS = "few-fields"  # different people are often equal in everything that is encoded
    CROWDS = "crowds"  # records that are like very many others were left unlinked, to keep within the limit on pairs
    RELATIVES = "relatives"  # many pairs score as relatives do, and some of those may be among the links
    DIFFERENT_NUMBERS = "different-numbers"  # many pairs were left unlinked for their personal numbers alone
    UNLIKE_IDENTIFIERS = "unlike-identifiers"  # the owners' numbers differ too often to keep anybody apart


class Grade(StrEnum):
    """How much evidence a link has."""

    SURE = "sure"
    DOUBTFUL = "doubtful"


class Interval(Reply):
    """A measured share, and its 95% confidence interval."""

    value: float
    low: float
    high: float


class Measured(Reply):
    """How the links agree with the gold tags. A part is null if it would rest on fewer than 100 people."""

    precision: Interval | None = Field(None, description="Of the links of two people with tags, those that share one.")
    recall: Interval | None = Field(None, description="Of the pairs that share a tag, those that are linked.")


class Outcome(Reply):
    """How the pairs were decided. Both owners see the same."""

    threshold: float = Field(
        description="The threshold that was applied: in the measure of the terms or, with match keys, as a share of "
        "the highest score."
    )
    basis: str = Field(
        description="`cautious`: the threshold was to be chosen, but there were too few records to estimate from.",
        json_schema_extra={"enum": ["terms", "estimated", "cautious"]},
    )
    false_link_share: float | None = Field(
        None, description="An estimate, given when the basis is `estimated` and there are links."
    )
    caveats: tuple[str, ...] = Field(
        (),
        description="Why the estimate may be too low: " + ", ".join(f"`{caveat}`" for caveat in Caveat) + ".",
    )
    recall: float | None = Field(
        None, description="For `lsh`: the share of the exact search's pairs that it found, on a sample that had any."
    )
    exact_search: bool = Field(
        False, description="For `lsh`: the exact search was no slower and ran in its place, so `recall` is 1."
    )
    field_agreement: FieldAgreement = None
    field_presence: FieldPresence = None
    field_weights: FieldWeights = None
    measured: Measured | None = Field(None, description="Present if the terms have `gold`.")


class ResultSum(Reply):
    """What the caller's whole result comes to, so that a download that is cut or changed is not taken for it."""

    count: int = Field(description="Of the pairs or, in a study, of the people.")
    crc32: int = Field(description="Of all their bytes in the packed form, in order and without any page's header.")


class Status(Reply):
    """Where the project stands, as far as the caller may know."""

    project_id: Hex128
    role: Role
    state: State
    terms: Terms
    upload: Upload
    partner_sealed: bool
    progress: float = Field(description="The share of the matching that is done, in tenths.")
    outcome: Outcome | None = None
    result: ResultSum | None = Field(None, description="Once the project is done, unless it was stored without one.")
    failure: str | None = Field(None, description="Why the project failed or, while it is queued, is held up.")
    expires_at: datetime


class Pair(Reply):
    """A link between one of the caller's people and one of the other owner's."""

    ref: Hex128
    partner_ref: Hex128
    grade: str | None = Field(None, description="Present only if the terms ask for `grades`.", examples=list(Grade))
    probability: float | None = Field(
        None, description="With `probabilities`: the chance that the link is true, or null if there is no estimate."
    )
    differs: tuple[int, ...] | None = Field(
        None,
        description="With `probabilities`: the places of the layout's fields that both people have and that are not "
        "equal. It is null for filters.",
    )


class PairPage(Reply):
    """The caller's matched pairs, sorted by `ref` and then by `partner_ref`."""

    pairs: list[Pair]
    next_offset: int | None
