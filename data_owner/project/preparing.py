"""A file that `link` was given, up to where it may be sent: it is encoded, its plan is shown, and a wrong one stops."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import polars as pl

from data_owner.encoding.files import EncodedFile
from data_owner.messages import outcomes
from data_owner.messages.errors import Caution, Note, StoppedError
from data_owner.output.tables import ResultFiles
from data_owner.project import handshake
from data_owner.project.plan import Plan
from data_owner.project.revision import Revision
from data_owner.project.session import Session
from data_owner.project.source import Source
from data_owner.project.state import LinkedFile, Pending
from data_owner.project.withdrawals import IdList

Progress = Callable[[float], None]
_Prepared = TypeVar("_Prepared", EncodedFile, Revision)


@dataclass(frozen=True, kw_only=True)
class Request:
    """What `link` was given: a file with its `digests`, and the options that say what to do with it."""

    source: Source
    digests: tuple[str, str]
    replace: bool = False
    readmit: IdList | None = None
    yes: bool = False
    dry_run: bool = False
    out: ResultFiles | None = None

    def repeats(self, pending: Pending | None) -> bool:
        """Whether this is the very command that left the submission pending."""
        if not (pending and pending.file):
            return False
        return pending.file.digest == self.digests[1] and pending.replaces == self.replace and self.readmit is None

    def for_record(self, file: LinkedFile, set_aside: pl.DataFrame) -> dict[str, object]:
        """What a submission's record says of the file."""
        told: dict[str, object] = {"rows": file.rows, "set_aside": set_aside.height}
        if self.source.files:
            return told | {"file_name": self.source.path.name, "file_sha256": self.digests[0]}
        return told | {"frame_sha256": self.digests[0]}


class Sent(NamedTuple):
    """Whether a file's submission `is_sealed` and, if the file was read, its `plan` and what it comes to."""

    is_sealed: bool = False
    plan: Plan | None = None
    file: LinkedFile | None = None
    set_aside: pl.DataFrame | None = None


def prepare(
    session: Session, request: Request, key: bytes | None, encode: Callable[[bytes, Progress], _Prepared]
) -> _Prepared:
    """Encode a file, tell the owner what was found in it, and wait until the project takes it."""
    told: list[str] = []
    if key is None:  # The others may be days away. A pass under a throw-away key finds the file's faults now.
        trial = encode(secrets.token_bytes(32), partial(session.reporter.progress, "Checking"))
        told = _advise(session, request, trial, told)
        if request.dry_run:
            return trial
        del trial
        key = handshake.wait_for_key(session)
    if session.saved.fingerprint and not session.saved.sealed:
        who = "the other owner" if session.gives_pairs else "every owner"
        fingerprint = f"Key fingerprint: {session.saved.fingerprint} ({who} must see the same)"
        session.reporter.note(Note(fingerprint, code="fingerprint"))
    prepared = encode(key, partial(session.reporter.progress, "Encoding" if session.schema else "Reading"))
    _advise(session, request, prepared, told)
    if not request.dry_run:
        handshake.wait_until_open(session)
    return prepared


def _advise(session: Session, request: Request, prepared: EncodedFile | Revision, told: list[str]) -> list[str]:
    """Pass on a file's notes and plan, but for those that were `told`, and stop it if it looks wrong.

    If it goes on, its set-aside rows are listed beside the result.
    """
    plan = prepared.plan if isinstance(prepared, Revision) else Plan(new=len(prepared.labels))
    is_stopped = bool(plan.stops) and not request.yes
    notes, out, goes_on = list(prepared.notes), request.out, not (request.dry_run or is_stopped)
    if out and goes_on:
        out.write_set_aside(prepared.set_aside, session.reporter.note)
    if count := len(prepared.set_aside):
        where = out.set_aside.path if out else "the result's `set_aside_rows`"
        listed = f" Their numbers and reasons are in {where}." if goes_on else ""
        notes.append(Note(f"Rows set aside, and not linked: {count:,}.{listed}", code="set-aside"))
    if request.dry_run or plan.stops or (session.terms.standing and session.status().sealed):
        cause = outcomes.plan(plan.new, plan.corrected, plan.dropped, plan.unchanged)
        notes.append(Note(cause, code="plan", plan=plan))
    if request.yes:
        notes += [Caution(stop.cause, code="stop-passed") for stop in plan.stops]
    for note in notes:
        if note not in told:
            session.reporter.note(note)
    if is_stopped:
        cause = "This may be the wrong file, so nothing was sent."
        raise StoppedError(cause, code="plan-stops", parts=list(plan.stops), plan=plan)
    return notes
