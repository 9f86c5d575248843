"""Topping up, undoing, repairing, withdrawing, exporting and deleting. A screen first says what each will do."""

import hashlib
import json
import os
from dataclasses import replace
from itertools import count
from pathlib import Path

from fastapi import APIRouter, Response

import data_owner
from data_owner.api import preparing, viewing
from data_owner.messages import outcomes
from data_owner.messages.errors import UnreachableError
from data_owner.web import forms, linking
from data_owner.web.choices import SETTINGS, Choices, Form
from data_owner.web.folders import typed_path
from data_owner.web.problems import problem_of, problems_of
from data_owner.web.project import OpenProject
from data_owner.web.screens import Here, Posted, Screen, download, needed
from data_owner.web.workspace import Exported, Notice
from protocol.errors import InputError, PivotlinkError

router = APIRouter()

_OF_AN_EXPORT = (*SETTINGS, "id_column")


@router.get("/projects/{key}/top-up")
def ask_top_up(screen: Here, key: str) -> Response:
    project = screen.project(key)
    is_busy, stored = project.is_busy, project.stored()  # in this order, so that an ended operation has its plan
    if not stored.has_file_to_send(project.overview()) or (is_busy and not project.top_up):
        return screen.go(f"/projects/{key}")
    if screen.form.get("file") != stored.sha256:  # it was typed for another file
        screen.finish()
    return screen.show("top_up.html", project=project, stored=stored, is_busy=is_busy, top_up=project.top_up)


@router.post("/projects/{key}/top-up")
def top_up(screen: Here, form: Posted, key: str) -> Response:
    project = screen.project(key)
    forms.refuse_if_stale(form, project.stored().sha256)
    shown = project.top_up
    if form.get("action") == "back":
        if shown:
            linking.stop(project)
        project.top_up = None
    elif project.is_busy:
        pass
    elif form.get("action") != "send":
        linking.start_plan(project, replace=form.get("mode") == "replace", readmit=forms.lines(form, "readmit"))
    elif shown and shown.plan and shown.key == form.get("plan") and ("yes" in form or not shown.plan.stops):
        linking.start_link(project, shown)
        screen.finish()
        return screen.go(f"/projects/{key}")
    return screen.go(f"/projects/{key}/top-up")


@router.get("/projects/{key}/undo")
def ask_undo(screen: Here, key: str) -> Response:
    project = screen.project(key)
    try:
        project.refuse_if_busy()
        project.let_go()
        last = data_owner.undo(**project.access, dry_run=True, retry_for=0)
    except PivotlinkError as error:
        return screen.show("undo.html", status=400, error=error, project=project, last=None)
    return screen.show("undo.html", project=project, last=last, words=outcomes.undo_ahead(last.number, last.file_name))


@router.post("/projects/{key}/undo")
def undo(screen: Here, form: Posted, key: str) -> Response:
    project = screen.project(key)
    if not project.is_busy:
        linking.start_undo(project, needed(forms.number(form, "submission")))
    return screen.go(f"/projects/{key}")


@router.post("/projects/{key}/repair")
def repair(screen: Here, key: str) -> Response:
    project = screen.project(key)
    if not project.is_busy:
        linking.start_repair(project)
    return screen.go(f"/projects/{key}")


@router.post("/projects/{key}/unfinished")
def settle_withdrawal(screen: Here, form: Posted, key: str) -> Response:
    project = screen.project(key)
    if (lists := project.stored().withdrawing) and not project.is_busy:
        if form.get("action") == "dismiss":
            project.remember(withdrawing=lists[1:])
        else:
            linking.start_withdrawal(project, lists[0])
    return screen.go(f"/projects/{key}")


@router.get("/projects/{key}/withdraw")
def ask_withdrawal(screen: Here, key: str) -> Response:
    return screen.show("withdraw.html", project=screen.project(key), preview=None)


@router.post("/projects/{key}/withdraw")
def withdraw(screen: Here, form: Posted, key: str) -> Response:
    project, text, chosen = screen.project(key), form.get("ids", ""), set(form.getlist("other"))
    if form.get("action") == "edit":
        return screen.show("withdraw.html", project=project, preview=None)
    try:
        preview = viewing.preview_withdrawal(project.home, text.splitlines(), chosen)
    except InputError as error:
        return screen.show("withdraw.html", status=400, error=error, project=project, preview=None)
    # A confirmation counts only for the very people whom its screen showed.
    shown = hashlib.sha256(json.dumps([preview.people, sorted(preview.ids)]).encode()).hexdigest()
    is_confirmed = form.get("action") == "withdraw"
    if is_confirmed and form.get("shown") == shown:
        linking.start_withdrawal(project, *preview.lists)
        screen.finish()
        return screen.go(f"/projects/{key}")
    return screen.show(
        "withdraw.html", project=project, preview=preview, chosen=chosen, shown=shown, differs=is_confirmed
    )


@router.get("/projects/{key}/export")
def ask_export(screen: Here, key: str, file: str = "") -> Response:
    project, form = screen.project(key), screen.form
    if not (choices := _to_export(project, file or form.get("file", ""))):
        return screen.go(f"/choose/export?key={key}")
    if form.get("file") == str(choices.file):
        return _export_form(screen, project, _as_typed(choices, form), form)
    of_any_file = [(name, value) for name, value in form.multi_items() if name in ("recipient", "keep")]
    return _export_form(screen, project, choices, Form(of_any_file))


