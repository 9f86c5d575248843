"""Recording, listing and taking back corrections. The screen first says what its lines will do."""

from pathlib import Path

import polars as pl
from fastapi import APIRouter, Response

import data_owner
from data_owner.messages import outcomes
from data_owner.web import linking
from data_owner.web.choices import Form
from data_owner.web.folders import typed_path
from data_owner.web.project import OpenProject
from data_owner.web.screens import Here, Posted, Screen
from protocol.errors import PivotlinkError

router = APIRouter()

_COLUMNS = ("id", "other_id", "decision")
_BLANK_LINES = 3


@router.get("/projects/{key}/correct")
def ask_corrections(screen: Here, key: str) -> Response:
    return _screen(screen, screen.project(key), screen.form)


@router.post("/projects/{key}/correct")
def correct(screen: Here, form: Posted, key: str) -> Response:
    project, notes = screen.project(key), list[str]()
    if form.get("action") not in ("review", "send"):
        return _screen(screen, project, form)
    try:
        project.refuse_if_busy()
        project.let_go()
        file = _file(project, form)
        if form.get("action") == "send":
            linking.start_correction(project, file, screen.finish)
            return screen.go(f"/projects/{key}")
        ahead = data_owner.correct(file, **project.access, dry_run=True, retry_for=0, on_note=notes.append)
    except PivotlinkError as error:
        return _screen(screen, project, form, error=error, status=400)
    return _screen(
        screen, project, form, ahead=outcomes.corrections_ahead(ahead.recorded, ahead.taken_back), notes=notes
    )


def _lines(form: Form) -> list[tuple[str, ...]]:
    return [line for line in zip(*map(form.getlist, _COLUMNS), strict=False) if any(line)]


def _file(project: OpenProject, form: Form) -> Path | pl.DataFrame:
    """The file that is named, or else the form's lines."""
    if form.get("source") == "file":
        return typed_path(form.get("path", ""), project.folder)
    return pl.DataFrame(_lines(form), dict.fromkeys(_COLUMNS, pl.String), orient="row")


def _screen(
    screen: Screen,
    project: OpenProject,
    form: Form,
    *,
    status: int = 200,
    error: PivotlinkError | None = None,
    ahead: str = "",
    notes: list[str] | None = None,
) -> Response:
    """A button `end` adds the line that takes back the listed correction at its place."""
    hidden: list[str] = []
    kept = data_owner.corrections(home=project.folder, passphrase=project.passphrase, on_note=hidden.append).rows()
    lines = _lines(form) + [
        (one, other or "", "none") for at, (one, other, _) in enumerate(kept) if str(at) == form.get("end")
    ]
    if "end" in form:  # so that its line is kept as if it had been typed, and is added once
        others = [(name, value) for name, value in form.multi_items() if name not in (*_COLUMNS, "end")]
        typed = [cell for line in lines for cell in zip(_COLUMNS, line, strict=True)]
        screen.workspace.drafts.keep(screen.path, Form([*others, *typed]))
    return screen.show(
        "correct.html",
        status=status,
        error=error,
        project=project,
        kept=kept,
        hidden=hidden,
        lines=lines if ahead else [*lines, *[("", "", "")] * _BLANK_LINES],
        ahead=ahead,
        notes=notes or [],
    )
