"""The screen on which a checked file gets its terms and partners, and becomes a project."""

import os
from copy import copy
from typing import Any

from fastapi import APIRouter, Response

import data_owner
from data_owner.messages.encodings import profile_words
from data_owner.web import forms
from data_owner.web.choices import Form
from data_owner.web.operations import Operation
from data_owner.web.project import key_of
from data_owner.web.screens import Here, Posted, Screen, needed
from data_owner.web.workspace import Notice, Start
from protocol.errors import InputError, PivotlinkError
from protocol.terms import DEFAULT_KEEP_DAYS, SPARE_SUBMISSIONS, Delivery, Method

router = APIRouter()

_STARTING_SECONDS = 2  # after which a screen that waits is shown
_STARTED_ALL_THE_SAME = (
    "The project was started, though the linkage unit then failed or you cancelled. If you do not want it, delete it."
)


@router.get("/file/{key}/terms")
def terms(screen: Here, key: str) -> Response:
    workspace = screen.workspace
    if not (start := workspace.starts.get(key)):
        return _terms(screen, key)
    if start.operation.is_running:
        return screen.show("starting.html", is_passing=True, key=key, operation=start.operation)
    if not workspace.setups.get(key):  # it has become the project's
        return screen.go(f"/projects/{key_of(start.home.resolve())}")
    if not screen.is_refresh:
        del workspace.starts[key]
    return _terms(screen, key, start.operation.error)


@router.post("/passphrase-wanted", status_code=204)
def want_passphrase(screen: Here) -> None:
    """The page's script says that the owner has begun to type one, to start or to join. It does not say what."""
    screen.workspace.protection.is_wanted = True


@router.post("/file/{key}/terms")
def invite(screen: Here, form: Posted, key: str) -> Response:
    with screen.workspace.starting:
        start = screen.workspace.starts.get(key)
        if not start or (screen.workspace.setups.get(key) and not start.operation.is_running):
            screen.workspace.starts.pop(key, None)
            try:
                _start(screen, form, key)
            except PivotlinkError as error:
                return _terms(screen, key, error)
    return screen.go(screen.path)


@router.post("/file/{key}/terms/cancel")
def cancel(screen: Here, key: str) -> Response:
    if start := screen.workspace.starts.get(key):
        start.operation.stop()
        start.operation.wait(10)
    return screen.go(f"/file/{key}/terms")


def _start(screen: Screen, form: Form, key: str) -> None:
    """Begin to invite, unless the file is to be checked again. The operation fails only if there is no project."""
    workspace = screen.workspace
    passphrase = workspace.protection.take(key, form)  # first, so that it is known whatever else is wrong
    setup = needed(workspace.setups.get(key))
    if not (setup.is_ready and (report := setup.report)):
        return
    if form.get("profile", setup.privacy.profile) != setup.privacy.profile:
        raise InputError("The encoding was changed after that screen was shown. Read it again below.", code="stale")
    chosen, home = _chosen_terms(form) | forms.network(form), workspace.home_for(form.get("project", ""))
    if chosen.get("standing") and setup.choices.options.numbers_rows:
        raise InputError(
            "A standing study needs IDs that stay with their records, and your rows are only numbered. Go back to the "
            "fields and choose an ID column, or link once.",
            code="numbered-rows-stand",
        )
    api_key = form.get("api_key", "").strip().removeprefix("PIVOTLINK_API_KEY=")
    checked = copy(setup)  # since another tab may check the file again meanwhile

    def work(operation: Operation) -> None:
        def on_note(note: str) -> None:
            operation.note(note)
            workspace.pass_on(note)

        is_whole = False
        try:
            data_owner.invite(
                form.get("server", ""),
                home=home,
                api_key=api_key or os.environ.get("PIVOTLINK_API_KEY", ""),
                schema=report.found.schema,
                passphrase=passphrase,
                on_note=on_note,
                **chosen,
            )
            is_whole = True
        finally:
            if project := workspace.adopt(home, passphrase):
                if not is_whole:  # the project's own screen carries on, and says what still fails
                    workspace.notices.append(Notice(_STARTED_ALL_THE_SAME, tone="care"))
                checked.hand_to(project, is_new=True)
                for tried, one in workspace.setups.newest_first():
                    if one.privacy is checked.privacy:  # each file that was tried has a copy of the access code
                        workspace.protection.forget(tried)
                        workspace.drafts.forget(f"/file/{tried}/terms")
                workspace.setups.drop(key)
                workspace.drafts.forget(f"/file/{key}")

    workspace.starts[key] = Start(home, operation := Operation("Starting the project", work))
    operation.wait(_STARTING_SECONDS)


def _terms(screen: Screen, key: str, error: PivotlinkError | None = None) -> Response:
    setup = needed(screen.workspace.setups.get(key))
    if not (setup.is_ready and setup.report):
        if setup.is_outdated and not screen.is_refresh:
            told = f"{setup.file.name} has changed, so it is checked again. What you typed is kept."
            screen.workspace.notices.append(Notice(told, tone="care"))
        return screen.go(f"/file/{key}")
    return screen.show(
        "terms.html",
        status=400 if error else 200,
        error=error,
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
