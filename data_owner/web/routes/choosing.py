"""Choosing a file or a home on this computer."""

from functools import cache
from pathlib import Path
from typing import Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Response

from data_owner.api.viewing import Overview, sha256_of
from data_owner.messages.errors import as_told
from data_owner.reading import schema_text
from data_owner.web import folders
from data_owner.web.choices import Choices
from data_owner.web.page_state import stamp_of
from data_owner.web.privacy import Privacy
from data_owner.web.project import OpenProject
from data_owner.web.screens import Here, Posted, Screen, needed
from data_owner.web.setups import Setup
from data_owner.web.workspace import Workspace, is_home
from protocol.errors import InputError, PivotlinkError

router = APIRouter()

# What the choice is for. With `link` and `export`, `key` is a project's, and with `schema` it is a setup's. With
# `start` it is that of the new project's `Privacy`.
Purpose = Literal["start", "link", "export", "schema", "home"]


@router.get("/choose/{purpose}")
def listing(screen: Here, purpose: Purpose, key: str = "", at: str = "") -> Response:
    if example := _example_file(screen, purpose, key):
        return screen.go(_take(screen, purpose, key, example))
    at = at or screen.form.get("at", "")
    return _listing(screen, purpose, key, folders.typed_path(at, screen.workspace.last_folder))


@router.post("/choose/{purpose}")
def choose(screen: Here, form: Posted, purpose: Purpose, key: str = "") -> Response:
    at = folders.typed_path(form.get("at", ""), screen.workspace.last_folder)
    path = _example_file(screen, purpose, key) or folders.typed_path(form.get("file") or form.get("typed", ""), at)
    try:
        if purpose == "home" and is_home(path):
            onward = f"/projects/{screen.workspace.add(path).key}"
        elif path.is_dir():
            onward = f"/choose/{purpose}?{urlencode({'key': key, 'at': path})}"
        elif purpose == "home" or not path.is_file():
            raise InputError(f"There is no {'folder' if purpose == 'home' else 'file'} {path}.", code="no-such-file")
        else:
            screen.workspace.last_folder = path.parent
            onward = _take(screen, purpose, key, path)
    except (PivotlinkError, OSError) as error:
        return _listing(screen, purpose, key, at, as_told(error))
    screen.finish()
    return screen.go(onward)


def _example_file(screen: Screen, purpose: Purpose, key: str) -> Path | None:
    """The example takes its own file and no other, so that no real person is linked in practice."""
    example = screen.workspace.example
    return example.file if example and purpose == "link" and screen.project(key) is screen.workspace.practice else None


def _take(screen: Screen, purpose: Purpose, key: str, file: Path) -> str:
    """Returns where to go next."""
    if purpose == "export":
        return f"/projects/{screen.project(key).key}/export?{urlencode({'file': file})}"
    if purpose == "schema":
        earlier = needed(screen.workspace.setups.get(key))
        setup = Setup(earlier.choices.opening, privacy=earlier.privacy, schema_text=schema_text(file))
    elif purpose == "start":
        setup = _set_up(screen.workspace, file, None, screen.workspace.privacy(key))
    elif (project := screen.project(key)).overview().agreement.record_schema:
        _refuse_second_file(project.overview(), file)
        setup = _set_up(screen.workspace, file, project, Privacy())
    else:  # filters that were made elsewhere have no columns
        project.take_file(choices=Choices(file=file), stamp=stamp_of(file), sha256=sha256_of(file), is_new=True)
        return f"/projects/{project.key}"
    setup.operation.wait()
    setups, drafts = screen.workspace.setups, screen.workspace.drafts
    before = next((other for other, one in setups.newest_first() if one.privacy is setup.privacy), None)
    drafts.keep(f"/file/{(key := setups.add(setup))}/terms", drafts.of(f"/file/{before}/terms"))
    return f"/file/{key}"


def _set_up(workspace: Workspace, file: Path, project: OpenProject | None, privacy: Privacy) -> Setup:
    """A file that has been looked at before, there or in another place, has the choices that it had then."""
    sha256 = cache(lambda: sha256_of(file))
    for key, earlier in workspace.setups.newest_first():
        is_alike = earlier.project is project and earlier.schema_text is None and not earlier.operation.is_running
        if is_alike and (earlier.file == file or earlier.sha256 == sha256()):
            choices = earlier.choices_in(workspace.drafts.of(f"/file/{key}"))
            return Setup(choices.model_copy(update={"file": file}), project, privacy, proposed=earlier.proposed)
    if project and (stored := project.stored()).choices and stored.sha256 == sha256():
        return Setup(stored.choices.model_copy(update={"file": file}), project)
    return Setup(Choices(file=file), project, privacy)


def _refuse_second_file(overview: Overview, file: Path) -> None:
    """Once a project's one file is sent, that file can be chosen again for the report, and no other."""
    is_known = overview.is_sealed and any(overview.files)  # some stored homes have no file's hash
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
