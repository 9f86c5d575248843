"""Starting a project, and joining one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Response

import data_owner
from data_owner.delivery.disclosure import who_learns_what
from data_owner.home.folder import Home
from data_owner.keys.invitation import Agreement, parse_invitation
from data_owner.reporting import Caution
from data_owner.web import forms
from data_owner.web.choices import Form
from data_owner.web.project import OpenProject
from data_owner.web.screens import Here, Posted, Screen, needed
from data_owner.web.words import problem_of
from data_owner.web.workspace import Notice
from data_owner.wording.terms import term_rows
from protocol.errors import InputError, PivotlinkError
from protocol.terms import DEFAULT_KEEP_DAYS, DEFAULT_SUBMISSIONS, Delivery, Method

router = APIRouter()


@router.get("/file/{key}/terms")
def terms(screen: Here, key: str) -> Response:
    return _terms(screen, key, Form())


@router.post("/file/{key}/terms")
def invite(screen: Here, form: Posted, key: str) -> Response:
    setup = needed(screen.workspace.setups.get(key))
    if not (setup.is_ready and setup.report):
        return screen.go(f"/file/{key}")
    try:
        chosen, passphrase = _chosen_terms(form), forms.new_passphrase(form)
        with _new_home(screen, form) as home:
            data_owner.invite(
                form.get("server", ""),
                home=home,
                api_key=form.get("api_key", "").strip().removeprefix("PIVOTLINK_API_KEY=")
                or os.environ.get("PIVOTLINK_API_KEY", ""),
                schema=setup.report.found.schema,
                passphrase=passphrase,
                on_note=lambda note: _pass_on(screen, note),
                **chosen,
                **forms.network(form),
            )
    except PivotlinkError as error:
        return _terms(screen, key, form, error)
    project = _opened(screen, home, passphrase)
    setup.hand_to(project, is_new=True)
    screen.workspace.setups.drop(key)
    return screen.go(f"/projects/{project.key}")


@router.get("/join")
def ask_for_invitation(screen: Here) -> Response:
    return screen.show("invitation.html")


@router.post("/join")
def open_invitation(screen: Here, form: Posted) -> Response:
    try:
        text = parse_invitation(form.get("invitation", "")).to_text()
    except PivotlinkError as error:
        return screen.show("invitation.html", status=400, error=error)
    return screen.go(f"/join/{screen.workspace.invitations.add(text)}")


@router.get("/join/{key}")
def offer(screen: Here, key: str) -> Response:
    return _offer(screen, key, Form())


@router.post("/join/{key}")
def join(screen: Here, form: Posted, key: str) -> Response:
    text = needed(screen.workspace.invitations.get(key))
    if form.get("action") == "decline":
        screen.workspace.invitations.drop(key)
        screen.workspace.notices.append(Notice("You have not joined. Nothing was sent, so tell the inviter yourself."))
        return screen.go("/")
    try:
        passphrase = forms.new_passphrase(form)
        with _new_home(screen, form) as home:
            data_owner.join(
                text,
                home=home,
                passphrase=passphrase,
                on_note=lambda note: _pass_on(screen, note),
                **forms.network(form),
            )
    except PivotlinkError as error:
        return _offer(screen, key, form, error)
    screen.workspace.invitations.drop(key)
    return screen.go(f"/projects/{_opened(screen, home, passphrase).key}")


def _terms(screen: Screen, key: str, form: Form, error: PivotlinkError | None = None) -> Response:
    setup = needed(screen.workspace.setups.get(key))
    if not (setup.is_ready and setup.report):
        return screen.go(f"/file/{key}")
    return screen.show(
        "terms.html",
        status=400 if error else 200,
        error=error,
        form=form,
        key=key,
        found=setup.report.found,
        folder=screen.workspace.folder,
        has_api_key=bool(os.environ.get("PIVOTLINK_API_KEY")),
        defaults={"keep_days": DEFAULT_KEEP_DAYS, "max_submissions": DEFAULT_SUBMISSIONS},
    )


def _offer(screen: Screen, key: str, form: Form, error: PivotlinkError | None = None) -> Response:
    invitation = parse_invitation(needed(screen.workspace.invitations.get(key)))
    agreement = Agreement.model_validate_json(invitation.agreement)
    return screen.show(
        "offer.html",
        status=400 if error else 200,
        error=error,
        form=form,
        key=key,
        server=invitation.server,
        name=invitation.party or agreement.terms.names[1],
        agreement=agreement,
        term_rows=term_rows(agreement.terms, agreement.record_schema),
        disclosure=list(who_learns_what(agreement.terms)),
        folder=screen.workspace.folder,
    )


def _chosen_terms(form: Form) -> dict[str, Any]:
    partners, kind = forms.lines(form, "partners"), form.get("kind", Delivery.PAIRS)
    if not (partners and form.get("name", "").strip()):
        raise InputError("Name your own organisation, and at least one partner.", code="no-partners")
    if kind == Delivery.PAIRS and len(partners) > 1:
        raise InputError(
            "Matched pairs are for two organisations. With more, choose person keys or a standing study.",
            code="pairs-of-many",
        )
    standing = {name: forms.number(form, name) for name in ("keep_days", "max_submissions")}
    return {
        "name": form["name"],
        "partners": partners,
        "purpose": form.get("purpose"),
        "result": Delivery.PAIRS if kind == Delivery.PAIRS else Delivery.KEYS,
        "grades": kind == Delivery.PAIRS and "grades" in form,
        "method": Method.LSH if "lsh" in form else None,
        **({"standing": True, **standing} if kind == "standing" else {}),
    }


@contextmanager
def _new_home(screen: Screen, form: Form) -> Iterator[Path]:
    """A start that fails before anything is saved leaves no folder behind."""
    home = Home(screen.workspace.home_for(form.get("project", "")))
    try:
        yield home.folder
    finally:
        if not home.in_use:
            home.remove()


def _opened(screen: Screen, home: Path, passphrase: str | None) -> OpenProject:
    project = screen.workspace.open(home)
    project.unlock(passphrase)
    return project


def _pass_on(screen: Screen, note: str) -> None:
    if isinstance(note, Caution):
        screen.workspace.notices.append(Notice(problem_of(note).text))
