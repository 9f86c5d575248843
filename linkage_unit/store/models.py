"""The tables. They hold no filter, no whole ref and no token; times are seconds since the epoch.

A project has parties, amendments and runs. A party has submissions, a submission has chunks, lists and attachments,
and a run covers submissions. The database deletes them all with their project.
"""

import enum
import json
import time
from functools import lru_cache
from typing import ClassVar

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Enum,
    ForeignKey,
    ForeignKeyConstraint,
    Integer,
    LargeBinary,
    String,
    Table,
    Text,
    UniqueConstraint,
    event,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship, validates

from linkage_unit.store.archives import Sums
from linkage_unit.store.checked_rows import CheckedRow
from linkage_unit.store.states import PartyState, ProjectState, RunState, SubmissionState, Verdict, require_transition
from protocol.amendments import Amendment, Membership
from protocol.match_keys.layout import Decoys, Histogram, Strangers
from protocol.terms import Delivery, Origin, Terms

_terms_of = lru_cache(256)(Terms.model_validate_json)  # every request asks for them


class Base(DeclarativeBase):
    """What all the tables share: their column types, and the check of every change of state."""

    type_annotation_map = {  # noqa: RUF012
        int: BigInteger,
        float: Double,
        str: Text,
        bytes: LargeBinary,
        enum.Enum: Enum(enum.Enum, native_enum=False, length=16, values_callable=lambda kind: [m.value for m in kind]),
    }

    @validates("state", "verdict")
    def _follow_the_transitions(self, column: str, new: enum.Enum) -> enum.Enum:
        require_transition(getattr(self, column), new)
        return new


def _part_of(table: str, **columns: str) -> ForeignKeyConstraint:
    """A row belongs to one of `table` in the same project, and goes with it. `columns` maps ours to that table's."""
    columns = {"project_id": "project_id", **columns}
    return ForeignKeyConstraint(list(columns), [f"{table}.{name}" for name in columns.values()], ondelete="CASCADE")


class Installation(Base):
    """One row, which ties the database to its data folder."""

    __tablename__ = "installation"

    id: Mapped[str] = mapped_column(String(32), primary_key=True)


class ApiKey(CheckedRow, Base):
    """A key that lets its holder create projects. A revoked one keeps its row, so that its name is never reused."""

    __tablename__ = "api_keys"

    name: Mapped[str] = mapped_column(String(64), primary_key=True)
    digest: Mapped[bytes] = mapped_column(unique=True)
    created_at: Mapped[float] = mapped_column(default=time.time)
    revoked_at: Mapped[float | None]


