"""The list of projects, and each project's own screen with its downloads."""

from fastapi import APIRouter, Response

import data_owner
from data_owner.api import managing, viewing
from data_owner.messages.errors import UnreachableError
from data_owner.messages.faces import link_command
from data_owner.reports.on_links import verdict_on
from data_owner.web import forms, linking, next_step
from data_owner.web.problems import problems_of
from data_owner.web.project import LOCKED, OpenProject
from data_owner.web.screens import Here, Posted, download, needed, report
from data_owner.web.setups import Setup
from data_owner.web.workspace import Notice
from protocol.errors import InputError, PivotlinkError

router = APIRouter()

_FIRST_ANSWER_SECONDS = 1.5


@router.get("/")
def listing(screen: Here) -> Response:
    if screen.workspace.is_example_due and not screen.is_refresh:
        return screen.go("/example")
    rows: list[tuple[OpenProject, viewing.Overview | None, next_step.NextStep]] = []
    for project in screen.workspace.projects():
        try:
            overview = project.overview()
        except PivotlinkError as error:
            rows.append((project, None, next_step.of_closed_home(error)))
            continue
        if overview.agreement.terms.standing or not overview.result:
            project.ask(patience=0)
        rows.append((project, overview, next_step.of_project(project, overview, project.stored())))
    return screen.show(
        "projects.html",
        rows=rows,
        folder=screen.workspace.folder,
        start_key=screen.workspace.unused_key,
        receipts=screen.workspace.receipts.newest_first(),
    )


@router.get("/receipts/{key}")
def last_receipt(screen: Here, key: str) -> Response:
    _, path = needed(screen.workspace.receipts.get(key))
    return download(path.read_bytes(), path.name)


@router.get("/projects/{key}")
@router.get("/projects/{key}/unlock")
def show(screen: Here, key: str) -> Response:
    project, error = screen.project(key), None
    try:
        if invitation := project.overview().unanswered:
            offer = screen.workspace.offer(invitation)
            is_spare = screen.workspace.project_of(offer) is not project  # it was accepted in another home too
            return screen.go(f"/projects/{key}/delete" if is_spare else f"/join/{offer.key}")
    except PivotlinkError as closed:
        is_locked = closed.code in LOCKED
        return screen.show("closed.html", project=project, is_locked=is_locked, error=None if is_locked else closed)
    project.ask(_FIRST_ANSWER_SECONDS)
    # The operation is looked at first, so that one which ends now is not shown as ended without its result.
    is_busy, overview, stored = project.is_busy, project.overview(), project.stored()
    result = None
    if overview.result and not is_busy:
        try:
            linkage, tables = project.result(overview)
            result = {"linkage": linkage, "tables": tables, "verdict": verdict_on(linkage)}
        except PivotlinkError as damage:
            error = damage
    return screen.show(
        "project.html",
        error=error,
        project=project,
        overview=overview,
        stored=stored,
        is_busy=is_busy,
        next_step=next_step.of_project(project, overview, stored),
        has_ended=next_step.has_ended(project),
        is_away=isinstance(project.trouble, UnreachableError),
        result=result,
        form=screen.workspace.drafts.of(f"{screen.path}/network"),
        command=stored.choices and link_command(str(stored.choices.file), str(project.folder), stored.choices.reading),
    )


@router.post("/projects/{key}/unlock")
def unlock(screen: Here, form: Posted, key: str) -> Response:
    project = screen.project(key)
    try:
        project.unlock(form.get("passphrase"))
    except PivotlinkError as error:
        return screen.show("closed.html", status=400, project=project, is_locked=True, error=error)
    linking.resume(project)
    return screen.go(f"/projects/{key}")


@router.post("/projects/{key}/check")
def check_again(screen: Here, key: str) -> Response:
    project = screen.project(key)
    setup = Setup(needed(project.stored().choices), project)
    setup.operation.wait()
    return screen.go(f"/file/{screen.workspace.setups.add(setup)}")


