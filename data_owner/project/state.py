"""What a home remembers, the stages that it goes through, and which secret each stage erases."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Self, get_args

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from data_owner.project.invitation import Agreement, AgreementText, Invitation
from data_owner.project.network import Address
from protocol.amendments import Amendment, Membership
from protocol.messages import Hex128, Hex256, Outcome, Role, Token
from protocol.studies import StudyOutcome


class Stage(StrEnum):
    """How far this owner has come. The linkage unit keeps the project's own state, and the `Ledger` its submissions."""

    STARTED = "started"  # the keys are drawn and saved, and nothing that depends on them has been sent
    INTRODUCED = "introduced"  # the linkage unit knows this owner's token and key shares
    AGREED = "agreed"  # this owner has the master key, and has checked whoever it exchanged keys with
    SEALED = "sealed"


class _Rule(NamedTuple):
    shown_by: str  # the field of `Saved` that is set from this stage on
    follows: tuple[Stage, ...]
    erases: tuple[str, ...] = ()
    erases_unless_standing: tuple[str, ...] = ()


# A project with external filters has no key to agree on, and so skips AGREED. A standing study is SEALED again with
# each submission, and keeps the keys that the next one needs.
_EXCHANGED = ("invitation", "private_key", "seats")
_STAGES = {
    Stage.STARTED: _Rule("token", follows=()),
    Stage.INTRODUCED: _Rule("introduced", follows=(Stage.STARTED,)),
    Stage.AGREED: _Rule("encoder", follows=(Stage.INTRODUCED,), erases=_EXCHANGED),
    Stage.SEALED: _Rule("sealed", (Stage.INTRODUCED, Stage.AGREED, Stage.SEALED), _EXCHANGED, ("master", "ref_key")),
}


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Seat(_Record):
    """What the inviter keeps for one partner, until that partner has the key."""

    invitation: Invitation
    private_key: Hex256 | None = Field(repr=False)


class OwnProposal(_Record):
    """An amendment that this owner has proposed, with its new seats, until it is in effect or superseded."""

    text: str
    seats: dict[str, Seat] = Field(repr=False)

    def expiring(self, moment: datetime) -> Self:
        """With invitations that say when they expire."""
        seats = {
            name: seat.model_copy(update={"invitation": seat.invitation.model_copy(update={"expires_at": moment})})
            for name, seat in self.seats.items()
        }
        return self.model_copy(update={"seats": seats})


class KeptAmendment(_Record):
    """An amendment that the home has verified, or that came with its invitation, and when it was seen in effect."""

    text: str
    noted_at: AwareDatetime | None = None

    @property
    def read(self) -> Amendment:
        """What it says."""
        return Amendment.read(self.text)


class SubmissionRecord(_Record):
    """One submission, as the receipt shows it. A withdrawal has no file, and release 1 kept no time and no name."""

    number: int
    stamp: Hex128 | None = Field(None, description="A standing study's, since release 3. See history.py.")
    sealed_at: AwareDatetime | None = None
    rows: int = 0
    people_sent: int
    people_withdrawn: int = Field(0, description="Those who opted out.")
    people_dropped: int = Field(0, description="Those whom a replacing file lacked.")
    corrections: int = Field(0, description="Those that a file of corrections recorded.")
    corrections_taken_back: int = 0
    undoes: int | None = Field(None, description="The submission that this one took back.")
    is_repair: bool = Field(False, description="Whether it brought a restored home or linkage unit back in step.")
    set_aside: int = Field(0, description="Rows.")
    file_name: str | None = None
    file_sha256: Hex256 | None = None
    frame_sha256: Hex256 | None = None

    @property
    def is_correction(self) -> bool:
        """Whether its file was one of corrections."""
        return bool(self.corrections or self.corrections_taken_back)


class LinkedFile(_Record):
    """What the last file that was linked came to."""

    digest: Hex256 = Field(description="Of the file and the options that were given with it.")
    id_columns: tuple[str, str] | None = Field(None, description="Of pairs: the keys of the ID and person headers.")
    rows: int
    left_out: int = Field(0, description="Rows of withdrawn people.")
    people_sent: int = Field(description="Not those whom match keys 1 only send again.")
    people_withdrawn: int = 0


