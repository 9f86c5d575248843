"""Opening an invitation, and accepting or declining it. The page joins at no other press than that of Accept."""

from fastapi import APIRouter, Response

import data_owner
from data_owner.api import starting, viewing
from data_owner.api.starting import Declined
from data_owner.messages.errors import Note
from data_owner.web import forms
from data_owner.web.choices import Form
from data_owner.web.offers import Offer
from data_owner.web.operations import Operation
from data_owner.web.screens import Here, Posted, Screen, needed
from data_owner.web.workspace import Notice, Workspace
from protocol.errors import PivotlinkError

router = APIRouter()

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
    screen.finish()
    return screen.go(f"/join/{offer.key}")


@router.get("/join/{key}")
def show(screen: Here, key: str) -> Response:
    offer = needed(screen.workspace.offers.get(key))
    if offer.is_being_accepted:
        return screen.show("joining.html", is_passing=True, offer=offer)
    return _offer(screen, offer, offer.operation.error if offer.operation else None)


@router.post("/join/{key}")
def answer(screen: Here, form: Posted, key: str) -> Response:
    offer = needed(screen.workspace.offers.get(key))
    with offer.lock:
        needed(screen.workspace.offers.get(key))  # it may have been declined meanwhile
        if form.get("action") == "decline":
            return screen.go(_decline(screen.workspace, offer))
        if not offer.is_being_accepted:
            offer.operation = None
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

    def work(operation: Operation) -> None:
        def on_note(note: str) -> None:
            if isinstance(note, Note) and note.code == "retrying":
                operation.waiting = note.cause
            workspace.pass_on(note)

        try:
            data_owner.join(offer.text, home=home, passphrase=passphrase, on_note=on_note, **network)
        finally:
            workspace.adopt(home, passphrase)

    offer.operation = Operation("Joining", work)
    offer.operation.wait(_JOINING_SECONDS)


def _decline(workspace: Workspace, offer: Offer) -> str:
    """Undo whatever an acceptance has begun. Returns where to go next."""
    was_being_accepted = offer.is_being_accepted
    while offer.operation and offer.operation.is_running:
        offer.operation.stop()
        offer.operation.wait()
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
    workspace.drafts.forget(f"/join/{offer.key}")
    workspace.notices.append(Notice(told))
    return "/"


def _offer(screen: Screen, offer: Offer, error: PivotlinkError | None) -> Response:
    workspace = screen.workspace
    begun = workspace.project_of(offer)
    if begun and not begun.overview().unanswered:  # whatever failed after that, the owner has joined
        workspace.protection.forget(offer.key)
        offer.operation = None
        screen.finish()
        return screen.go(f"/projects/{begun.key}")
    return screen.show(
        "offer.html",
        status=400 if error else 200,
        error=error,
        offer=offer,
        begun=begun,
        cautions=viewing.cautions_on(offer.invitation, [project.home for project in workspace.projects()]),
        protection=workspace.protection,
        folder=workspace.folder,
    )
