"""What a home remembers, the stages that it goes through, and which secret each stage erases."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any, Literal, NamedTuple, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer

from data_owner.project.invitation import Agreement, AgreementText, Invitation
from data_owner.project.network import Address
from protocol.messages import Hex128, Hex256, Outcome, Role, Token
from protocol.studies import StudyOutcome


class Stage(StrEnum):
    """How far this owner has come. The linkage unit keeps the project's own state."""

    STARTED = "started"  # the keys are drawn and saved, and nothing that depends on them has been sent
    INTRODUCED = "introduced"  # the linkage unit knows this owner's token and key share
    AGREED = "agreed"  # this owner has the master key, and has checked whoever it exchanged keys with
    SENDING = "sending"
    SEALED = "sealed"
    DONE = "done"  # the matches are in the home


class _Rule(NamedTuple):
    shown_by: str  # the field of `Saved` that is set from this stage on
    follows: tuple[Stage, ...]
    erases: tuple[str, ...] = ()


# A project with external filters has no key to agree on. An upload that starts afresh is SENDING again. A copy of a
# home can find that the upload was sealed from another copy, and so skip to SEALED.
_PAIRS = {
    Stage.STARTED: _Rule("token", follows=()),
    Stage.INTRODUCED: _Rule("introduced", follows=(Stage.STARTED,)),
    Stage.AGREED: _Rule("fingerprint", follows=(Stage.INTRODUCED,), erases=("invitation", "private_key")),
    Stage.SENDING: _Rule("sent", follows=(Stage.INTRODUCED, Stage.AGREED, Stage.SENDING)),
    Stage.SEALED: _Rule(
        "sealed",
        follows=(Stage.INTRODUCED, Stage.AGREED, Stage.SENDING),
        erases=("invitation", "private_key", "master", "ref_key"),
    ),
    Stage.DONE: _Rule("outcome", follows=(Stage.SEALED,)),
}

# In a study, the inviter has the key from the start, and erases each of its `seats` as that partner gets the key.
_STUDY = {
    Stage.STARTED: _PAIRS[Stage.STARTED],
    Stage.INTRODUCED: _PAIRS[Stage.INTRODUCED],
    Stage.AGREED: _Rule("encoder", follows=(Stage.INTRODUCED,), erases=("invitation", "private_key", "seats")),
    Stage.SEALED: _Rule(
        "sealed", follows=(Stage.INTRODUCED, Stage.AGREED), erases=("invitation", "seats", "master", "ref_key")
    ),
}
# A standing study is SEALED again with each submission, and keeps the keys that the next one needs.
_STANDING = _STUDY | {
    Stage.SEALED: _Rule(
        "sealed", follows=(Stage.INTRODUCED, Stage.AGREED, Stage.SEALED), erases=("invitation", "seats")
    )
}

# Release 1 refuses a field that it does not know, so a home of pairs is written with these alone.
_VERSION_1_FIELDS = frozenset(
    {
        *("version", "role", "address", "project_id", "token", "agreement", "invitation", "private_key", "master"),
        *("ref_key", "invitation_expires_at", "introduced", "fingerprint", "sent", "sealed", "outcome"),
    }
)


class Seat(BaseModel):
    """What the inviter of a study keeps for one partner, until that partner has the study's key."""

    invitation: Invitation
    private_key: Hex256 | None = Field(repr=False)


class SubmissionRecord(BaseModel):
    """One sealed submission to a study, as the receipt shows it. A withdrawal has no file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    number: int
    sealed_at: AwareDatetime
    rows: int
    people_sent: int
    people_withdrawn: int
    set_aside: int = Field(description="Rows.")
    file_name: str | None = None
    file_sha256: Hex256 | None = None


class LinkedFile(BaseModel):
    """What the last file that was linked in a study came to."""

    digest: Hex256 = Field(description="Of the file and the options that were given with it.")
    rows: int
    left_out: int = Field(description="Rows of withdrawn people.")
    people_sent: int = Field(description="Not those who are only sent again, as with match keys.")
    people_withdrawn: int


class Pending(BaseModel):
    """A submission that is all in the home, and that the linkage unit may or may not have. A withdrawal has no file."""

    record: SubmissionRecord
    file: LinkedFile | None = None
    replaces: bool = False


class Ledger(BaseModel):
    """How far an owner's submissions to a study have come. `data_owner/study/sending.py` moves it on."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    slot: Literal[0, 1] | None = Field(None, description="Which of the two sets of tables counts.")
    pending: Pending | None = None
    file: LinkedFile | None = None
    in_step: bool = Field(True, description="False once the linkage unit is seen to hold other people than the home.")
    run: int = Field(0, description="The run that the last keys came from.")
    outcome: StudyOutcome | None = None
    tables: tuple[str, ...] = Field((), description="Those of the keys and their changes that have been written.")

    @property
    def spare_slot(self) -> int:
        """Where the next set of tables is written."""
        return 1 if self.slot == 0 else 0