class Project(CheckedRow, Base):
    """A linkage under agreed terms. Whoever changes it, a row below it or its uploaded files holds this row's lock."""

    __tablename__ = "projects"

    id: Mapped[str] = mapped_column(String(32), primary_key=True)
    key_name: Mapped[str] = mapped_column(String(64))  # of the API key that created it
    terms: Mapped[str]
    state: Mapped[ProjectState]
    created_at: Mapped[float] = mapped_column(default=time.time)
    expires_at: Mapped[float]
    failure: Mapped[str | None]  # why a study was closed before any run had ended

    # Never loaded by a join: under PostgreSQL, only a later statement sees all that the lock's last holder wrote.
    parties: Mapped[list["Party"]] = relationship(order_by="Party.position", cascade="all, delete-orphan")
    amendments: Mapped[list["StoredAmendment"]] = relationship(order_by="StoredAmendment.number")
    runs: Mapped[list["Run"]] = relationship(order_by="Run.number")

    @property
    def founded(self) -> Terms:
        """The terms that it was created with."""
        return _terms_of(self.terms)

    @property
    def agreed(self) -> Terms:
        """The present terms."""
        return self.membership.terms

    @property
    def membership(self) -> Membership:
        """The project as the amendments in effect have left it. Only a standing study's are looked up."""
        terms = self.founded
        amendments = self.amendments if terms.standing else []
        return Membership.of(self.id, terms, (stored.text for stored in amendments if stored.in_effect))

    @property
    def live_amendments(self) -> list["StoredAmendment"]:
        """Those in effect, and then any open proposal."""
        return [stored for stored in self.amendments if stored.in_effect is not False]

    @property
    def proposal(self) -> "StoredAmendment | None":
        """The amendment that is open."""
        return next((stored for stored in self.amendments if stored.in_effect is None), None)

    @property
    def proposed(self) -> int:
        """The highest number that a proposal has had."""
        return self.amendments[-1].number if self.amendments else 0

    @property
    def incoming(self) -> list["Party"]:
        """The seats that the open proposal invites. Their homes are no members yet."""
        amended = [party for party in self.parties if party.amendment]
        return [party for party in amended if self.proposal and party.amendment == self.proposal.number]

    @property
    def locked(self) -> list[str]:
        """The members whose homes are locked out, whether or not the open proposal invites another."""
        reinvited = self.proposal.content.reinvite if self.proposal else ()
        return [party.name for party in self.parties if party.locked or party.name in reinvited]

    @property
    def to_accept(self) -> list[str]:
        """The members that have yet to accept the open proposal."""
        if not (proposal := self.proposal):
            return []
        return [name for name in self.membership.must_accept(proposal.content) if name not in proposal.accepted]

    @property
    def to_join(self) -> list[str]:
        """The `incoming` seats that have yet to join."""
        return [party.name for party in self.incoming if not party.joined]

    @property
    def to_be_keyed(self) -> list[str]:
        """The `incoming` seats that have yet to be left the study's key."""
        has_key = self.founded.filters is Origin.PIVOTLINK
        return [party.name for party in self.incoming if has_key and not party.wrapped_key]

    @property
    def remaining(self) -> list["Party"]:
        """The parties that have not left, whether or not they have joined."""
        return [party for party in self.parties if not party.departed]

    @property
    def waited_for(self) -> list["Party"]:
        """The parties that have yet to join, to get the key, or to seal for the first time, as the state has it.

        The key of a pair is the one that its two owners have confirmed. A study's is wrapped for each partner.
        No run waits for a party that an amendment has added.
        """
        match self.state:
            case ProjectState.INVITING:
                return [party for party in self.remaining if not party.token_digest]
            case ProjectState.AGREEING if self.agreed.result is Delivery.PAIRS:
                return [party for party in self.remaining[1:] if not party.mutually_confirmed]
            case ProjectState.AGREEING:
                return [party for party in self.remaining[1:] if not party.wrapped_key]
            case ProjectState.OPEN:
                founders = self.founded.names
                return [party for party in self.remaining if not party.seals and party.name in founders]
        return []

    @property
    def served_run(self) -> "Run | None":
        """The newest run that is done, whose results the parties are given."""
        return next((run for run in reversed(self.runs) if run.state is RunState.DONE), None)

    @property
    def last_good_run(self) -> "Run | None":
        """The newest run whose verdict is done. Its files are the ones that are kept, even before it has ended."""
        return next((run for run in reversed(self.runs) if run.verdict is Verdict.DONE), None)

    @property
    def latest_run(self) -> "Run | None":
        """The newest run, or None before the first."""
        return self.runs[-1] if self.runs else None

    @property
    def expired(self) -> bool:
        """A project does not expire in the middle of its matching."""
        return self.expires_at <= time.time() and all(run.state is not RunState.MATCHING for run in self.runs)


