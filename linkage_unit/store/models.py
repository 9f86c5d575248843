"""The tables. They hold no filter, no whole ref and no token; times are seconds since the epoch.

A project has parties and runs. A party has submissions, a submission has chunks, lists and attachments, and a run
covers submissions. The database deletes them all with their project.
"""

import enum
import time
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
from protocol.match_keys.layout import Decoys, Histogram, Strangers
from protocol.terms import Delivery, Terms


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
    """A linkage under fixed terms. Whoever changes it, a row below it or its uploaded files holds this row's lock."""

    __tablename__ = "projects"

    id: Mapped[str] = mapped_column(String(32), primary_key=True)
    key_name: Mapped[str] = mapped_column(String(64))  # of the API key that created it
    terms: Mapped[str]
    state: Mapped[ProjectState]
    created_at: Mapped[float] = mapped_column(default=time.time)
    expires_at: Mapped[float]
    failure: Mapped[str | None]  # why a study was closed before any run had ended

    # Never loaded by a join: under PostgreSQL, only a later statement sees all that the lock's last holder wrote.
    parties: Mapped[list["Party"]] = relationship(order_by="Party.position")
    runs: Mapped[list["Run"]] = relationship(order_by="Run.number")

    @property
    def agreed(self) -> Terms:
        """The terms, parsed."""
        return Terms.model_validate_json(self.terms)

    @property
    def remaining(self) -> list["Party"]:
        """The parties that have not left, whether or not they have joined."""
        return [party for party in self.parties if not party.departed]

    @property
    def waited_for(self) -> list["Party"]:
        """The parties that have yet to join, to get the key, or to seal for the first time, as the state has it.

        The key of a pair is the one that its two owners have confirmed. A study's is wrapped for each partner.
        """
        match self.state:
            case ProjectState.INVITING:
                return [party for party in self.remaining if not party.joined]
            case ProjectState.AGREEING if self.agreed.result is Delivery.PAIRS:
                return [party for party in self.remaining[1:] if not party.mutually_confirmed]
            case ProjectState.AGREEING:
                return [party for party in self.remaining[1:] if not party.wrapped_key]
            case ProjectState.OPEN:
                return [party for party in self.remaining if not party.seals]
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

    submissions: Mapped[list["Submission"]] = relationship(order_by="Submission.number", lazy="joined")

    @property
    def joined(self) -> bool:
        """Whether an owner has taken this seat, at any time."""
        return self.state is not PartyState.INVITED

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
    stamp: Mapped[str | None]
    undoes: Mapped[int | None]
    # The number and the time of the run that its claims are from.
    lost_run: Mapped[int | None]
    lost_run_at: Mapped[float | None]

    @property
    def sealed(self) -> bool:
        """Whether it has been closed to further chunks."""
        return self.state is not SubmissionState.OPEN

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
    parties: Mapped[int] = mapped_column(default=2)  # that remained when it was queued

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
for _table in (ApiKey, Project, Party, Submission, Run):
    event.listen(_table, "load", CheckedRow.require_sound)
