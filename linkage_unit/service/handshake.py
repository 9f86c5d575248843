"""Relays the key agreement. The linkage unit can check none of it: the owners verify each other's tags."""

from linkage_unit.service import Unit, v1
from linkage_unit.service.access import Caller, changing, reading
from linkage_unit.service.projects import put_off_expiry
from linkage_unit.store.database import audit
from linkage_unit.store.states import PartyState, ProjectState
from protocol.errors import Cause, RefusedError
from protocol.messages import Confirmation, Handshake, KeyShare
from protocol.terms import Origin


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
                put_off_expiry(unit, project)


def partner_messages(unit: Unit, caller: Caller) -> Handshake:
    """The key share and the confirmation of the caller's partner, as far as it has posted them."""
    _require_handshake(caller)
    with reading(unit.store, caller.project_id) as (_, project):
        partner = v1.partner_of(project, caller.position)
        return Handshake(
            key_share=KeyShare.model_validate_json(partner.key_share) if partner.key_share else None,
            confirmation=Confirmation.model_validate_json(partner.confirmation) if partner.confirmation else None,
        )


def _require_handshake(caller: Caller) -> None:
    if caller.terms.filters is Origin.EXTERNAL:
        raise RefusedError(Cause.OUT_OF_ORDER, "A project with external filters has no key agreement. Upload chunks.")


def _is_new(message: KeyShare | Confirmation, stored: str | None, name: str) -> bool:
    if stored is not None and message.model_validate_json(stored) != message:
        raise RefusedError(
            Cause.CONFLICT, f"Another {name} was posted with this token, and cannot be replaced. Start a new project."
        )
    return stored is None
