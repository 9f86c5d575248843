"""Where a project stands, and the next thing to do."""

from typing import NamedTuple

from data_owner.api.viewing import Overview
from data_owner.messages.errors import MismatchError, ProjectEndedError, UnreachableError
from data_owner.web.page_state import PageState
from data_owner.web.project import LOCKED, OpenProject
from protocol.errors import PivotlinkError
from protocol.messages import State


class NextStep(NamedTuple):
    """`section` names the part of the project's screen that is due, and `tone` the colour of the `state`."""

    section: str
    tone: str
    state: str
    action: str


def of_closed_home(error: PivotlinkError) -> NextStep:
    """For a home that does not open."""
    if error.code in LOCKED:
        return NextStep("locked", "plain", "Locked", "Give its passphrase")
    return NextStep("damaged", "bad", "Cannot be opened", "See what is wrong")


def of_project(project: OpenProject, overview: Overview, stored: PageState) -> NextStep:
    """The first of these cases that holds, from the most pressing down."""
    operation, status = project.operation, project.status
    if overview.unanswered:
        return NextStep("invite", "care", "Joining is not finished", "Accept or decline")
    if operation and operation.is_running:
        if isinstance(project.trouble, UnreachableError):
            return NextStep("link", "care", operation.title, "Waiting for the linkage unit, which cannot be reached")
        return NextStep("link", "busy", operation.title, operation.waiting.rstrip(".") or "Wait for it to finish")
    has_file_to_send = stored.has_file_to_send(overview)
    if project.trouble and project.trouble.code == "locked-out":
        return NextStep("ended", "bad", "Locked out", "Download what you need, and delete it")
    if has_ended(project) and not overview.result:
        return NextStep("ended", "bad", "Ended", "Delete it, and start again")
    if has_ended(project) and overview.agreement.terms.standing:
        return NextStep("result", "bad", "Ended", "Download what you need, and delete it")
    if status and status.behind == "unit":
        return NextStep("behind", "bad", "The linkage unit is behind", "Send it what it has lost")
    if status and status.behind and not has_file_to_send:
        return NextStep("behind", "bad", "This copy is behind", "Use the newest copy, or send all your rows")
    if operation and operation.error:
        return NextStep("link", "bad", "Stopped by a problem", "See what is wrong")
    if stored.withdrawing:
        return NextStep("unfinished", "care", "Withdrawal interrupted", "Finish the withdrawal")
    if overview.is_held_back and overview.unsealed and not has_file_to_send:
        return NextStep("held-back", "care", "File held back", "Waiting for the linkage unit's answer")
    if status and (amendment := status.amendment):
        if overview.name in amendment.to_accept:
            return NextStep("amendment", "care", "Amendment proposed", "Read it, and accept it if you agree")
        if amendment.by == overview.name and amendment.to_join:
            return NextStep("amendment", "plain", "Waiting for newcomers", "Send the invitations")
        if amendment.by == overview.name and not amendment.to_accept:
            return NextStep("amendment", "care", "Newcomers have joined", "Let them in")
    if not has_file_to_send and (overview.is_pending or (overview.has_sent and not overview.result)):
        return NextStep("link", "care", "Records sent", "Get the result")
    if overview.result and not has_file_to_send:
        if status and 0 < overview.run < status.run:  # pairs have no numbered run
            return NextStep("link", "care", "Newer person keys are ready", "Get the current person keys")
        return NextStep("result", "good", "Linked", "Download the result and the report")
    if not overview.is_agreed:
        if overview.invitations:
            return NextStep("invite", "plain", "Waiting for partners", "Send the invitations")
        if overview.admission:
            return NextStep("invite", "plain", "Waiting to be let in", "Wait for the amendment to take effect")
        return NextStep("invite", "plain", "Waiting to be let in", "Ask the inviter to open this project")
    if project.succeeds and not has_file_to_send:
        return NextStep("succeeds", "care", "Needs your file", "Give any old withdrawal lists, and then all your rows")
    if not has_file_to_send:
        return NextStep("file", "care", "Needs your file", "Choose your file")
    return NextStep("link", "care", "Ready to link", "Send the top-up" if overview.is_sealed else "Link your file")


def has_ended(project: OpenProject) -> bool:
    """Whether the linkage unit can give this project no further result."""
    status = project.status
    has_failed = status is not None and status.state == State.FAILED and not (status.terms.standing and status.sealed)
    return has_failed or isinstance(project.trouble, ProjectEndedError | MismatchError)
