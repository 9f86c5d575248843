"""A run's ID, by which an owner can prove that the linkage unit once served a run that a restore has lost.

It is the microsecond of the run's verdict, and then 64 bits of an HMAC under the installation's ID, which every backup
has and no owner is told.
"""

import hmac
import time

from sqlalchemy import select
from sqlalchemy.orm import Session

from linkage_unit.store.models import Installation

_TIME_DIGITS, _MAC_DIGITS = 16, 16


def new_run_id(session: Session, project_id: str, number: int) -> str:
    """The ID for the run that is ending now."""
    return _signed(session, project_id, number, f"{time.time_ns() // 1000:0{_TIME_DIGITS}x}")


def time_of_run(session: Session, project_id: str, number: int, run_id: str) -> float | None:
    """When this linkage unit gave the ID to the project's run of that number, or None if it never did."""
    moment = run_id[:_TIME_DIGITS]
    return int(moment, 16) / 1e6 if hmac.compare_digest(run_id, _signed(session, project_id, number, moment)) else None


def _signed(session: Session, project_id: str, number: int, moment: str) -> str:
    secret = session.scalars(select(Installation.id)).one()
    mac = hmac.digest(secret.encode(), f"run {project_id} {number} {moment}".encode(), "sha256")
    return moment + mac.hex()[:_MAC_DIGITS]
