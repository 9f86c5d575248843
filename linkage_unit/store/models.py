"""The tables. They hold no filter, no whole ref and no token; times are seconds since the epoch."""

import time
from enum import StrEnum

from sqlalchemy import BigInteger, Double, Enum, ForeignKey, Integer, LargeBinary, String, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, attribute_keyed_dict, mapped_column, relationship

from protocol.messages import Role, State

ENDED = (State.DONE, State.FAILED)


class Base(DeclarativeBase):
    type_annotation_map = {  # noqa: RUF012
        int: BigInteger,
        float: Double,
        str: Text,
        bytes: LargeBinary,
        StrEnum: Enum(StrEnum, native_enum=False, length=16, values_callable=lambda kind: [str(m) for m in kind]),
    }


class Installation(Base):
    """One row, which ties the database to its data folder."""

    __tablename__ = "installation"

    id: Mapped[str] = mapped_column(String(32), primary_key=True)


class ApiKey(Base):
    __tablename__ = "api_keys"

    name: Mapped[str] = mapped_column(String(64), primary_key=True)
    digest: Mapped[bytes] = mapped_column(unique=True)
    created_at: Mapped[float] = mapped_column(default=time.time)
    revoked_at: Mapped[float | None]


class Project(Base):
    """Whoever changes a project, its parties, its chunks or its uploaded files holds this row's lock."""

    __tablename__ = "projects"

    id: Mapped[str] = mapped_column(String(32), primary_key=True)
    key_name: Mapped[str] = mapped_column(String(64))
    terms: Mapped[str]
    state: Mapped[State] = mapped_column(index=True)
    join_digest: Mapped[bytes]
    created_at: Mapped[float] = mapped_column(default=time.time)
    invitation_expires_at: Mapped[float]
    expires_at: Mapped[float]

    # The job. `lease` rises whenever the job changes hands, and fences off every earlier holder.
    lease: Mapped[int] = mapped_column(default=0)
    claimable_at: Mapped[float | None]
    attempts: Mapped[int] = mapped_column(default=0)
    progress: Mapped[float] = mapped_column(default=0)

    # The verdict is recorded first, and becomes the state once the filters are gone.
    verdict: Mapped[State | None]
    result_lease: Mapped[int | None]
    outcome: Mapped[str | None]
    failure: Mapped[str | None]

    # Loaded by a second statement, so that under PostgreSQL it sees all that the lock's last holder wrote.
    parties: Mapped[dict[Role, "Party"]] = relationship(
        collection_class=attribute_keyed_dict("role"), cascade="all, delete-orphan", lazy="selectin"
    )

    @property
    def expired(self) -> bool:
        return self.expires_at <= time.time() and self.state is not State.MATCHING


class Party(Base):
    __tablename__ = "parties"

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), primary_key=True)
    role: Mapped[Role] = mapped_column(primary_key=True)
    token_digest: Mapped[bytes]
    key_share: Mapped[str | None]
    confirmation: Mapped[str | None]
    records: Mapped[int] = mapped_column(default=0)
    sealed_chunks: Mapped[int | None]
    downloaded: Mapped[bool] = mapped_column(default=False)

    @property
    def sealed(self) -> bool:
        return self.sealed_chunks is not None


class StoredChunk(Base):
    """A chunk exists once this row does; its file is on disk before then."""

    __tablename__ = "chunks"

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id", ondelete="CASCADE"), primary_key=True)
    role: Mapped[Role] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    records: Mapped[int]
    digest: Mapped[bytes]
    # The span of the refs' leading bits: chunks whose spans are apart share no ref.
    low: Mapped[int]
    high: Mapped[int]
    compared: Mapped[bool]  # with every earlier chunk that could share a ref


class AuditEntry(Base):
    """Who did what and when. It outlives the project."""

    __tablename__ = "audit"

    id: Mapped[int] = mapped_column(Integer, primary_key=True)
    at: Mapped[float] = mapped_column(default=time.time)
    actor: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str] = mapped_column(index=True)  # a project's ID or a key's name
