"""The screen on which a checked file gets its terms and partners, and becomes a project."""

import os
from typing import Any

from fastapi import APIRouter, Response

import data_owner
from data_owner.messages.encodings import profile_words
from data_owner.web import forms
from data_owner.web.choices import Form
from data_owner.web.operations import briefly
from data_owner.web.screens import Here, Posted, Screen, needed
from data_owner.web.workspace import Notice
from protocol.errors import InputError, PivotlinkError
from protocol.terms import DEFAULT_KEEP_DAYS, SPARE_SUBMISSIONS, Delivery, Method

router = APIRouter()


@router.get("/file/{key}/terms")
def terms(screen: Here, key: str) -> Response:
    return _terms(screen, key, Form())


@router.post("/passphrase-wanted", status_code=204)
def want_passphrase(screen: Here) -> None:
    """The page's script says that the owner has begun to type one, to start or to join. It does not say what."""
    screen.workspace.protection.is_wanted = True


@router.post("/file/{key}/terms")
def invite(screen: Here, form: Posted, key: str) -> Response:
    with screen.workspace.starting, briefly():
        try:
            return screen.go(_invite(screen, form, key))
        except PivotlinkError as error:
            return _terms(screen, key, form, error)


def _invite(screen: Screen, form: Form, key: str) -> str:
    """Returns where to go next. It raises only if there is no project."""
    workspace = screen.workspace
    passphrase = workspace.protection.take(key, form)  # first, so that it is known whatever else is wrong
    setup = needed(workspace.setups.get(key))
    if not (setup.is_ready and setup.report):
        return f"/file/{key}"
    if form.get("profile", setup.privacy.profile) != setup.privacy.profile:
        raise InputError("The encoding was changed after that screen was shown. Read it again below.", code="stale")
    chosen, home, failure = _chosen_terms(form), workspace.home_for(form.get("project", "")), None
    try:
        data_owner.invite(
            form.get("server", ""),
            home=home,
            api_key=form.get("api_key", "").strip().removeprefix("PIVOTLINK_API_KEY=")
            or os.environ.get("PIVOTLINK_API_KEY", ""),
            schema=setup.report.found.schema,
            passphrase=passphrase,
            on_note=workspace.pass_on,
            **chosen,
            **forms.network(form),
        )
    except PivotlinkError as error:
        failure = error
    finally:
        project = workspace.adopt(home, passphrase)
    if not project:
        assert failure
        raise failure
    if failure:  # the project's own screen carries on, and says what still fails
        told = "The project was started, though the linkage unit then failed. If you no longer want it, delete it."
        workspace.notices.append(Notice(told, tone="care"))
    setup.hand_to(project, is_new=True)
    workspace.setups.drop(key)
    workspace.protection.forget(key)
    return f"/projects/{project.key}"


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
        protection=screen.workspace.protection,
        encoding=profile_words(setup.report.found.schema.encoding.profile),
        folder=screen.workspace.folder,
        has_api_key=bool(os.environ.get("PIVOTLINK_API_KEY")),
        defaults={"keep_days": DEFAULT_KEEP_DAYS, "spare_submissions": SPARE_SUBMISSIONS},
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
        "grades": "grades" in form,
        "method": Method.LSH if "lsh" in form else None,
        **({"standing": True, **standing} if kind == "standing" else {}),
    }
