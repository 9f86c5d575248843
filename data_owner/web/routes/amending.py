"""Proposing and accepting a change of a standing study's owners or terms, and letting its newcomers in."""

from typing import Any

from fastapi import APIRouter, Response

from data_owner.api import viewing
from data_owner.web import forms, linking
from data_owner.web.choices import Form
from data_owner.web.screens import Here, Posted, Screen, needed
from protocol.errors import InputError, PivotlinkError

router = APIRouter()


@router.get("/projects/{key}/amend")
def ask_amendment(screen: Here, key: str) -> Response:
    return _screen(screen, key)


@router.post("/projects/{key}/amend")
def amend(screen: Here, form: Posted, key: str) -> Response:
    project = screen.project(key)
    if form.get("action") == "edit":
        return _screen(screen, key)
    try:
        ahead = viewing.preview_amendment(project.home, changes := _changes(form))
        if form.get("action") != "propose":
            return _screen(screen, key, ahead=ahead)
        linking.start_amendment(project, changes, screen.finish)
    except PivotlinkError as error:
        return _screen(screen, key, error=error, status=400)
    return screen.go(f"/projects/{key}")


@router.post("/projects/{key}/accept")
def accept(screen: Here, form: Posted, key: str) -> Response:
    project = screen.project(key)
    if not project.is_busy:
        linking.start_acceptance(project, needed(form.get("digest")))
    return screen.go(f"/projects/{key}")


@router.post("/projects/{key}/let-in")
def let_in(screen: Here, form: Posted, key: str) -> Response:
    project = screen.project(key)
    if "asked" not in form:
        raise InputError("Ask each newcomer whether it was they who joined, and tick the box.", code="not-confirmed")
    if not project.is_busy:
        linking.start_admission(project, needed(form.get("digest")))
    return screen.go(f"/projects/{key}")


def _changes(form: Form) -> dict[str, Any]:
    """As keyword arguments of the API."""
    seats = {name.removeprefix("seat:"): fate for name, fate in form.items() if name.startswith("seat:")}
    return {
        "add": forms.lines(form, "add"),
        **{change: [name for name, fate in seats.items() if fate == change] for change in ("reinvite", "remove")},
        **{name: forms.number(form, name) for name in ("max_submissions", "keep_days")},
    }


def _screen(screen: Screen, key: str, *, status: int = 200, **facts: Any) -> Response:
    project = screen.project(key)
    facts = {"ahead": None} | facts
    return screen.show("amend.html", status=status, project=project, overview=project.overview(), **facts)
