"""The screen on which a file's columns are chosen, and the file is checked."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from data_owner.api.viewing import Overview, as_csv
from data_owner.checks.examination import FieldFindings
from data_owner.reading import load_schema
from data_owner.web import folders, work
from data_owner.web.choices import LACKING, Choices
from data_owner.web.jobs import as_told
from data_owner.web.project import sha256_of, stamp_of
from data_owner.web.screens import Here, Posted, Screen, download, needed, report
from data_owner.web.setups import Setup
from data_owner.web.words import problem_of, problems_of
from data_owner.web.workspace import is_home
from protocol.errors import InputError, PivotlinkError
from protocol.schema import Kind, Profile

router = APIRouter()


@router.get("/file/{key}")
def show(screen: Here, key: str) -> Response:
    setup = needed(screen.workspace.setups.get(key))
    if setup.job.is_running:
        return screen.show("checking.html", setup=setup, key=key)
    found = setup.report and setup.report.found
    stop = setup.job.error or (found and found.stop)
    remarks = [problem_of(note) for note in (*found.warnings, *found.notes)] if found else []
    return screen.show(
        "reading.html",
        setup=setup,
        key=key,
        problems=[*(problems_of(stop) if stop else ()), *(one for one in remarks if one.tone != "plain")],
        remarks=[one for one in remarks if one.tone == "plain"],
        examples={field.name: _examples(field) for field in found.fields} if found else {},
        lacking=LACKING,
    )


@router.post("/file/{key}")
def change(screen: Here, form: Posted, key: str) -> Response:
    setup = needed(screen.workspace.setups.get(key))
    if setup.job.is_running:
        return screen.go(f"/file/{key}")
    headers = setup.glance.headers if setup.glance else []
    choices = setup.choices.after_form(form, list(setup.fields)).after_remedies(form, headers)
    for name in setup.proposed.keys() & form.getlist("add"):
        choices = choices.after_remedy("column", f"{name}={setup.proposed[name].header}", headers)
    profile = Profile.MATCH_KEYS if form.get("profile") == Profile.MATCH_KEYS else Profile.DEFAULT

    is_checked = setup.is_ready and (choices, profile) == (setup.choices, setup.profile)
    if is_checked and form.get("action") == "continue":
        return screen.go(_go_on(screen, setup, key))
    if is_checked and form.get("action") == "duplicates":
        setup.find_duplicates()
    else:
        setup.check(choices, profile)
    setup.job.wait()
    return screen.go(f"/file/{key}")


@router.post("/file/{key}/stop")
def stop(screen: Here, key: str) -> Response:
    setup = needed(screen.workspace.setups.get(key))
    setup.job.stop()
    screen.workspace.setups.drop(key)
    return screen.go(f"/projects/{setup.project.key}" if setup.project else "/")


@router.get("/file/{key}/report")
def check_report(screen: Here, key: str, shareable: bool = False) -> Response:
    setup = needed(screen.workspace.setups.get(key))
    page = needed(setup.report).as_html(is_shareable=shareable)
    return report(page, f"{setup.file.stem}-check.html", is_to_save=shareable)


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
        work.start_report(project)
    return f"/projects/{project.key}"


def _examples(field: FieldFindings) -> list[str | None]:
    """A date's month is spelled out, which shows whether day and month were read in the right order."""

    def shown(value: str | None) -> str | None:
        with suppress(ValueError):
            if value and field.kind is Kind.DATE:
                return f"{datetime.strptime(value, '%Y%m%d'):%d %b %Y}".removeprefix("0")
        return value

    return list(map(shown, field.first))


# Choosing a file or a home on this computer, and downloading a file that the page has written.

# What the choice is for. With `link` and `export`, `key` is a project's, and with `schema` it is a setup's.
Purpose = Literal["start", "link", "export", "schema", "home"]


@router.get("/choose/{purpose}")
def listing(screen: Here, purpose: Purpose, key: str = "", at: str = "") -> Response:
    return _listing(screen, purpose, key, folders.typed_path(at, screen.workspace.last_folder))


@router.post("/choose/{purpose}")
def choose(screen: Here, form: Posted, purpose: Purpose, key: str = "") -> Response:
    at = folders.typed_path(form.get("at", ""), screen.workspace.last_folder)
    path = folders.typed_path(form.get("file") or form.get("typed", ""), at)
    try:
        if purpose == "home" and is_home(path):
            return screen.go(f"/projects/{screen.workspace.add(path).key}")
        if path.is_dir():
            return screen.go(f"/choose/{purpose}?{urlencode({'key': key, 'at': path})}")
        if purpose == "home" or not path.is_file():
            raise InputError(f"There is no {'folder' if purpose == 'home' else 'file'} {path}.", code="no-such-file")
        screen.workspace.last_folder = path.parent
        return screen.go(_take(screen, purpose, key, path))
    except (PivotlinkError, OSError) as error:
        return _listing(screen, purpose, key, at, as_told(error))


@router.get("/written/{key}")
def written(screen: Here, key: str) -> Response:
    path = needed(screen.workspace.written.get(key))
    return download(path.read_bytes(), path.name)


def _take(screen: Screen, purpose: Purpose, key: str, file: Path) -> str:
    """Returns where to go next."""
    if purpose == "export":
        return f"/projects/{screen.project(key).key}/export?{urlencode({'file': file})}"
    if purpose == "schema":
        setup = Setup(needed(screen.workspace.setups.get(key)).choices.opening, agreed=load_schema(file))
    elif purpose == "start":
        setup = Setup(Choices(file=file))
    elif (project := screen.project(key)).overview().agreement.record_schema:
        _refuse_second_file(project.overview(), file)
        setup = Setup(Choices(file=file), project)
    else:  # filters that were made elsewhere have no columns
        project.take_file(choices=Choices(file=file), stamp=stamp_of(file), sha256=sha256_of(file), is_new=True)
        return f"/projects/{project.key}"
    setup.job.wait()
    return f"/file/{screen.workspace.setups.add(setup)}"


def _refuse_second_file(overview: Overview, file: Path) -> None:
    """Once a project's one file is sent, that file can be chosen again for the report, and no other."""
    is_known = overview.is_sealed and any(overview.files)  # release 1 kept no file's hash
    if is_known and not overview.agreement.terms.standing and sha256_of(file) not in overview.files:
        raise InputError(
            f"{file.name} is not the file that was linked, or has changed since. This project takes one file, and its "
            "report can use only the columns that the file had then.",
            code="other-file-reported",
        )


def _listing(screen: Screen, purpose: Purpose, key: str, at: Path, error: PivotlinkError | None = None) -> Response:
    project = screen.project(key) if purpose in ("link", "export") else None
    suffixes = {"home": (), "schema": (".toml",)}.get(purpose, folders.TABLES)
    if project and not project.overview().agreement.record_schema:
        suffixes = (".json",)
    entries: list[folders.Entry] = []
    try:
        entries = folders.entries(at, suffixes)
    except OSError as fault:
        error = error or as_told(fault)
    shown = entries[: folders.MOST_LISTED]
    return screen.show(
        "choose.html",
        status=400 if error else 200,
        error=error,
        purpose=purpose,
        key=key,
        project=project,
        at=at,
        entries=shown,
        unlisted=len(entries) - len(shown),
        homes={entry.path for entry in shown if purpose == "home" and is_home(entry.path)},
        places=folders.places(),
    )