@router.post("/projects/{key}/link")
def link(screen: Here, form: Posted, key: str) -> Response:
    project = screen.project(key)
    overview = project.overview()
    if not overview.is_sealed and project.stored().has_file_to_send(overview):
        forms.refuse_if_stale(form, project.stored().sha256)
        if overview.fingerprint and "compared" not in form:
            raise InputError("Compare the fingerprint with your partners first, and tick the box.", code="not-compared")
        if project.succeeds and not project.is_busy:  # the file replaces people, so its plan is shown first
            linking.start_plan(project, replace=True, readmit=[])
            return screen.go(f"/projects/{key}/top-up")
    if not project.is_busy:
        linking.start_link(project)
    return screen.go(f"/projects/{key}")


@router.post("/projects/{key}/stop")
def stop(screen: Here, key: str) -> Response:
    linking.stop(screen.project(key))
    return screen.go(f"/projects/{key}")


@router.post("/projects/{key}/hold-back")
def hold_back(screen: Here, form: Posted, key: str) -> Response:
    project = screen.project(key)
    stored, unsealed = project.stored(), project.overview().unsealed
    forms.refuse_if_stale(form, stored.sha256, *(file.sha256 for file in (*stored.held_back, unsealed) if file))
    linking.hold_back(project, form["file"])
    project.ask_afresh(_FIRST_ANSWER_SECONDS)
    return screen.go(f"/projects/{key}")


@router.post("/projects/{key}/held-back-seen")
def close_held_back(screen: Here, key: str) -> Response:
    screen.project(key).remember(held_back=[])
    return screen.go(f"/projects/{key}")


@router.post("/projects/{key}/report")
def make_report(screen: Here, form: Posted, key: str) -> Response:
    project = screen.project(key)
    needed(project.overview().result)
    project.refuse_if_busy()
    project.remember(report_by=form.getlist("by"))
    linking.start_report(project)
    return screen.go(f"/projects/{key}")


@router.post("/projects/{key}/network")
@router.post("/projects/{key}/passphrase")
def change_settings(screen: Here, form: Posted, key: str) -> Response:
    project = screen.project(key)
    try:
        project.refuse_if_busy()
        project.let_go()
        if "route" in form:
            managing.refresh(project.home, **forms.proxy(form))
            screen.finish()  # a proxy's address may have a password
            notice = "The linkage unit was reached that way, which this project now uses."
        else:
            project.protect(forms.new_passphrase(form))
            notice = "The project is encrypted under the new passphrase. Earlier backups are not, so replace them."
        screen.workspace.notices.append(Notice(notice))
    except PivotlinkError as error:
        screen.workspace.notices += [Notice(problem.text, tone="bad") for problem in problems_of(error)]
    return screen.go(f"/projects/{key}")


@router.get("/projects/{key}/invitation")
def invitation(screen: Here, key: str, partner: str) -> Response:
    text = needed(screen.project(key).overview().invitations.get(partner))
    return download(f"{text}\n", f"Invitation for {partner}.txt")


@router.get("/projects/{key}/report")
def links_report(screen: Here, key: str, save: bool = False) -> Response:
    project = screen.project(key)
    stored = project.stored()
    page = needed(stored.report if stored.report and stored.report_of == project.overview().result else None)
    return report(page, f"{project.title} report.html", is_to_save=save)


@router.get("/projects/{key}/receipt")
def receipt(screen: Here, key: str) -> Response:
    project = screen.project(key)
    return download(data_owner.receipt(**project.access), f"{project.title} receipt.txt")


@router.get("/projects/{key}/joined")
def joined(screen: Here, key: str) -> Response:
    project = screen.project(key)
    needed((overview := project.overview()).result)
    choices = needed(project.stored().current(overview))
    table = viewing.last_file_with_result(project.home, choices.file, choices.options)
    return download(table, f"{choices.file.stem} with the result.csv")


@router.get("/projects/{key}/tables/{name}")
def table(screen: Here, key: str, name: str) -> Response:
    project = screen.project(key)
    needed(project.overview().result)
    return download(viewing.as_csv(needed(viewing.last_tables(project.home).get(name))), f"{project.title} {name}.csv")
