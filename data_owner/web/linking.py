"""Starts, resumes and stops a project's operations: links, reports, and whatever changes a standing study."""

import math
import secrets
from collections.abc import Callable
from typing import Any

import data_owner
from data_owner.api import viewing
from data_owner.api.viewing import Upload
from data_owner.messages import outcomes
from data_owner.messages.errors import Caution, MismatchError, Note, Reporter
from data_owner.reading import Records
from data_owner.web.choices import Choices
from data_owner.web.operations import Operation
from data_owner.web.page_state import stamp_of
from data_owner.web.project import OpenProject, TopUp
from protocol.errors import InputError, PivotlinkError


def start_plan(project: OpenProject, *, replace: bool, readmit: list[str]) -> None:
    """Work out what the chosen file would change. Nothing is sent."""
    project.refuse_if_busy()
    stored = project.stored()
    top_up = project.top_up = TopUp(secrets.token_hex(8), replace, readmit)

    def work(operation: Operation) -> None:
        result = _call_link(project, stored.choices, top_up, operation, dry_run=True, yes=True)
        project.top_up = top_up._replace(plan=result.plan)

    project.start("Comparing it with your earlier files", work)


def start_link(project: OpenProject, top_up: TopUp | None = None) -> None:
    """Send the first file or this confirmed top-up, if there is one to send, and get the result and the report."""
    project.refuse_if_busy()
    project.top_up = None
    project.remember(is_linking=True)
    project.start("Linking", lambda operation: _link(project, top_up, operation))


def start_repair(project: OpenProject) -> None:
    """Send a linkage unit that was restored from a backup what it has lost."""

    def work(operation: Operation) -> None:
        _call_link(project, None, None, operation, yes=True)
        _report(project, operation)

    project.start("Repairing", work)


def start_undo(project: OpenProject, submission: int) -> None:
    """Take back the submission that the owner was shown, which also gets the keys as they then are."""

    def work(operation: Operation) -> None:
        if not project.stored().has_file_to_send(project.overview()):
            project.remember(choices=None, is_new=False)  # or reports and exports would read the wrong file
        done = data_owner.undo(**project.access, submission=submission, **_patiently(operation))
        operation.note(outcomes.undone(done.number, done.file_name))
        if project.overview().result:  # which it has not if that was the first file
            _report(project, operation)

    project.start("Taking back your last file", work)


def start_correction(project: OpenProject, file: Records, on_done: Callable[[], None]) -> None:
    """Send the corrections that the owner has confirmed, which also gets the keys as they then are."""

    def work(operation: Operation) -> None:
        done = data_owner.correct(file, **project.access, **_patiently(operation))
        on_done()
        operation.note(outcomes.corrected(done.recorded, done.taken_back, done.keys_changed))
        if project.overview().result:
            _report(project, operation)

    project.start("Correcting", work)


def start_amendment(project: OpenProject, changes: dict[str, Any], on_done: Callable[[], None]) -> None:
    """Propose the amendment that the owner has confirmed."""

    def work(operation: Operation) -> None:
        data_owner.amend(**project.access, **changes, retry_for=math.inf, on_note=operation.note)
        on_done()
        project.status = viewing.peek(project.home)

    project.start("Proposing the amendment", work)


def start_acceptance(project: OpenProject, digest: str) -> None:
    """Accept the amendment that the owner was shown, and no other."""

    def work(operation: Operation) -> None:
        done = data_owner.accept(**project.access, digest=digest, retry_for=math.inf, on_note=operation.note)
        project.status = viewing.peek(project.home)
        operation.note(f"You have accepted amendment {done.number}.")

    project.start("Accepting the amendment", work)