class SeenRun(_Record):
    """The last run whose keys the home was served, and the submission that has claimed them after a restore."""

    run: int
    run_id: Hex128 | None = None
    claimed_by: Hex128 | None = None


_Slot = Literal[0, 1, 2]
SLOTS: tuple[_Slot, ...] = get_args(_Slot)


class UndoPoint(_Record):
    """A standing study's last file, and the ledger's fields from before it."""

    record: SubmissionRecord
    is_at_unit: bool = Field(description="False if it changed only the register.")
    is_undone: bool = Field(False, description="True from the seal of the undo until that has told its outcome.")
    slot: _Slot | None
    file: LinkedFile | None
    in_step: bool
    since_decoys: int


class Pending(_Record):
    """A submission that the linkage unit may or may not have.

    A study's is all in the home's outbox. A home of pairs holds no encoding, so it has only the `content_digest` of
    the chunks, by which a rerun with the file knows whether those that have arrived will do.
    """

    record: SubmissionRecord
    follows: str | None = Field(None, description="The stamp of the linkage unit's submission before it.")
    file: LinkedFile | None = None
    replaces: bool = False
    has_decoys: bool = False
    has_corrections: bool = False
    registers: bool = Field(False, description="Whether its note has the whole register.")
    claims: SeenRun | None = Field(None, description="The lost run whose keys it brings, if that has an ID.")
    undo: UndoPoint | None = Field(None, description="What can be undone after a file or a repair.")
    content_digest: Hex256 | None = None
    amendments: int = Field(0, description="How many were in effect, since its records depend on the number of owners.")

    @property
    def is_in_outbox(self) -> bool:
        """Whether it can be sent without its file."""
        return not self.content_digest

    @property
    def is_file(self) -> bool:
        """Whether it is one of records or of corrections, which an undo would take back."""
        return bool(self.file) or self.record.is_correction

    @property
    def kind(self) -> Literal["file", "correction", "withdrawal", "undo", "repair"]:
        """As a message names it."""
        if self.file:
            return "file"
        if self.record.is_correction:
            return "correction"
        if self.record.is_repair:
            return "repair"
        return "undo" if self.record.undoes else "withdrawal"


class Ledger(_Record):
    """How far an owner's submissions and results have come. `sending.py` and `results.py` move it on."""

    slot: _Slot | None = Field(None, description="Which of a study's sets of tables counts.")
    pending: Pending | None = None
    file: LinkedFile | None = None
    stamps: tuple[str, ...] = Field((), description="Of the submissions that the tables account for.")
    in_step: bool = Field(True, description="False once the linkage unit is seen to hold other people than the home.")
    is_old_copy: bool = Field(False, description="As the linkage unit last showed.")
    is_registered: bool = Field(False, description="Whether the linkage unit's notes have the whole register.")
    undo: UndoPoint | None = None
    must_purge: bool = Field(False, description="Whether what is kept for an undo or a claim may hold the withdrawn.")
    since_decoys: int = Field(0, description="The people whom a study has sent since it last sent decoys.")
    seen: SeenRun | None = None
    run: int = Field(0, description="The run that the last result came from.")
    run_id: Hex128 | None = None
    outcome: Outcome | StudyOutcome | None = Field(None, union_mode="left_to_right")
    tables: tuple[str, ...] = Field((), description="Those that not every home has, so that their loss is noticed.")

    @property
    def spare_slots(self) -> list[_Slot]:
        """Those that hold neither the present tables nor the ones to go back to."""
        return [slot for slot in SLOTS if slot != self.slot and not (self.undo and slot == self.undo.slot)]

    @property
    def spare_slot(self) -> _Slot:
        """Where the next set of tables is written."""
        return self.spare_slots[0]

    def once_sealed(self, stamps: tuple[str, ...]) -> Self:
        """The ledger after its pending submission. `stamps` are the linkage unit's, up to that one at least."""
        pending = self.pending
        assert pending
        record = pending.record
        learnt: dict[str, Any] = {"pending": None, "file": pending.file or self.file}
        if not pending.is_in_outbox:
            return self.model_copy(update=learnt)
        learnt |= {
            "slot": self.spare_slot,
            "stamps": (*self.stamps, record.stamp or str(record.number)),
            "is_registered": self.is_registered or pending.registers,
            "since_decoys": 0 if pending.has_decoys else self.since_decoys + record.people_sent,
        }
        if pending.is_file or record.is_repair:
            learnt["undo"] = pending.undo
        if record.undoes and self.undo:
            learnt |= {name: getattr(self.undo, name) for name in ("file", "in_step", "since_decoys")}
            learnt["undo"] = self.undo.model_copy(update={"slot": None, "is_undone": True})
        if record.is_repair:
            learnt |= {"stamps": stamps[: record.number], "in_step": True, "is_old_copy": False}
        if pending.claims:
            learnt["seen"] = pending.claims.model_copy(update={"claimed_by": record.stamp})
        return self.model_copy(update=learnt)


