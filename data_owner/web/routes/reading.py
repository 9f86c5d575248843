"""The screen on which a file's columns are chosen, and the file is checked."""

from contextlib import suppress
from datetime import datetime
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from data_owner.api.viewing import as_csv
from data_owner.checks.examination import FieldFindings
from data_owner.messages.remedies import ROW_NUMBERS
from data_owner.web import linking
from data_owner.web.choices import LACKING
from data_owner.web.privacy import OFFERED
from data_owner.web.problems import problem_of, problems_of
from data_owner.web.screens import Here, Posted, Screen, download, needed, report
from data_owner.web.setups import Setup
from protocol.schema import Kind

router = APIRouter()


@router.get("/file/{key}")
def show(screen: Here, key: str) -> Response:
    setup = needed(screen.workspace.setups.get(key))
    if not setup.operation.is_running:  # what was typed and never sent, or a file that was saved again, is checked now
        choices = setup.choices_in(screen.form)
        screen.finish()
        if choices != setup.choices or setup.is_outdated:
            setup.check(choices)
            setup.operation.wait()
    if setup.operation.is_running:
        return screen.show("checking.html", is_passing=True, setup=setup, key=key)
    if not screen.is_refresh and setup.may_continue():
        return screen.go(_go_on(screen, setup, key))
    found = setup.report and setup.report.found
    stop = setup.operation.error or (found and found.stop)
    notes = [problem_of(note) for note in (*found.warnings, *found.notes)] if found else []
    return screen.show(
        "reading.html",
        setup=setup,
        key=key,
        problems=[*(problems_of(stop) if stop else ()), *(one for one in notes if one.tone != "plain")],
        notes=[one for one in notes if one.tone == "plain"],
        examples={field.name: _examples(field) for field in found.fields} if found else {},
        lacking=LACKING,
        row_numbers=None if setup.project and setup.project.overview().agreement.terms.standing else ROW_NUMBERS,
        profiles=OFFERED,
    )


@router.post("/file/{key}")
def change(screen: Here, form: Posted, key: str) -> Response:
    setup = needed(screen.workspace.setups.get(key))
    setup.privacy.take(form)
    if form.get("action") == "file":
        purpose, its_key = ("link", setup.project.key) if setup.project else ("start", setup.privacy.key)
        return screen.go(f"/choose/{purpose}?{urlencode({'key': its_key})}")
    if form.get("action") == "schema":
        return screen.go(f"/choose/schema?key={key}")
    if setup.operation.is_running:
        return screen.go(f"/file/{key}")
    choices = setup.choices_in(form)
    screen.finish()
    is_checked = setup.is_ready and choices == setup.choices
    if is_checked and form.get("action") == "continue":
        return screen.go(_go_on(screen, setup, key))
    if is_checked and form.get("action") == "duplicates":
        setup.find_duplicates()
    else:
        setup.check(choices, to_continue=form.get("action") == "continue")
    setup.operation.wait()
    return screen.go(f"/file/{key}")


@router.post("/file/{key}/privacy", status_code=204)
def choose_privacy(screen: Here, form: Posted, key: str) -> None:
    """The page's script passes the choice on at once, so that it outlasts a reload and the browser's Back."""
    needed(screen.workspace.setups.get(key)).privacy.take(form)


@router.post("/file/{key}/stop")
def stop(screen: Here, key: str) -> Response:
    setup = needed(screen.workspace.setups.get(key))
    setup.operation.stop()
    screen.workspace.setups.drop(key)
    return screen.go(f"/projects/{setup.project.key}" if setup.project else "/")


@router.get("/file/{key}/report")
def check_report(screen: Here, key: str, shareable: bool = False) -> Response:
    setup = needed(screen.workspace.setups.get(key))
    page = needed(setup.report).as_html(is_shareable=shareable)
    return report(page, f"{setup.file.stem}-check.html", is_to_save=shareable)


@router.get("/file/{key}/to-correct")
def rows_to_correct(screen: Here, key: str) -> Response:
    setup = needed(screen.workspace.setups.get(key))
    return download(as_csv(needed(setup.report).found.to_correct), f"{setup.file.stem}-to-correct.csv")


@router.get("/file/{key}/duplicates")
def duplicates(screen: Here, key: str) -> Response:
    setup = needed(screen.workspace.setups.get(key))
    return download(as_csv(needed(setup.duplicates).rows), f"{setup.file.stem}-people.csv")


def _go_on(screen: Screen, setup: Setup, key: str) -> str:
    """Returns where to go. A project that has had its one result takes the file for its report alone."""
    if not (project := setup.project):
        return f"/file/{key}/terms"
    overview = project.overview()
    is_for_report = bool(overview.result) and not overview.agreement.terms.standing
    setup.hand_to(project, is_new=not is_for_report)
    screen.workspace.setups.drop(key)
    if is_for_report:
        linking.start_report(project)
    return f"/projects/{project.key}"


def _examples(field: FieldFindings) -> list[str | None]:
    """A date's month is spelled out, which shows whether day and month were read in the right order."""

    def shown(value: str | None) -> str | None:
        with suppress(ValueError):
            if value and field.kind is Kind.DATE:
                return f"{datetime.strptime(value, '%Y%m%d'):%d %b %Y}".removeprefix("0")
        return value

    return list(map(shown, field.first))
