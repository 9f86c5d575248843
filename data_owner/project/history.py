"""Whether a home and the linkage unit have the same past, or one of them was restored from an old copy.

Each submission has a random stamp, and each run an ID, which no restore can repeat. The home keeps those that it knows,
and every status lists those of the linkage unit. Whatever only one side has, the other has lost or never seen.
"""

from enum import Enum, auto
from typing import Literal, NamedTuple

from data_owner.messages import outcomes
from data_owner.messages.errors import MismatchError
from data_owner.project.client import Status
from data_owner.project.session import Session
from data_owner.project.state import Pending, SeenRun


class Fate(Enum):
    """What has become of a pending submission."""

    OPEN = auto()
    SEALED = auto()
    OVERTAKEN = auto()  # another copy of the home has taken its number, or the submission before it is lost


class Gap(NamedTuple):
    """The numbers of the submissions that the home has `missed`, and the stamps of those that the unit has `lost`.

    A home that is not `in_step` holds other people than the linkage unit, for a reason that no stamp shows.
    `stamps` are all that the linkage unit had when it was asked.
    """

    stamps: tuple[str, ...] = ()
    missed: tuple[int, ...] = ()
    lost: tuple[str, ...] = ()
    lost_run: SeenRun | None = None
    in_step: bool = True

    @property
    def is_unit_behind(self) -> bool:
        """Whether the linkage unit was restored from a backup."""
        return bool(self.lost or self.lost_run)

    @property
    def behind(self) -> Literal["home", "unit"] | None:
        """If both are behind it is the home, whose repair covers both."""
        if self.missed or not self.in_step:
            return "home"
        return "unit" if self.is_unit_behind else None


def stamps_of(status: Status) -> tuple[str, ...]:
    """Those of this owner's sealed submissions. One that came without a stamp goes by its number."""
    stamps = status.stamps or [None] * status.sealed
    return tuple(stamp or str(number) for number, stamp in enumerate(stamps, 1))


def fate_of(pending: Pending, status: Status) -> Fate:
    """One without a stamp passes for sealed if anything without a stamp has its number."""
    stamps, number = stamps_of(status), pending.record.number
    if len(stamps) >= number:
        return Fate.SEALED if stamps[number - 1] == (pending.record.stamp or str(number)) else Fate.OVERTAKEN
    is_next = len(stamps) == number - 1 and (not pending.follows or pending.follows == stamps[-1])
    return Fate.OPEN if is_next else Fate.OVERTAKEN


def gap_of(session: Session, status: Status) -> Gap:
    """What parts the two sides of a standing study. Any other project has one submission and one run, and no gap."""
    if not session.terms.standing:
        return Gap()
    ledger, stamps = session.saved.ledger, stamps_of(status)
    if ledger.pending and fate_of(ledger.pending, status) is Fate.SEALED:
        ledger = ledger.once_sealed(stamps)
    seen, known = ledger.seen, {*ledger.stamps, *stamps[: status.inherited]}  # a lost home's are not missed
    return Gap(
        stamps=stamps,
        missed=tuple(number for number, stamp in enumerate(stamps, 1) if stamp not in known),
        lost=tuple(stamp for stamp in ledger.stamps if stamp not in stamps),
        lost_run=seen if seen and _is_lost(seen, status) and seen.claimed_by not in stamps else None,
        in_step=ledger.in_step,
    )


def _is_lost(seen: SeenRun, status: Status) -> bool:
    if seen.run_id:
        return seen.run_id not in status.run_ids
    return seen.run > status.run - len(status.run_ids)  # the runs of release 2 have no ID, and come first


def noting_gap(session: Session, status: Status) -> Gap:
    """The gap. An old copy remembers that it is one, for when the linkage unit is away. The caller holds the lock."""
    gap = gap_of(session, status)
    if (is_old_copy := gap.behind == "home") != session.saved.ledger.is_old_copy:
        session.update_ledger(is_old_copy=is_old_copy)
    return gap


def refuse_if_behind(session: Session, status: Status, outcome: str) -> None:
    """Stop unless both sides have the same past. `outcome` says what the command has not done."""
    if side := noting_gap(session, status).behind:
        raise stop(side, outcome)


def stop(side: Literal["home", "unit"], outcome: str) -> MismatchError:
    """The error for a side that is found to be behind before anything is sent."""
    return behind(side, outcome, is_stop=True)


def behind(side: Literal["home", "unit"], outcome: str, **facts: object) -> MismatchError:
    """The error for a side that is behind."""
    caution = outcomes.behind(side)
    return MismatchError(f"{outcome} {caution.cause}", code=caution.code, **facts)


def undoable(session: Session, status: Status) -> int:
    """The number of the file that both sides can take back, or 0."""
    point = session.saved.ledger.undo
    if not point or point.is_undone or gap_of(session, status).behind:
        return 0
    return point.record.number if status.undoable == point.record.number or not point.is_at_unit else 0
