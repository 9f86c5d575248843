"""The jobs of a project: linking, reporting and withdrawing."""

import math

import data_owner
from data_owner.api import viewing
from data_owner.records.source import Source
from data_owner.reporting import Caution, Note, Reporter
from data_owner.web.jobs import Job
from data_owner.web.memo import stamp_of
from data_owner.web.project import OpenProject
from protocol.errors import InputError, PivotlinkError


def start_link(project: OpenProject) -> None:
    """Send the file that was checked, if it is still to be sent, and get the result and the report."""
    project.refuse_if_busy()
    project.remember(doing="link")
    project.start("Linking", lambda job: _link(project, job))


def resume(project: OpenProject) -> None:
    """Carry on with a link that was under way when the page last ran."""
    if project.job is None and project.memo().doing == "link":
        start_link(project)


def stop(project: OpenProject) -> None:
    """End the job at the owner's wish, so that no restart takes it up."""
    if project.job:
        project.job.stop()
        project.job.wait(10)
    if project.memo().doing == "link":
        project.remember(doing=None)


def start_report(project: OpenProject) -> None:
    project.start("Making the report", lambda job: _report(project, job))


def start_withdrawal(project: OpenProject, ids: list[str]) -> None:
    """Erase these people, and then get the keys that are left."""

    def work(job: Job) -> None:
        project.remember(doing="withdraw")
        try:
            done = data_owner.withdraw(
                ids, **project.access, retry_for=math.inf, on_note=job.note, on_progress=job.progress
            )
        except InputError:  # the list was refused, and the owner is told so now
            project.remember(doing=None)
            raise
        project.remember(doing=None)
        already = f" Withdrawn before: {done.already:,}." if done.already else ""
        job.note(
            f"People withdrawn: {done.people:,}.{already} The linkage unit has erased them, and later files leave them "
            "out. Results and exports that you have saved still hold them."
        )
        data_owner.link(None, **project.access, retry_for=math.inf, on_note=job.note, on_progress=job.progress)

    project.start("Withdrawing", work)


def _link(project: OpenProject, job: Job) -> None:
    memo, overview = project.memo(), project.overview()
    is_due = memo.has_file_to_send(overview)
    choices = memo.choices if is_due else None

    def on_note(note: str) -> None:
        if isinstance(note, Caution) and note.code == "withdraws-most" and not memo.may_withdraw_most:
            raise InputError(f"{note.cause} Nothing was sent.", code="confirm-withdrawals")
        if not (isinstance(note, Note) and note.code == "set-aside"):  # the result has a button for that list
            job.note(note)

    try:
        if choices and stamp_of(choices.file) != memo.stamp:
            raise InputError(f"{choices.file} has changed or been moved since it was checked.", code="check-again")
        data_owner.link(
            choices and choices.file,
            **project.access,
            **(choices.reading if choices else {}),
            replace=is_due and memo.replace,
            readmit=memo.readmit if is_due and memo.readmit else None,
            retry_for=math.inf,  # the owner sees that the linkage unit is away, and can stop
            on_note=on_note,
            on_progress=job.progress,
        )
    except PivotlinkError:
        project.remember(doing=None)
        raise
    project.remember(doing=None, is_new=False, replace=False, may_withdraw_most=False, readmit=[])
    _report(project, job)


def _report(project: OpenProject, job: Job) -> None:
    memo, overview, reporter = project.memo(), project.overview(), Reporter(job.note, job.progress)
    job.progress("Reporting", 0)
    choices = None if memo.has_file_to_send(overview) else memo.choices
    source = Source(choices.file, choices.options) if choices else None
    try:
        page, verdict = viewing.last_report(project.home, source, memo.report_by, reporter)
    except InputError as error:
        if not source:
            raise
        job.note(Caution(f"The report has no groups and no rehearsal. {error.args[0]}"))
        page, verdict = viewing.last_report(project.home, None, [], reporter)
    project.remember(report=page, verdict=verdict, report_of=overview.result)
