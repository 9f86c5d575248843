"""Relays the key agreement. The linkage unit can check none of it: the owners verify each other's tags."""

from linkage_unit.service import Unit
from linkage_unit.service.access import Caller, changing, reading
from linkage_unit.service.projects import advance
from linkage_unit.store.database import audit
from protocol.errors import Cause, RefusedError
from protocol.messages import Confirmation, Handshake, KeyShare, Role, State
from protocol.terms import Origin


def post_key_share(unit: Unit, caller: Caller, share: KeyShare) -> None:
    _require_handshake(caller)
    with changing(unit.store, caller.project_id) as (session, project):
        party = project.parties[caller.role]
        if _is_new(share, party.key_share, "key share"):
            party.key_share = share.model_dump_json()
            audit(session, caller.role, "key-share-posted", project.id)


def post_confirmation(unit: Unit, caller: Caller, confirmation: Confirmation) -> None:
    _require_handshake(caller)
    with changing(unit.store, caller.project_id) as (session, project):
        parties = project.parties
        if not all(role in parties and parties[role].key_share for role in Role):
            raise RefusedError(Cause.OUT_OF_ORDER, "Both owners must post their key shares before a confirmation.")
        if _is_new(confirmation, parties[caller.role].confirmation, "confirmation"):
            parties[caller.role].confirmation = confirmation.model_dump_json()
            audit(session, caller.role, "confirmation-posted", project.id)
            if parties[caller.role.partner].confirmation:
                advance(unit, project, State.UPLOADING)


def partner_messages(unit: Unit, caller: Caller) -> Handshake:
    _require_handshake(caller)
    with reading(unit.store, caller.project_id) as (_, project):
        if (partner := project.parties.get(caller.role.partner)) is None:
            return Handshake()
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