class LinkedColumns(BaseModel):
    """The headers that a study's files were read by, which an export guards: of IDs, person values and fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    ids: tuple[str, ...] = ()
    people: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()

    def adding(self, **headers: Iterable[str]) -> Self:
        """With another file's headers too."""
        return self.model_copy(
            update={name: tuple(dict.fromkeys([*getattr(self, name), *more])) for name, more in headers.items()}
        )


class ExportRecord(BaseModel):
    """One export, as the receipt shows it. One that was only returned as a data frame has no file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    written_at: AwareDatetime
    recipient: str
    check_code: str
    run: int
    columns: tuple[str, ...]
    disclosed: tuple[str, ...]
    rows: int
    people: int
    unique: int
    file_name: str | None
    file_sha256: Hex256 | None


class Sent(BaseModel):
    """What this owner has begun to upload."""

    source_digest: Hex256 = Field(description="Of the file and the options that it was read with.")
    content_digest: Hex256 = Field(description="Of the chunks.")
    records: int = Field(description="People, each under one ref.")
    set_aside: int
    rows: int | None = Field(None, description="All that were read. Release 1, where a row was a person, has none.")
    # For the receipt. Release 1 has none of these either.
    file_name: str | None = None
    file_sha256: Hex256 | None = None
    sealed_at: AwareDatetime | None = None
    id_columns: tuple[str, str] | None = Field(None, description="The header keys of the ID and person columns.")


class Saved(BaseModel):
    """The content of `pivotlink.json`. It changes its stage only through `entering`.

    Version 1 is the home of a project of pairs, and version 2 that of a study.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    version: Literal[1, 2] = 1
    role: Role
    address: Address
    project_id: Hex128
    token: Token = Field(repr=False)
    agreement: AgreementText

    invitation: Invitation | None
    private_key: Hex256 | None = Field(repr=False)
    master: Hex256 | None = Field(None, repr=False, description="The key of the encoding: in a study, the study's key.")
    ref_key: Hex256 | None = Field(repr=False)

    invitation_expires_at: AwareDatetime | None = Field(None, description="Known to the inviter.")
    introduced: bool = False
    fingerprint: str | None = None
    sent: Sent | None = None
    sealed: bool = False
    outcome: Outcome | None = None

    party: str | None = Field(None, description="This owner's name in a study.")
    seats: dict[str, Seat] = Field({}, repr=False)
    export_key: Hex256 | None = Field(None, repr=False, description="No stage erases it.")
    encoder: Hex256 | None = Field(None, description="Its digest under the study's key, when that was agreed.")
    submissions: tuple[SubmissionRecord, ...] = ()
    ledger: Ledger = Ledger()
    linked_columns: LinkedColumns = LinkedColumns()
    exports: tuple[ExportRecord, ...] = ()

    @model_serializer(mode="wrap")
    def _fields_of_its_version(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in serialize(self).items() if self.is_study or name in _VERSION_1_FIELDS}

    @property
    def is_study(self) -> bool:
        """Whether the project's result is person keys, and not pairs."""
        return self.version == 2

    @property
    def stage(self) -> Stage:
        """The last stage that this home has entered."""
        return next(stage for stage, rule in reversed(self._stages().items()) if getattr(self, rule.shown_by))

    def has_reached(self, stage: Stage) -> bool:
        """Whether the home is at this stage, or past it."""
        return list(Stage).index(self.stage) >= list(Stage).index(stage)

    def entering(self, stage: Stage, **learnt: Any) -> Self:
        """The state at the next stage: with what was learnt on the way, and without the secrets that are spent."""
        rule = self._stages()[stage]
        entered = self.model_copy(update=learnt | {name: {} if name == "seats" else None for name in rule.erases})
        if self.stage not in rule.follows or entered.stage is not stage:
            raise RuntimeError(f"A home cannot go from {self.stage} to {stage}.")
        return entered

    def _stages(self) -> dict[Stage, _Rule]:
        if not self.is_study:
            return _PAIRS
        return _STANDING if Agreement.model_validate_json(self.agreement).terms.standing else _STUDY