def start_admission(project: OpenProject, digest: str) -> None:
    """Hand the study's key to the newcomers of the amendment that the owner was shown, and of no other."""

    def work(operation: Operation) -> None:
        if not (amendment := viewing.peek(project.home).amendment) or amendment.digest != digest:
            raise InputError("That amendment is no longer open. Nothing was done.", code="other-amendment")
        project.status = data_owner.status(**project.access, on_note=operation.note)

    project.start("Letting the newcomers in", work)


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
        people, is_behind = 0, False
        for ids in lists:
            try:
                people += data_owner.withdraw(ids, **project.access, **_patiently(operation, "same-key-stays")).people
            except MismatchError as error:  # a side that is behind is told of only once the people are erased
                if not isinstance(withdrawn := error.facts.get("withdrawn"), int):
                    raise
                people, is_behind = people + withdrawn, True
            project.remember(withdrawing=[other for other in project.stored().withdrawing if other != ids])
        if project.overview().succeeds:  # nobody is erased before the first file, as a note has said
            return
        operation.note(f"{outcomes.withdrawal(people)} Results and exports that you have saved still hold them.")
        if not is_behind:
            _fetch(project, operation)

    project.start("Withdrawing", work)


def _patiently(operation: Operation, *shown: str) -> dict[str, Any]:
    """Arguments for the API. The notes with the codes in `shown` are left out, since the page has its own way."""

    def on_note(note: str) -> None:
        if not (isinstance(note, Note) and note.code in shown):
            operation.note(note)

    # The owner sees that the linkage unit is away, and can stop.
    return {"retry_for": math.inf, "on_note": on_note, "on_progress": operation.progress}


def _fetch(project: OpenProject, operation: Operation) -> None:
    _call_link(project, None, None, operation)
    _report(project, operation)


def _call_link(
    project: OpenProject,
    choices: Choices | None,
    top_up: TopUp | None,
    operation: Operation,
    *,
    dry_run: bool = False,
    yes: bool = False,
) -> data_owner.Result:
    """With a `top_up` whose plan has been shown, nothing is sent if the plan is no longer that."""
    if choices and stamp_of(choices.file) != project.stored().stamp:
        raise InputError(f"{choices.file} has changed or been moved since it was checked.", code="check-again")
    arguments = _patiently(operation, "set-aside", "plan", "stop-passed")
    tell = arguments.pop("on_note")

    def on_note(note: str) -> None:
        if top_up and top_up.plan and isinstance(note, Note) and note.facts.get("plan", top_up.plan) != top_up.plan:
            raise InputError("Your records have changed since you saw the plan. Nothing was sent.", code="plan-changed")
        tell(note)

    return data_owner.link(
        choices and choices.file,
        **project.access,
        **(choices.reading if choices else {}),
        **arguments,
        on_note=on_note,
        replace=bool(top_up and top_up.replace),
        readmit=(top_up and top_up.readmit) or None,
        dry_run=dry_run,
        yes=yes,
    )


def _link(project: OpenProject, top_up: TopUp | None, operation: Operation) -> None:
    stored, overview = project.stored(), project.overview()
    choices = stored.choices if stored.has_file_to_send(overview) and (top_up or not overview.is_sealed) else None
    top_up = top_up if choices else None
    try:
        _call_link(project, choices, top_up, operation, yes=bool(top_up and top_up.plan and top_up.plan.stops))
    except PivotlinkError:
        project.remember(is_linking=False)
        raise
    project.remember(is_linking=False, **({"is_new": False} if choices else {}))
    _report(project, operation)


def _report(project: OpenProject, operation: Operation) -> None:
    stored, overview, reporter = project.stored(), project.overview(), Reporter(operation.note, operation.progress)
    operation.progress("Reporting", 0)
    choices = stored.current(overview)
    source = (choices.file, choices.options) if choices else None
    try:
        page, verdict = viewing.last_report(project.home, source, stored.report_by, reporter)
    except InputError as error:
        if not source:
            raise
        operation.note(Caution(f"The report has no groups and no rehearsal. {error.args[0]}"))
        page, verdict = viewing.last_report(project.home, None, [], reporter)
    project.remember(report=page, verdict=verdict, report_of=overview.result)
