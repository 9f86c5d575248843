"""Starting a project."""

import os
from typing import Any

from fastapi import APIRouter, Response

import data_owner
from data_owner.api import starting
from data_owner.api.starting import Declined
from data_owner.messages.errors import Note
from data_owner.messages.terms import term_rows, who_learns_what
from data_owner.web import forms
from data_owner.web.choices import Form
from data_owner.web.jobs import Job
from data_owner.web.screens import Here, Posted, Screen, needed
from data_owner.web.setups import Offer
from data_owner.web.workspace import Notice, Workspace
from protocol.errors import InputError, PivotlinkError
from protocol.terms import DEFAULT_KEEP_DAYS, DEFAULT_SUBMISSIONS, Delivery, Method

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
    with screen.workspace.starting:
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
        found=setup.report.found,
        folder=screen.workspace.folder,
        has_api_key=bool(os.environ.get("PIVOTLINK_API_KEY")),
        defaults={"keep_days": DEFAULT_KEEP_DAYS, "max_submissions": DEFAULT_SUBMISSIONS},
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


# Opening an invitation, and accepting or declining it. The page joins at no other press than that of Accept.

_JOINING_SECONDS = 2  # after which a screen that waits is shown
_DECLINED = {
    Declined.NOT_SEATED: "You have not joined. The linkage unit has no seat for you, so tell the inviter yourself.",
    Declined.LEFT: "Your acceptance had reached the linkage unit, so you have now left the study. No record was sent. "
    "Tell the inviter.",
    Declined.DELETED: "Your acceptance had reached the linkage unit, so the project is now deleted there. No record "
    "was sent. Tell the inviter.",
    Declined.UNTOLD: "You have declined, and no record was sent or can be. The linkage unit did not answer. If your "
    "acceptance had reached it, it still shows you as having joined, so tell the inviter.",
}


@router.get("/join")
def ask_for_invitation(screen: Here) -> Response:
    return screen.show("invitation.html")


@router.post("/join")
def open_invitation(screen: Here, form: Posted) -> Response:
    try:
        offer = screen.workspace.offer(form.get("invitation", ""))
    except PivotlinkError as error:
        return screen.show("invitation.html", status=400, error=error)
    return screen.go(f"/join/{offer.key}")


@router.get("/join/{key}")
def show(screen: Here, key: str) -> Response:
    offer = needed(screen.workspace.offers.get(key))
    if offer.is_being_accepted:
        return screen.show("joining.html", offer=offer)
    return _offer(screen, offer, offer.job.error if offer.job else None)


@router.post("/join/{key}")
def answer(screen: Here, form: Posted, key: str) -> Response:
    offer = needed(screen.workspace.offers.get(key))
    with offer.lock:
        needed(screen.workspace.offers.get(key))  # it may have been declined meanwhile
        if form.get("action") == "decline":
            return screen.go(_decline(screen.workspace, offer))
        if not offer.is_being_accepted:
            offer.form, offer.job = form, None
            try:
                _accept(screen.workspace, offer, form)
            except PivotlinkError as error:
                return _offer(screen, offer, error)
    return screen.go(f"/join/{key}")


def _accept(workspace: Workspace, offer: Offer, form: Form) -> None:
    """A further try carries on in the home of the first, whose token the linkage unit may know."""
    begun = workspace.project_of(offer)
    passphrase = workspace.protection.take(offer.key, form, begun.passphrase if begun else None)
    if begun and passphrase and passphrase != begun.passphrase:
        begun.protect(passphrase)
    if begun and not begun.overview().unanswered:
        return
    home, network = begun.folder if begun else workspace.home_for(form.get("project", "")), forms.network(form)

    def work(job: Job) -> None:
        def on_note(note: str) -> None:
            if isinstance(note, Note) and note.code == "retrying":
                job.waiting = note.cause
            workspace.pass_on(note)

        try:
            data_owner.join(offer.text, home=home, passphrase=passphrase, on_note=on_note, **network)
        finally:
            workspace.adopt(home, passphrase)

    offer.job = Job("Joining", work)
    offer.job.wait(_JOINING_SECONDS)


def _decline(workspace: Workspace, offer: Offer) -> str:
    """Undo whatever an acceptance has begun. Returns where to go next."""
    was_being_accepted = offer.is_being_accepted
    while offer.job and offer.job.is_running:
        offer.job.stop()
        offer.job.wait()
    if not (project := workspace.project_of(offer)):
        told = "You have not joined. Nothing was sent, so tell the inviter yourself."
        if any(other.is_locked for other in workspace.projects()):
            told = (
                "Nothing was sent, so tell the inviter yourself. You have not joined, unless you accepted earlier in a "
                "project that is now locked. If so, unlock it, and decline or delete it there."
            )
    elif was_being_accepted or project.overview().unanswered:
        project.let_go()
        told = _DECLINED[starting.decline(project.home)]
        workspace.forget(project)
    else:
        workspace.notices.append(Notice("You had joined already. To back out, confirm it below.", tone="care"))
        return f"/projects/{project.key}/delete"
    del workspace.offers[offer.key]
    workspace.protection.forget(offer.key)
    workspace.notices.append(Notice(told))
    return "/"


def _offer(screen: Screen, offer: Offer, error: PivotlinkError | None) -> Response:
    workspace, agreement = screen.workspace, offer.agreement
    begun = workspace.project_of(offer)
    if begun and not begun.overview().unanswered:  # whatever failed after that, the owner has joined
        workspace.protection.forget(offer.key)
        offer.form, offer.job = Form(), None
        return screen.go(f"/projects/{begun.key}")
    return screen.show(
        "offer.html",
        status=400 if error else 200,
        error=error,
        offer=offer,
        begun=begun,
        protection=workspace.protection,
        term_rows=term_rows(agreement.terms, agreement.record_schema),
        disclosure=list(who_learns_what(agreement.terms)),
        folder=workspace.folder,
    )
