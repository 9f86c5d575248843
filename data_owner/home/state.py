"""What a home remembers, the stages that it goes through, and which secret each stage erases."""

from enum import StrEnum
from typing import Any, Literal, NamedTuple, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from data_owner.client.address import Address
from data_owner.keys.invitation import AgreementText, Invitation
from protocol.messages import Hex128, Hex256, Outcome, Role, Token


class Stage(StrEnum):
    """How far this owner has come. The linkage unit keeps the project's own state."""

    STARTED = "started"  # the keys are drawn and saved, and nothing that depends on them has been sent
    INTRODUCED = "introduced"  # the linkage unit knows this owner's token and key share
    AGREED = "agreed"  # both owners have the master key
    SENDING = "sending"
    SEALED = "sealed"
    DONE = "done"  # the matches are in the home


class _Rule(NamedTuple):
    shown_by: str  # the field of `Saved` that is set from this stage on
    follows: tuple[Stage, ...]
    erases: tuple[str, ...] = ()


# A project with external filters has no key to agree on. An upload that starts afresh is SENDING again. A copy of a
# home can find that the upload was sealed from another copy, and so skip to SEALED.
STAGES = {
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


class Sent(BaseModel):
    """What this owner has begun to upload."""

    source_digest: Hex256 = Field(description="Of the file and the options that it was read with.")
    content_digest: Hex256 = Field(description="Of the chunks.")
    records: int = Field(description="People, each under one ref.")
    set_aside: int
    rows: int | None = Field(None, description="All that were read. Release 1, where a row was a person, has none.")


class Saved(BaseModel):
    """The content of `pivotlink.json`. It changes its stage only through `entering`."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    version: Literal[1] = 1
    role: Role
    address: Address
    project_id: Hex128
    token: Token = Field(repr=False)
    agreement: AgreementText

    invitation: Invitation | None
    private_key: Hex256 | None = Field(repr=False)
    master: Hex256 | None = Field(None, repr=False)
    ref_key: Hex256 | None = Field(repr=False)

    invitation_expires_at: AwareDatetime | None = Field(None, description="Known to the inviter.")
    introduced: bool = False
    fingerprint: str | None = None
    sent: Sent | None = None
    sealed: bool = False
    outcome: Outcome | None = None

    @property
    def stage(self) -> Stage:
        """The last stage that this home has entered."""
        return next(stage for stage in reversed(Stage) if getattr(self, STAGES[stage].shown_by))

    def has_reached(self, stage: Stage) -> bool:
        """Whether the home is at this stage, or past it."""
        return list(Stage).index(self.stage) >= list(Stage).index(stage)

    def entering(self, stage: Stage, **learnt: Any) -> Self:
        """The state at the next stage: with what was learnt on the way, and without the secrets that are spent."""
        rule = STAGES[stage]
        entered = self.model_copy(update=learnt | dict.fromkeys(rule.erases))
        if self.stage not in rule.follows or entered.stage is not stage:
            raise RuntimeError(f"A home cannot go from {self.stage} to {stage}.")
        return entered