class Party(CheckedRow, Base):
    """An owner's seat in a project. Positions count from 0, which is the inviter's, and index `Project.parties`."""

    __tablename__ = "parties"
    __table_args__ = (UniqueConstraint("project_id", "name"),)

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    state: Mapped[PartyState]

    # The seat's invitation. The inviter needs none.
    join_digest: Mapped[bytes | None]
    invitation_expires_at: Mapped[float | None]

    # The amendment that invited it last, and the position of its proposer, who is the inviter in its key agreement.
    amendment: Mapped[int | None]
    sponsor: Mapped[int | None]

    token_digest: Mapped[bytes | None]  # once the party has joined
    downloaded: Mapped[bool] = mapped_column(default=False)  # the audit trail has only the first download of a result

    # A partner's row has the mail of its key agreement in both directions, which so outlasts the inviter's leaving.
    key_share: Mapped[str | None]
    confirmation: Mapped[str | None]
    inviter_key_share: Mapped[str | None]
    inviter_confirmation: Mapped[str | None]
    wrapped_key: Mapped[str | None]

    # In a study, how many people the last good run found the party to have and, if it stands, the folder of their file.
    people: Mapped[int] = mapped_column(default=0)
    generation: Mapped[str | None]

    histogram: Mapped[str | None]  # with match keys, its latest decoys as JSON, for as long as its records are kept
    result: Mapped[str | None]  # the sums of its result from the last good run, which release 1 did not keep

    # The sealed submission that it may undo, the hash of that one's undo key, and the `histogram` from before it.
    undoable: Mapped[int | None]
    undo_digest: Mapped[bytes | None]
    earlier_histogram: Mapped[str | None]
    logged: Mapped[int | None]  # the submission whose undo log the last good run left
    repaired_at: Mapped[float | None]  # when it last sealed claims

    inherited: Mapped[int | None]  # how many submissions the seat's earlier homes sealed
    has_withdrawn: Mapped[bool | None]  # its present home has withdrawn somebody
    withdrawn_digest: Mapped[bytes | None]  # of its `WithdrawnList`

    submissions: Mapped[list["Submission"]] = relationship(
        order_by="Submission.number", lazy="joined", cascade="all, delete-orphan"
    )

    @property
    def joined(self) -> bool:
        """Whether an owner has taken this seat, at any time."""
        return self.state is not PartyState.INVITED

    @property
    def locked(self) -> bool:
        """Whether its home is locked out, and no other is invited."""
        return self.state is PartyState.LOCKED

    @property
    def departed(self) -> bool:
        """Whether it has left its study."""
        return self.state in (PartyState.LEAVING, PartyState.LEFT)

    @property
    def mutually_confirmed(self) -> bool:
        """Whether this partner and the inviter have each left the other a confirmation."""
        return bool(self.confirmation and self.inviter_confirmation)

    def strangers(self, terms: Terms) -> Strangers | None:
        """Its `histogram`, as the matcher takes it."""
        kind = Histogram if terms.encoding == "match-keys-1" else Decoys
        return kind.model_validate_json(self.histogram) if self.histogram else None

    @property
    def result_sums(self) -> Sums | None:
        """Its `result`, parsed."""
        return Sums.model_validate_json(self.result) if self.result else None

    @property
    def seals(self) -> int:
        """How many submissions it has sealed."""
        return sum(submission.sealed_chunks is not None for submission in self.submissions)

    @property
    def pending(self) -> list["Submission"]:
        """Its sealed submissions that no run has finished with."""
        return [submission for submission in self.submissions if submission.state is SubmissionState.SEALED]

    @property
    def latest_submission(self) -> "Submission":
        """A seat is made with its first submission, so there always is one."""
        return self.submissions[-1]

    @property
    def succeeds(self) -> bool:
        """Whether its next records replace all those of an earlier home."""
        return self._has_inherited_people(self.submissions)

    @property
    def has_inherited_result(self) -> bool:
        """Whether its keys are those of an earlier home's people, which its present home is not served."""
        return self._has_inherited_people([one for one in self.submissions if one.state is SubmissionState.ERASED])

    @property
    def awaits_first_result(self) -> bool:
        """Whether an amendment has brought its present home, and no run has covered a file of that."""
        own = self.submissions[self.inherited or 0 :]
        covered = [one for one in own if one.state is SubmissionState.ERASED and (one.succeeds or not self.inherited)]
        return bool(self.amendment) and not (covered and self.generation)

    def _has_inherited_people(self, submissions: list["Submission"]) -> bool:
        own = [one for one in submissions if one.number > (self.inherited or 0)]
        undone = {one.undoes for one in own}
        return bool(self.inherited) and not any(one.succeeds and one.number not in undone for one in own)

    def bar_undo(self) -> None:
        """Leaves it no submission to undo."""
        self.undoable = self.undo_digest = self.earlier_histogram = None

    def note_withdrawal(self) -> None:
        """An earlier home's people have other refs, so an undo that brought them back would undo a withdrawal too."""
        self.has_withdrawn = True
        if self.undoable and self.submissions[self.undoable - 1].succeeds:
            self.bar_undo()


