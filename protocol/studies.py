"""The JSON bodies of `/v2`, which serves studies: projects whose result is a key for each person.

A study has 2 to 20 parties. A party is known by its position in the terms' `parties`, and the inviter's is 0.
"""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from protocol.amendments import AmendmentRecord, OpenAmendment
from protocol.messages import (
    MAX_CHUNKS,
    Confirmation,
    FieldAgreement,
    FieldPresence,
    FieldWeights,
    Hex128,
    Hex256,
    KeyShare,
    Measured,
    Reply,
    Request,
    ResultSum,
    SealedDecoys,
    SealedHistogram,
    Token,
)
from protocol.terms import MAX_RECORDS, Terms

MAX_KEYS_PER_PAGE = 100_000  # about 8 MB of JSON, or 3 MB packed
MAX_WITHDRAWALS_PER_LIST = 100_000  # about 3.5 MB of JSON
MAX_CLAIMS_PER_LIST = 50_000  # about 4.5 MB of JSON
MAX_CORRECTIONS = 40_000  # in each of three lists, and so under 7 MB of JSON
MAX_NOTE_BYTES = 8 * 2**20
NOTE_MEDIA_TYPE = "application/octet-stream"
KEY_BYTES = 16


class StudyState(StrEnum):
    """A study is `uploading` until every party has sealed once. A standing one then goes round the last four."""

    INVITED = "invited"
    AGREEING = "agreeing"
    UPLOADING = "uploading"
    QUEUED = "queued"
    MATCHING = "matching"
    DONE = "done"
    FAILED = "failed"


class Founded(Reply):
    """A new study, the inviter's token, and a join token for each other party, by name."""

    project_id: Hex128
    token: Token = Field(repr=False, description="The inviter's token.")
    join_tokens: dict[str, Token] = Field(repr=False, description="Each works once, and only for that party's seat.")
    invitation_expires_at: datetime


class Seated(Reply):
    """The party whose seat the join token stood for, its own token, and the terms to check before any upload."""

    party: str
    token: Token = Field(repr=False)
    terms: Terms


class WrappedKey(Request):
    """The study's key, under a key that only the inviter and one partner have (AES key wrap, RFC 3394)."""

    wrapped: Annotated[str, Field(pattern=r"^[0-9a-f]{80}$")]


class Mailbox(Reply):
    """What one party has left for the caller. Only the inviter leaves a wrapped key."""

    key_share: KeyShare | None = None
    confirmation: Confirmation | None = None
    wrapped_key: WrappedKey | None = None


class Withdrawals(Request):
    """One numbered list of a submission: the refs of people who are to be erased.

    An unknown ref is passed over. A ref that the same submission also sends is withdrawn.
    """

    refs: list[Hex128] = Field(min_length=1, max_length=MAX_WITHDRAWALS_PER_LIST, fail_fast=True)
    dropped: bool = Field(
        False,
        description="These people have only left the caller's file. Their records are erased, but each ref gets its "
        "key back if it is sent again, and an undo brings them back.",
    )


class Claim(Request):
    """The key that one of the caller's people had, whether or not that person is in the caller's file now."""

    ref: Hex128
    person: Hex128


class Claims(Request):
    """One numbered list of a submission: keys from a run that the linkage unit has lost in a restore.

    Send it before any chunk, since it also lets the submission bring records when none are left.
    """

    run: int = Field(ge=1, le=2**48, description="The number of the last run whose keys the caller was served.")
    run_id: Hex128 = Field(description="That run's ID, which is no longer among `run_ids`.")
    keys: list[Claim] = Field(max_length=MAX_CLAIMS_PER_LIST, fail_fast=True)


class Corrections(Request):
    """What the caller knows better than the matching. A submission with these is spent, and can be undone."""

    parted: list[Claim] = Field(
        [],
        max_length=MAX_CORRECTIONS,
        fail_fast=True,
        description="All the caller's partings, oldest first, in place of its earlier ones. Each ref loses that key, "
        "and is kept apart from whoever else has it. A ref that is no longer listed gets its key back.",
    )
    regrouped: list[Hex128] = Field(
        [],
        max_length=MAX_CORRECTIONS,
        fail_fast=True,
        description="Refs whose new records are of the same people as before, so that they keep their keys.",
    )
    unmerged: list[Hex128] = Field(
        [],
        max_length=MAX_CORRECTIONS,
        fail_fast=True,
        description="Refs that leave the caller's other refs with which release 2 gave them one key.",
    )


