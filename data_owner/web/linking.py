"""Starts, resumes and stops a project's operations: linking, reporting and withdrawing."""

import math
from collections.abc import Callable
from typing import NamedTuple

import data_owner
from data_owner.api import viewing
from data_owner.api.viewing import Upload
from data_owner.messages import outcomes
from data_owner.messages.errors import Caution, Note, Reporter
from data_owner.web.operations import Operation
from data_owner.web.page_state import stamp_of
from data_owner.web.project import OpenProject
from protocol.errors import InputError, PivotlinkError


class TopUp(NamedTuple):
    """What the owner has just confirmed of a later file. It is never saved, so that no restart can repeat it."""

    replace: bool
    readmit: list[str]
    may_withdraw_most: bool


def start_link(project: OpenProject, top_up: TopUp | None = None) -> None:
    """Send the first file or this top-up, if there is one to send, and get the result and the report."""
    project.refuse_if_busy()
    project.remember(is_linking=True)
    project.start("Linking", lambda operation: _link(project, top_up, operation))


def resume(project: OpenProject) -> None:
    """Carry on with a link that was under way when the page last ran."""
    if project.operation is None and project.stored().is_linking:
        start_link(project)


def stop(project: OpenProject) -> None:
    """End the operation at the owner's wish, so that no restart takes it up, and forget why it may have failed."""
    if project.operation:
        project.operation.stop()
        project.operation.wait(10)
        project.operation.error = None
    if project.stored().is_linking:
        project.remember(is_linking=False)


def hold_back(project: OpenProject, sha256: str) -> None:
    """Never send the file with this hash, nor any other that is half sent. A withdrawal stays as it is."""
    stored, overview = project.stored(), project.overview()
    files = {file.sha256: file for file in stored.held_back if overview.is_held_back or file.sha256 == sha256}
    forgotten: dict[str, object] = {}
    if stored.choices and stored.sha256 == sha256:
        number = stored.submissions + 1 if overview.agreement.terms.standing else 1
        files[sha256] = Upload(stored.choices.file.name, sha256, number)
        if stored.has_file_to_send(overview):
            forgotten = {"choices": None, "is_new": False}
    if overview.unsealed:
        files[overview.unsealed.sha256] = overview.unsealed
    project.remember(**forgotten, held_back=list(files.values()), is_linking=False)  # so that no restart links it anew
    viewing.hold_back(project.home)
    if stored.is_linking or not project.is_busy:
        stop(project)


def start_report(project: OpenProject) -> None:
    """Make the report on the result that the home has."""
    project.start("Making the report", lambda operation: _report(project, operation))


def start_withdrawal(project: OpenProject, *lists: list[str]) -> None:
    """Erase the people of each list, and then get the keys that are left. Until then, the lists are stored."""
    project.refuse_if_busy()
    project.remember(withdrawing=[*(ids for ids in project.stored().withdrawing if ids not in lists), *lists])

    def work(operation: Operation) -> None:
        people = 0
        for ids in lists:
            people += data_owner.withdraw(
                ids,
                **project.access,
                retry_for=math.inf,
                on_note=_but(operation, "same-key-stays"),
                on_progress=operation.progress,
            ).people
            project.remember(withdrawing=[other for other in project.stored().withdrawing if other != ids])
        operation.note(f"{outcomes.withdrawal(people)} Results and exports that you have saved still hold them.")
        data_owner.link(
            None, **project.access, retry_for=math.inf, on_note=operation.note, on_progress=operation.progress
        )
        _report(project, operation)

    project.start("Withdrawing", work)


def _but(operation: Operation, code: str) -> Callable[[str], None]:
    """The operation's `note`, without a kind of note that the page has shown in its own way."""
    return lambda note: None if isinstance(note, Note) and note.code == code else operation.note(note)


def _link(project: OpenProject, top_up: TopUp | None, operation: Operation) -> None:
    stored, overview = project.stored(), project.overview()
    choices = stored.choices if stored.has_file_to_send(overview) and (top_up or not overview.is_sealed) else None
    replace, readmit, may_withdraw_most = top_up if top_up and choices else (False, [], False)

    def on_note(note: str) -> None:
        if isinstance(note, Caution) and note.code == "withdraws-most" and not may_withdraw_most:
            raise InputError(f"{note.cause} Nothing was sent.", code="confirm-withdrawals")
        _but(operation, "set-aside")(note)

    try:
        if choices and stamp_of(choices.file) != stored.stamp:
            raise InputError(f"{choices.file} has changed or been moved since it was checked.", code="check-again")
        data_owner.link(
            choices and choices.file,
            **project.access,
            **(choices.reading if choices else {}),
            replace=replace,
            readmit=readmit or None,
            retry_for=math.inf,  # the owner sees that the linkage unit is away, and can stop
            on_note=on_note,
            on_progress=operation.progress,
        )
    except PivotlinkError:
        project.remember(is_linking=False)
        raise
    project.remember(is_linking=False, **({"is_new": False} if choices else {}))
    _report(project, operation)


def _report(project: OpenProject, operation: Operation) -> None:
    stored, overview, reporter = project.stored(), project.overview(), Reporter(operation.note, operation.progress)
    operation.progress("Reporting", 0)
    choices = None if stored.has_file_to_send(overview) else stored.choices
    source = (choices.file, choices.options) if choices else None
    try:
        page, verdict = viewing.last_report(project.home, source, stored.report_by, reporter)
    except InputError as error:
        if not source:
            raise
        operation.note(Caution(f"The report has no groups and no rehearsal. {error.args[0]}"))
        page, verdict = viewing.last_report(project.home, None, [], reporter)
    project.remember(report=page, verdict=verdict, report_of=overview.result)
