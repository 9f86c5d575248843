"""Relays the key agreement. The linkage unit can check none of it: the owners verify each other's tags.

In a study, each partner agrees with the inviter alone, and is then left the study's key.
"""

from linkage_unit.jobs.expiry import set_expiry
from linkage_unit.service import Unit, v1
from linkage_unit.service.access import Caller, changing, reading
from linkage_unit.service.projects import advance, require_not_failed
from linkage_unit.store.database import audit
from linkage_unit.store.models import Party, Project
from linkage_unit.store.states import PartyState, ProjectState
from protocol.errors import Cause, RefusedError
from protocol.messages import Confirmation, Handshake, KeyShare
from protocol.studies import Mailbox, WrappedKey
from protocol.terms import Origin

Mail = KeyShare | Confirmation | WrappedKey

# Each kind of mail, and the columns of the partner's row that hold the inviter's and the partner's.
_MAIL: dict[type[Mail], tuple[str, str, str | None]] = {
    KeyShare: ("key share", "inviter_key_share", "key_share"),
    Confirmation: ("confirmation", "inviter_confirmation", "confirmation"),
    WrappedKey: ("wrapped key", "wrapped_key", None),
}


def post_key_share(unit: Unit, caller: Caller, share: KeyShare) -> None:
    """Keeps the caller's key share for the others to fetch. It can be repeated, but not replaced."""
    _require_handshake(caller)
    with changing(unit.store, caller.project_id) as (session, project):
        party = project.parties[caller.position]
        if _is_new(share, party.key_share, "key share"):
            party.state = PartyState.KEY_SHARED
            party.key_share = share.model_dump_json()
            audit(session, party.name, "key-share-posted", project.id)


def post_confirmation(unit: Unit, caller: Caller, confirmation: Confirmation) -> None:
    """Keeps the caller's confirmation likewise. The last party's opens the project for submissions."""
    _require_handshake(caller)
    with changing(unit.store, caller.project_id) as (session, project):
        party = project.parties[caller.position]
        if not all(seat.key_share for seat in project.parties):
            raise RefusedError(Cause.OUT_OF_ORDER, "Both owners must post their key shares before a confirmation.")
        if _is_new(confirmation, party.confirmation, "confirmation"):
            party.state = PartyState.CONFIRMED
            party.confirmation = confirmation.model_dump_json()
            audit(session, party.name, "confirmation-posted", project.id)
            if all(seat.state is PartyState.CONFIRMED for seat in project.parties):
                project.state = ProjectState.OPEN
                set_expiry(project, unit.settings)


def partner_messages(unit: Unit, caller: Caller) -> Handshake:
    """The key share and the confirmation of the caller's partner, as far as it has posted them."""
    _require_handshake(caller)
    with reading(unit.store, caller.project_id) as (_, project):
        partner = v1.partner_of(project, caller.position)
        return Handshake(
            key_share=KeyShare.model_validate_json(partner.key_share) if partner.key_share else None,
            confirmation=Confirmation.model_validate_json(partner.confirmation) if partner.confirmation else None,
        )


def leave_mail(unit: Unit, caller: Caller, recipient: int, message: Mail) -> None:
    """Keeps a message for another party of a study. The last partner's wrapped key opens the study for submissions."""
    _require_handshake(caller)
    name, inviters, partners = _MAIL[type(message)]
    with changing(unit.store, caller.project_id) as (session, project):
        partner = _partner_in(project, caller, recipient)
        column = partners if caller.position else inviters
        if column is None:
            raise RefusedError(Cause.INVALID, "Only the inviter leaves a wrapped key.")
        if not _is_new(message, getattr(partner, column), name):
            return
        require_not_failed(project)
        if isinstance(message, Confirmation) and not (partner.key_share and partner.inviter_key_share):
            raise RefusedError(Cause.OUT_OF_ORDER, "Both parties must post their key shares before a confirmation.")
        if isinstance(message, WrappedKey) and not (partner.confirmation and partner.inviter_confirmation):
            raise RefusedError(Cause.OUT_OF_ORDER, "Both parties must post their confirmations before the wrapped key.")
        setattr(partner, column, message.model_dump_json())
        if caller.position:
            partner.state = PartyState.KEY_SHARED if isinstance(message, KeyShare) else PartyState.CONFIRMED
        audit(session, caller.seat(project).name, f"{name.replace(' ', '-')}-posted", project.id)
        advance(project)
        if project.state is ProjectState.OPEN:
            set_expiry(project, unit.settings)


def mailbox(unit: Unit, caller: Caller, sender: int) -> Mailbox:
    """What another party of a study has left for the caller."""
    _require_handshake(caller)
    with reading(unit.store, caller.project_id) as (_, project):
        partner = _partner_in(project, caller, sender, may_have_left=True)
        mail = {}
        for kind, (name, inviters, partners) in _MAIL.items():
            if (column := partners if sender else inviters) and (stored := getattr(partner, column)):
                mail[name.replace(" ", "_")] = kind.model_validate_json(stored)
        return Mailbox.model_validate(mail)


def _partner_in(project: Project, caller: Caller, other: int, *, may_have_left: bool = False) -> Party:
    """Of the caller and the party at `other`, the one that is not the inviter."""
    caller.seat(project)
    if other >= len(project.parties):
        raise RefusedError(Cause.INVALID, f"The study's parties have the positions 0 to {len(project.parties) - 1}.")
    if (caller.position == 0) == (other == 0):
        raise RefusedError(Cause.INVALID, "Mail goes only between the inviter, at position 0, and a partner.")
    partner = project.parties[max(caller.position, other)]
    if partner.departed and not may_have_left:
        raise RefusedError(Cause.OUT_OF_ORDER, "That party has left the study, and takes no more mail.")
    return partner


def _require_handshake(caller: Caller) -> None:
    if caller.terms.filters is Origin.EXTERNAL:
        raise RefusedError(Cause.OUT_OF_ORDER, "A project with external filters has no key agreement. Upload chunks.")


def _is_new(message: Mail, stored: str | None, name: str) -> bool:
    if stored is not None and message.model_validate_json(stored) != message:
        raise RefusedError(
            Cause.CONFLICT, f"Another {name} was posted with this token, and cannot be replaced. Start a new project."
        )
    return stored is None