class SubmissionSeal(Request):
    """What the party has sent in this submission. Each kind of part is numbered from 0."""

    chunks: int = Field(ge=0, le=MAX_CHUNKS)
    records: int = Field(ge=0, le=MAX_RECORDS)
    lists: int = Field(0, ge=0, le=MAX_CHUNKS)
    withdrawals: int = Field(0, ge=0, le=MAX_RECORDS, description="The lengths of the lists, added up.")
    notes: int = Field(0, ge=0, le=MAX_CHUNKS)
    claims: int = Field(0, ge=0, le=MAX_CHUNKS, description="How many lists of claims.")
    corrections: bool = Field(False, description="Whether it has any.")
    stamp: Hex128 | None = Field(
        None, description="A random name for this submission, by which the caller knows it in `stamps`."
    )
    undo_key: Hex256 | None = Field(
        None,
        repr=False,
        description="With records or dropped refs: a secret under which the linkage unit encrypts what they replace, "
        "and which it then forgets. With `undoes`: the one that that submission had.",
    )
    undoes: int = Field(
        0, ge=0, description="`undoable` in the status, to take that submission back. This one then has no records."
    )
    decoys: SealedDecoys = None
    histogram: SealedHistogram = None


class OpenSubmission(Reply):
    """What has arrived of the caller's next submission."""

    chunks: list[int]
    records: int
    lists: list[int]
    withdrawals: int
    notes: list[int] = Field([])
    claims: list[int] = Field([])
    corrections: bool = False


class StudyOutcome(Reply):
    """How good the latest run's links are thought to be, over all parties. Every party sees the same."""

    false_link_share: float | None = Field(
        None, description="An estimate. It is null where the links are too few to give one without hinting at them."
    )
    caveats: tuple[str, ...] = Field((), description="Why the estimate may be too low, as for `/v1`.")
    field_agreement: FieldAgreement = None
    field_presence: FieldPresence = None
    field_weights: FieldWeights = None
    measured: Measured | None = Field(
        None, description="With `gold`. In a standing study, it stays until 100 people with tags have changed."
    )


class StudyStatus(Reply):
    """Where the study stands, as far as the caller may know. It has no count of another party's people or links."""

    project_id: Hex128
    party: str = Field(description="The caller's name.")
    state: StudyState
    terms: Terms = Field(description="As the study began. `amendments` has what has changed since.")
    amendments: list[AmendmentRecord] = Field([], description="Those in effect, in order.")
    proposal: OpenAmendment | None = None
    proposed: int = Field(0, description="The highest number that a proposal has had.")
    locked: list[str] = Field([], description="The seats whose homes are locked out, until an amendment settles them.")
    waiting_for: list[str] = Field(description="The parties that have yet to join, agree, or seal for the first time.")
    departed: list[str] = Field(description="The parties that have left.")
    sealed: int = Field(description="How many submissions the caller has sealed. Its next has this number plus 1.")
    covered: int = Field(description="The caller's last submission that a finished run has covered, or 0.")
    submissions_left: int = Field(description="How many more may bring records. Withdrawals alone are always taken.")
    stamps: list[Hex128 | None] = Field([], description="The `stamp` of each submission that the caller has sealed.")
    notes: list[int] = Field([], description="How many notes each of those has.")
    undoable: int = Field(
        0,
        description="The caller's last submission with records or dropped refs, if it came with an `undo_key` and has "
        "not been undone. Otherwise 0.",
    )
    inherited: int = Field(0, description="How many of `sealed` are from before the seat was last reinvited.")
    succeeds: bool = Field(False, description="The caller's next records replace all those of the seat's earlier home.")
    people: int = Field(0, description="How many people the last good run found the caller's seat to have.")
    withdrawn: Hex256 | None = Field(None, description="SHA-256 of the seat's list of the withdrawn, if it has one.")
    submission: OpenSubmission
    run: int = Field(description="The number of the run whose keys are served, or 0 if there are none yet.")
    run_id: Hex128 | None = Field(
        None, description="Unlike its number, no restore repeats it. It is null for a run of release 2."
    )
    run_ids: list[Hex128] = Field(
        [], description="Of all the runs that were served. If one has gone, the linkage unit was restored."
    )
    progress: float = Field(description="The share of the present run that is done, in tenths.")
    outcome: StudyOutcome | None = None
    result: ResultSum | None = Field(None, description="Of the keys that are served.")
    failure: str | None = Field(None, description="Why the state is `failed` or, while a run is queued, why it waits.")
    expires_at: datetime


class PersonKey(Reply):
    """One of the caller's people, and the study's random name for that person."""

    ref: Hex128
    person: Hex128
    certainty: float | None = Field(
        None,
        description="With `probabilities`: the chance that this key is right, whether or not the person was linked. "
        "It is null if there is no estimate.",
    )


class KeyPage(Reply):
    """The keys of all the caller's current people, matched or not, sorted by `ref`."""

    run: int
    keys: list[PersonKey]
    next_offset: int | None