class LinkedColumns(_Record):
    """The headers that a study's files were read by, which an export guards: of IDs, person values and fields."""

    ids: tuple[str, ...] = ()
    people: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()

    def adding(self, **headers: Iterable[str]) -> Self:
        """With another file's headers too."""
        return self.model_copy(
            update={name: tuple(dict.fromkeys([*getattr(self, name), *more])) for name, more in headers.items()}
        )


class ExportRecord(_Record):
    """One export, as the receipt shows it. One that was only returned as a data frame has no file."""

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


class Saved(_Record):
    """The content of `pivotlink.json`. It changes its stage only through `entering`."""

    version: Literal[3] = 3
    role: Role
    party: str = Field(description="This owner's name.")
    address: Address
    project_id: Hex128
    token: Token = Field(repr=False)
    agreement: AgreementText
    amendments: tuple[KeptAmendment, ...] = Field((), description="Those in effect.")
    lost_amendments: tuple[KeptAmendment, ...] = Field((), description="Those that a restored linkage unit lacks.")
    admission: str | None = Field(None, description="The amendment that invited this home, if one did.")
    proposal: OwnProposal | None = None
    last_proposal: int = Field(0, description="The number of the last that this owner has proposed or accepted.")

    seats: dict[str, Seat] = Field({}, repr=False, description="The inviter's.")
    invitation_expires_at: AwareDatetime | None = Field(None, description="Known to the inviter.")
    invitation: Invitation | None = Field(None, description="A partner's own.")
    private_key: Hex256 | None = Field(None, repr=False, description="A partner's, for its exchange with the inviter.")
    master: Hex256 | None = Field(None, repr=False, description="The key of the encoding.")
    ref_key: Hex256 | None = Field(repr=False)
    export_key: Hex256 | None = Field(None, repr=False, description="A study's. No stage erases it.")

    introduced: bool = False
    fingerprint: str | None = None
    encoder: Hex256 | None = Field(None, description="Its digest under the master key, when that was agreed.")
    sealed: bool = False
    submissions: tuple[SubmissionRecord, ...] = ()
    sent_elsewhere: tuple[SubmissionRecord, ...] = Field((), description="By a copy that this one has caught up with.")
    ledger: Ledger = Ledger()
    linked_columns: LinkedColumns = LinkedColumns()
    exports: tuple[ExportRecord, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_earlier_versions(cls, stored: Any) -> Any:
        """The checksum is the file's, and no part of the state."""
        if not isinstance(stored, dict):
            return stored
        stored = _without(stored, "checksum")
        if (version := stored.get("version")) not in (1, 2):
            return stored
        try:
            return (_from_version_1(stored) if version == 1 else _from_version_2(stored)) | {"version": 3}
        except (KeyError, TypeError) as error:
            raise ValueError("not a whole home of that version") from error

    @property
    def first_agreed(self) -> Agreement:
        """The terms, the schema and the purpose, as the project began."""
        return _parsed(self.agreement)

    @property
    def agreed(self) -> Agreement:
        """The same, with the present terms."""
        return self.first_agreed.model_copy(update={"terms": self.membership.terms})

    @property
    def membership(self) -> Membership:
        """The present members and terms. For a home that is not seated yet, they are those of its invitation."""
        now = self.membership_after(len(self.amendments))
        return now.amended(self.admission) if self.admission and not self.is_seated else now

    def membership_after(self, amendments: int) -> Membership:
        """As it was when so many amendments were in effect."""
        texts = (kept.text for kept in self.amendments[:amendments])
        return Membership.of(self.project_id, self.first_agreed.terms, texts)

    @property
    def is_seated(self) -> bool:
        """False while the amendment that has invited this home is not in effect."""
        return self.admission in (None, *(kept.text for kept in self.amendments))

    @property
    def is_reinvited(self) -> bool:
        """Whether this home has taken the place of a lost one."""
        return bool(self.admission and self.party in Amendment.read(self.admission).reinvite)

    @property
    def stage(self) -> Stage:
        """The last stage that this home has entered."""
        return next(stage for stage, rule in reversed(_STAGES.items()) if getattr(self, rule.shown_by))

    def has_reached(self, stage: Stage) -> bool:
        """Whether the home is at this stage, or past it."""
        return list(Stage).index(self.stage) >= list(Stage).index(stage)

    def entering(self, stage: Stage, **learnt: Any) -> Self:
        """The state at the next stage: with what was learnt on the way, and without the secrets that are spent."""
        rule = _STAGES[stage]
        spent = rule.erases if self.agreed.terms.standing else rule.erases + rule.erases_unless_standing
        entered = self.model_copy(update=learnt | {name: {} if name == "seats" else None for name in spent})
        if self.stage not in rule.follows or entered.stage is not stage:
            raise RuntimeError(f"A home cannot go from {self.stage} to {stage}.")
        return entered


@lru_cache(8)
def _parsed(agreement: str) -> Agreement:
    return Agreement.model_validate_json(agreement)


def _without(stored: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in stored.items() if key not in keys}


def without_estimate(outcome: Outcome | StudyOutcome) -> Outcome | StudyOutcome:
    """For a run with no links. Release 1 stored that none of those is false, which reads as a success."""
    return outcome.model_copy(update={"false_link_share": None})


def _from_version_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 was that of pairs. It had the one upload as `sent`, and the inviter's seat among its own keys."""
    inviter, partner = _parsed(stored["agreement"]).terms.names
    stored["party"] = inviter if stored["role"] == Role.INVITER else partner
    if stored["role"] == Role.INVITER and stored["invitation"]:
        stored["seats"] = {partner: {key: stored.pop(key) for key in ("invitation", "private_key")}}
    sent, outcome = stored.pop("sent", None), stored.pop("outcome", None)
    ledger = {"run": int(bool(outcome)), "outcome": outcome}
    if sent:
        counts = {"rows": sent.get("rows") or sent["records"] + sent["set_aside"], "people_sent": sent["records"]}
        file = {"digest": sent["source_digest"], "id_columns": sent.get("id_columns"), **counts}
        record = {key: sent.get(key) for key in ("sealed_at", "set_aside", "file_name", "file_sha256")}
        record |= {"number": 1, **counts}
        ledger["tables"] = ["set-aside"] if sent.get("rows") and sent["set_aside"] else []  # release 1 had no such list
        if stored.get("sealed"):
            stored["submissions"], ledger["file"] = [record], file
        else:
            ledger["pending"] = {"record": record, "file": file, "content_digest": sent["content_digest"]}
    return stored | {"ledger": ledger}


def _from_version_2(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 2 was that of studies. It had no stamps, and counted the people whom a file dropped as withdrawn."""
    ledger, records = stored.get("ledger", {}), stored.get("submissions", [])
    for record in [*records, *([ledger["pending"]["record"]] if ledger.get("pending") else [])]:
        if record["rows"]:
            record["people_dropped"] = record.pop("people_withdrawn")
    if records:
        ledger["stamps"] = [str(number + 1) for number in range(records[-1]["number"])]
    if ledger.get("run"):
        ledger["seen"] = {"run": ledger["run"]}
    return _without(stored, "sent", "outcome")