@router.post("/projects/{key}/export")
def export(screen: Here, form: Posted, key: str) -> Response:
    project = screen.project(key)
    choices = _as_typed(needed(_to_export(project, form.get("file", ""))), form)
    if "remedy" in form or form.get("action") == "read":
        return _export_form(screen, project, choices, form)
    keep, notes = form.getlist("keep"), list[str]()
    try:
        project.refuse_if_busy()
        project.let_go()
        if project.stored().withdrawing:
            raise InputError("A withdrawal was interrupted. Finish it before you export.", code="withdrawal-open")
        if (out := typed_path(form.get("out", ""), choices.file.parent)).exists():
            raise InputError(f"{out} is there already. Choose another name.", code="out-exists")
        done = data_owner.export(
            choices.file,
            keep=keep,
            recipient=form.get("recipient", ""),
            out=out,
            disclose=[header for header in form.getlist("disclose") if header in keep],
            yes="without_others" in form or "unasked" in form,
            on_note=notes.append,
            **project.access,
            **choices.reading,
        )
    except PivotlinkError as error:
        return _export_form(screen, project, choices, form, error)
    screen.finish()
    exported = Exported(replace(done, rows=done.rows.clear()), done.rows.height, out, notes)
    return screen.go(f"/projects/{key}/exports/{screen.workspace.exports.add(exported)}")


@router.get("/projects/{key}/exports/{which}")
def show_export(screen: Here, key: str, which: str, save: bool = False) -> Response:
    exported = needed(screen.workspace.exports.get(which))
    if save:
        return download(exported.out.read_bytes(), exported.out.name)
    return screen.show("exported.html", project=screen.project(key), **exported._asdict())


@router.get("/projects/{key}/delete")
def ask_deletion(screen: Here, key: str) -> Response:
    project = screen.project(key)
    is_away = isinstance(project.trouble, UnreachableError)
    return screen.show("delete.html", project=project, overview=project.overview(), offers_local=is_away)


@router.post("/projects/{key}/delete")
def delete(screen: Here, form: Posted, key: str) -> Response:
    project, notes = screen.project(key), list[str]()
    try:
        if "understood" not in form:
            raise InputError("Tick the box to confirm that you mean to delete this project.", code="not-confirmed")
        linking.stop(project)
        project.let_go()
        receipt = data_owner.delete(**project.access, local="local" in form, on_note=notes.append)
    except PivotlinkError as error:
        return screen.show(
            "delete.html",
            status=400,
            error=error,
            project=project,
            overview=project.overview(),
            offers_local=error.code != "not-confirmed",
        )
    screen.workspace.forget(project)
    told = " ".join([f"“{project.title}” is erased from this computer.", *(problem_of(note).text for note in notes)])
    screen.workspace.notices.append(Notice(told))
    if receipt and receipt.exists():  # the example's has gone with it
        screen.workspace.receipts.add((project.title, receipt))
    return screen.go("/")


def _to_export(project: OpenProject, file: str) -> Choices | None:
    """The file that was named, or else the last that was linked. One that was linked is read as it was then."""
    found = (choices for choices in _linked_files(project) if file in ("", str(choices.file)))
    return next(found, Choices(file=Path(file)) if file else None)


def _linked_files(project: OpenProject) -> list[Choices]:
    return [choices for choices in project.stored().linked(project.overview()) if choices.file.is_file()]


def _as_typed(choices: Choices, form: Form) -> Choices:
    choices = choices.model_copy(update={"id_column": form.get("id_column", choices.id_column)})
    return choices.with_settings(form).after_remedies(form, [])


def _export_form(
    screen: Screen, project: OpenProject, choices: Choices, form: Form, error: PivotlinkError | None = None
) -> Response:
    glance = None
    try:
        glance = preparing.glance(choices.file, choices.options)
    except InputError as fault:
        error = error or fault
    problems = [  # this screen can change how the file is read and its ID column, and no other column
        problem._replace(buttons=[button for button in problem.buttons if button.option in _OF_AN_EXPORT])
        for problem in (problems_of(error) if error else [])
    ]
    refused = str(error.facts["headers"]).split("\n") if error and error.code == "column-identifies" else []
    stem = choices.file.stem
    names = (choices.file.with_name(f"{stem}-export{f'-{number}' * (number > 1)}.csv") for number in count(1))
    return screen.show(
        "export.html",
        status=400 if error else 200,
        problems=problems,
        project=project,
        form=form,
        choices=choices,
        others=[other.file for other in _linked_files(project) if other.file != choices.file],
        out=next(name for name in names if not os.path.lexists(name)),
        is_stale=bool(project.status and project.status.run > project.overview().run),
        glance=glance,
        identifying=project.overview().identifying,
        has_certainty=project.overview().agreement.terms.probabilities,
        has_others="without_others" in form or bool(error and error.code == "rows-of-others"),
        is_unasked="unasked" in form or bool(error and error.code == "unit-not-asked"),
        refused=list(dict.fromkeys([*form.getlist("disclose"), *refused])),
    )
