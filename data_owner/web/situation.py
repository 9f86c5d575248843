"""Where a project stands, and the next thing to do."""

from typing import NamedTuple

from data_owner.api.viewing import Overview
from data_owner.messages.errors import MismatchError, ProjectEndedError, UnreachableError
from data_owner.web.project import LOCKED, Memo, OpenProject
from protocol.errors import PivotlinkError
from protocol.messages import State


class Situation(NamedTuple):
    """`step` names the part of the project's screen that is due, and `tone` the colour of the `state`."""

    step: str
    tone: str
    state: str
    next: str


def of_closed_home(error: PivotlinkError) -> Situation:
    """For a home that does not open."""
    if error.code in LOCKED:
        return Situation("locked", "plain", "Locked", "Give its passphrase")
    return Situation("damaged", "bad", "Cannot be opened", "See what is wrong")


def of_project(project: OpenProject, overview: Overview, memo: Memo) -> Situation:
    job, status = project.job, project.status
    if overview.unanswered:
        return Situation("invite", "care", "Joining is not finished", "Accept or decline")
    if job and job.is_running:
        if isinstance(project.trouble, UnreachableError):
            return Situation("link", "care", job.title, "Waiting for the linkage unit, which cannot be reached")
        return Situation("link", "busy", job.title, job.waiting.rstrip(".") or "Wait for it to finish")
    has_file_to_send = memo.has_file_to_send(overview)
    if has_ended(project) and not overview.result:
        return Situation("ended", "bad", "Ended", "Delete it, and start again")
    if has_ended(project) and overview.agreement.terms.standing:
        return Situation("result", "bad", "Ended", "Download what you need, and delete it")
    if job and job.error:
        return Situation("link", "bad", "Stopped by a problem", "See what is wrong")
    if memo.withdrawing:
        return Situation("unfinished", "care", "Withdrawal interrupted", "Finish the withdrawal")
    if overview.is_held_back and overview.unsealed and not has_file_to_send:
        return Situation("held-back", "care", "File held back", "Waiting for the linkage unit's answer")
    if (overview.is_pending and not has_file_to_send) or (overview.is_sealed and not overview.result):
        return Situation("link", "care", "Records sent", "Get the result")
    if overview.result and not has_file_to_send:
        if status and status.run > overview.run:
            return Situation("link", "care", "Newer keys are ready", "Get the current keys")
        return Situation("result", "good", "Linked", "Download the result and the report")
    if not overview.is_agreed:
        if overview.invitations:
            return Situation("invite", "plain", "Waiting for partners", "Send the invitations")
        return Situation("invite", "plain", "Waiting for the key", "Ask the inviter to open this project")
    if not has_file_to_send:
        return Situation("file", "care", "Needs your file", "Choose your file")
    return Situation("link", "care", "Ready to link", "Send the top-up" if overview.result else "Link your file")


def has_ended(project: OpenProject) -> bool:
    """Whether the linkage unit can give this project no further result."""
    status = project.status
    has_failed = status is not None and status.state == State.FAILED and not (status.terms.standing and status.sealed)
    return has_failed or isinstance(project.trouble, ProjectEndedError | MismatchError)
