"""The states of a project, a party, a submission and a run, and the one table of the transitions between them.

The models hold every assignment of a state against the table, so a change that it does not list cannot be stored.
Deleting a project is no transition: it removes the rows, whatever their states.
"""

from enum import Enum

from protocol.errors import PivotlinkError


class ProjectState(Enum):
    """What a project is waiting for. An open one takes submissions and runs, and a closed one only gives results."""

    INVITING = "inviting"
    AGREEING = "agreeing"
    OPEN = "open"
    CLOSED = "closed"


class PartyState(Enum):
    """How far a party has come in taking its seat, and a partner in agreeing on a key with the inviter.

    A locked seat has no token until it is reinvited. A party that leaves a study is leaving until its files are gone.
    """

    INVITED = "invited"
    JOINED = "joined"
    KEY_SHARED = "key-shared"
    CONFIRMED = "confirmed"
    LOCKED = "locked"
    LEAVING = "leaving"
    LEFT = "left"


class SubmissionState(Enum):
    """An open submission takes chunks, a sealed one is fixed, and of an erased one only counts and notes are left."""

    OPEN = "open"
    SEALED = "sealed"
    ERASED = "erased"


class RunState(Enum):
    """A run is matching while a server holds its lease, and queued while none does."""

    QUEUED = "queued"
    MATCHING = "matching"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Verdict(Enum):
    """How a run will end. It is recorded first, and becomes the run's state only once the spent files are gone."""

    PENDING = "pending"
    DONE = "done"
    FAILED = "failed"


# From which state (None for a new row), to which, and when.
TRANSITIONS: dict[tuple[Enum | None, Enum], str] = {
    (None, ProjectState.INVITING): "the inviter creates the project",
    (ProjectState.INVITING, ProjectState.AGREEING): "the last party joins",
    (ProjectState.INVITING, ProjectState.OPEN): "the last party joins, and the filters are external",
    (ProjectState.AGREEING, ProjectState.OPEN): "the last party confirms the key or, in a study, is given it",
    (ProjectState.OPEN, ProjectState.CLOSED): "its run ends and it does not stand, or too few parties remain",
    (ProjectState.INVITING, ProjectState.CLOSED): "a party leaves, and the study cannot go on without it",
    (ProjectState.AGREEING, ProjectState.CLOSED): "a party leaves, and the study cannot go on without it",
    #
    (None, PartyState.JOINED): "the inviter creates the project",
    (None, PartyState.INVITED): "the inviter creates the project, or an amendment is proposed, with a seat for a party",
    (PartyState.INVITED, PartyState.JOINED): "the party uses its invitation",
    (PartyState.JOINED, PartyState.KEY_SHARED): "a partner posts its key share",
    (PartyState.KEY_SHARED, PartyState.CONFIRMED): "a partner posts its confirmation",
    (PartyState.JOINED, PartyState.LEAVING): "the party leaves a study",
    (PartyState.KEY_SHARED, PartyState.LEAVING): "the party leaves a study",
    (PartyState.CONFIRMED, PartyState.LEAVING): "the party leaves a study",
    (PartyState.INVITED, PartyState.LOCKED): "the operator revokes the seat, or the proposal that invited it ends",
    (PartyState.JOINED, PartyState.LOCKED): "the same, or a proposal reinvites or removes it",
    (PartyState.KEY_SHARED, PartyState.LOCKED): "the same",
    (PartyState.CONFIRMED, PartyState.LOCKED): "the same",
    (PartyState.LOCKED, PartyState.INVITED): "a proposal reinvites it",
    (PartyState.LOCKED, PartyState.LEAVING): "an amendment that removes it takes effect",
    (PartyState.LEAVING, PartyState.LEFT): "its files are gone",
    #
    (None, SubmissionState.OPEN): "the party's seat is made, or it seals the one before in a standing study",
    (SubmissionState.OPEN, SubmissionState.SEALED): "the party seals it",
    (SubmissionState.SEALED, SubmissionState.ERASED): "no run has any more use for it, or its party leaves",
    (SubmissionState.OPEN, SubmissionState.ERASED): "its party leaves, or the study fails",
    #
    (None, RunState.QUEUED): "every party has sealed, and a departure or some submissions have not been tried",
    (RunState.QUEUED, RunState.MATCHING): "a server claims the run",
    (RunState.MATCHING, RunState.MATCHING): "a server takes it over, because its lease has run out",
    (RunState.MATCHING, RunState.QUEUED): "its server hands it back",
    (RunState.MATCHING, RunState.DONE): "the verdict is done, and the spent files are gone",
    (RunState.MATCHING, RunState.FAILED): "the verdict is failed, and the spent files are gone",
    (RunState.QUEUED, RunState.CANCELLED): "a party leaves, and the run has not succeeded",
    (RunState.MATCHING, RunState.CANCELLED): "a party leaves, and the run has not succeeded",
    #
    (None, Verdict.PENDING): "the run is queued",
    (Verdict.PENDING, Verdict.DONE): "every party's result is on disk",
    (Verdict.PENDING, Verdict.FAILED): "the pairs are too many, a file is damaged, or the run cannot be made to work",
}


class TransitionError(PivotlinkError):
    """A fault in the linkage unit: a party's call out of order is refused, with its cause, before it comes to this."""


def require_transition(old: Enum | None, new: Enum) -> None:
    """Raises `TransitionError` unless the table lists the change from `old` to `new`."""
    if (old, new) not in TRANSITIONS:
        raise TransitionError(f"No transition leads from {old} to {new}.", code="unlisted-transition", old=old, new=new)