class StoredAmendment(CheckedRow, Base):
    """A proposal, as it was written. It is open while `in_effect` is null, and was dropped if that is false."""

    __tablename__ = "amendments"

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str]
    tag: Mapped[str | None]
    acceptances: Mapped[str | None]
    in_effect: Mapped[bool | None]
    proposed_at: Mapped[float] = mapped_column(default=time.time)

    @property
    def content(self) -> Amendment:
        """Its `text`, parsed."""
        return Amendment.read(self.text)

    @property
    def accepted(self) -> dict[str, str | None]:
        """Its `acceptances`, parsed: a tag for each name."""
        return dict(json.loads(self.acceptances or "{}"))


class LockedToken(Base):
    """The digest of a token that was locked out, so that its holder can be told why it opens nothing."""

    __tablename__ = "locked_tokens"

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), primary_key=True)
    digest: Mapped[bytes] = mapped_column(primary_key=True)


class WithdrawnList(CheckedRow, Base):
    """Keyed hashes of the people whom a seat has withdrawn, in a form that only the owners know."""

    __tablename__ = "withdrawn_lists"
    __table_args__ = (_part_of("parties", position="position"),)

    project_id: Mapped[str] = mapped_column(String(32), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class Submission(CheckedRow, Base):
    """A set of records that a party sends in chunks, and then seals. Each party's are numbered from 1."""

    __tablename__ = "submissions"
    __table_args__ = (_part_of("parties", position="position"),)

    project_id: Mapped[str] = mapped_column(String(32), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[SubmissionState]
    records: Mapped[int] = mapped_column(default=0)  # distinct refs, as the seal counts them
    sealed_chunks: Mapped[int | None]  # how many chunks the seal counted
    withdrawals: Mapped[int] = mapped_column(default=0)  # refs in its lists
    sealed_lists: Mapped[int] = mapped_column(default=0)
    # Of a study party's last sealed submission: the first bytes of each chunk's digest, each list's, and
    # each list of claims'.
    checksums: Mapped[bytes | None]
    sealed_notes: Mapped[int | None]
    sealed_claims: Mapped[int | None]
    sealed_corrections: Mapped[int | None]
    stamp: Mapped[str | None]
    undoes: Mapped[int | None]
    succeeds: Mapped[bool | None]  # its records replace all those of an earlier home
    # The number and the time of the run that its claims are from.
    lost_run: Mapped[int | None]
    lost_run_at: Mapped[float | None]

    @property
    def sealed(self) -> bool:
        """Whether it has been closed to further chunks."""
        return self.state is not SubmissionState.OPEN

    @property
    def is_spent(self) -> bool:
        """Whether it counts towards the terms' `max_submissions`."""
        return bool(self.sealed_chunks or self.sealed_corrections)

    @property
    def chunk_key(self) -> dict[str, str | int]:
        """The columns, with their values, that make a `Part` one of this submission's."""
        return {"project_id": self.project_id, "position": self.position, "submission": self.number}


class PartKind(enum.StrEnum):
    """What a part of a submission holds. Each is the suffix of its file."""

    CHUNK = "chunk"
    LIST = "withdrawals"
    NOTE = "note"
    CLAIMS = "claims"
    CORRECTIONS = "corrections"
    UNDO_KEY = "undo-key"


class StoredChunk(CheckedRow, Base):
    """What is known of a chunk's file. A chunk exists once this row does; its file is on disk before then."""

    kind: ClassVar = PartKind.CHUNK

    __tablename__ = "chunks"
    __table_args__ = (_part_of("submissions", position="position", submission="number"),)

    project_id: Mapped[str] = mapped_column(String(32), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    submission: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    records: Mapped[int]  # in its file: one for each variant
    digest: Mapped[bytes]
    # The range of the refs' prefixes: chunks whose ranges are apart share no ref.
    low: Mapped[int]
    high: Mapped[int]
    compared: Mapped[bool]  # with every earlier chunk that could share a ref


class StoredList(CheckedRow, Base):
    """What is known of the file of a list of refs to withdraw. Like a chunk, it exists once this row does."""

    kind: ClassVar = PartKind.LIST

    __tablename__ = "withdrawal_lists"
    __table_args__ = (_part_of("submissions", position="position", submission="number"),)

    project_id: Mapped[str] = mapped_column(String(32), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    submission: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[bytes]
    dropped: Mapped[bool | None]


class Attachment(CheckedRow, Base):
    """What is known of any other file of a submission. Only a note outlasts the run that covers it."""

    __tablename__ = "attachments"
    __table_args__ = (_part_of("submissions", position="position", submission="number"),)

    project_id: Mapped[str] = mapped_column(String(32), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    submission: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str] = mapped_column(String(16), primary_key=True)  # a `PartKind`
    number: Mapped[int] = mapped_column(primary_key=True)
    size: Mapped[int]
    digest: Mapped[bytes]


Part = StoredChunk | StoredList | Attachment

_RUN_SUBMISSIONS = Table(
    "run_submissions",
    Base.metadata,
    Column("project_id", String(32), primary_key=True),
    Column("run", BigInteger, primary_key=True),
    Column("position", BigInteger, primary_key=True),
    Column("submission", BigInteger, primary_key=True),
    _part_of("runs", run="number"),
    _part_of("submissions", position="position", submission="number"),
)


class Run(CheckedRow, Base):
    """One matching of sealed submissions, however many attempts it takes. Each project's numbers rise from 1."""

    __tablename__ = "runs"

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[RunState] = mapped_column(index=True)
    parties: Mapped[int] = mapped_column(default=2)  # it began with, less all that had left when it was queued

    lease: Mapped[int] = mapped_column(default=0)  # rises whenever the run changes hands, and voids every earlier one
    claimable_at: Mapped[float | None]
    attempts: Mapped[int] = mapped_column(default=0)  # since the last new checkpoint
    progress: Mapped[float] = mapped_column(default=0)

    verdict: Mapped[Verdict]
    result_lease: Mapped[int | None]  # the lease whose result files count
    outcome: Mapped[str | None]
    public_id: Mapped[str | None]  # once its verdict is done, as `run_ids.py` describes
    failure: Mapped[str | None]  # why it failed or, while it has no verdict, why it is held up
    mended: Mapped[bool | None]  # if a damaged file failed it, whether the study's files have been found sound since

    submissions: Mapped[list[Submission]] = relationship(
        secondary=_RUN_SUBMISSIONS, order_by=(Submission.position, Submission.number)
    )

    @property
    def ended(self) -> bool:
        """Whether it is over, with a result or without."""
        return self.state in (RunState.DONE, RunState.FAILED, RunState.CANCELLED)


class AuditEntry(Base):
    """Who did what and when. It outlives the project."""

    __tablename__ = "audit"

    id: Mapped[int] = mapped_column(Integer, primary_key=True)
    at: Mapped[float] = mapped_column(default=time.time)
    actor: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str] = mapped_column(index=True)  # a project's ID or an API key's name


# The row of a part is checked with its file instead, so that a run which it fails can still be tidied away.
for _table in (ApiKey, Project, Party, StoredAmendment, WithdrawnList, Submission, Run):
    event.listen(_table, "load", CheckedRow.require_sound)
