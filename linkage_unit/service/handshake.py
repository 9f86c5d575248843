"""Relays the key agreement. The linkage unit can check none of it: the owners verify each other's tags.

Each partner exchanges a key share and then a confirmation with the inviter alone. That gives a pair its key. In a
study, the inviter then leaves each partner the study's key, wrapped in the one that the two have agreed on. For a
seat that an amendment invites, the proposer takes the inviter's part.
"""

from linkage_unit.jobs.expiry import set_expiry
from linkage_unit.service import Unit
from linkage_unit.service.access import Caller, changing, reading
from linkage_unit.service.projects import advance, enact_if_due, finish_amending, require_not_failed
from linkage_unit.store.database import audit
from linkage_unit.store.models import Party, Project
from linkage_unit.store.states import PartyState, ProjectState
from protocol.errors import Cause, RefusedError
from protocol.messages import Confirmation, KeyShare
from protocol.studies import Mailbox, WrappedKey
from protocol.terms import Origin

Mail = KeyShare | Confirmation | WrappedKey

# Each kind of mail, and the columns of the partner's row that hold the inviter's and the partner's.
_MAIL: dict[type[Mail], tuple[str, str, str | None]] = {
    KeyShare: ("key share", "inviter_key_share", "key_share"),
    Confirmation: ("confirmation", "inviter_confirmation", "confirmation"),
    WrappedKey: ("wrapped key", "wrapped_key", None),
}


def leave_mail(unit: Unit, caller: Caller, recipient: int, message: Mail) -> None:
    """Keeps a message for another party. It can be repeated, but not replaced. The last one opens the project."""
    _require_handshake(caller)
    name, inviters, partners = _MAIL[type(message)]
    with changing(unit.store, caller.project_id) as (session, project):
        partner = _partner_in(project, caller, recipient)
        is_partner = partner.position == caller.position
        column = partners if is_partner else inviters
        if column is None:
            raise RefusedError(Cause.INVALID, "Only the inviter leaves a wrapped key.")
        if not _is_new(message, getattr(partner, column), name):
            return
        require_not_failed(project)
        if isinstance(message, Confirmation) and not (partner.key_share and partner.inviter_key_share):
            raise RefusedError(Cause.OUT_OF_ORDER, "Both parties must post their key shares before a confirmation.")
        if isinstance(message, WrappedKey) and not partner.mutually_confirmed:
            raise RefusedError(Cause.OUT_OF_ORDER, "Both parties must post their confirmations before the wrapped key.")
        if isinstance(message, WrappedKey) and (awaited := project.to_accept):
            raise RefusedError(Cause.OUT_OF_ORDER, f"The amendment waits to be accepted by: {', '.join(awaited)}.")
        setattr(partner, column, message.model_dump_json())
        if is_partner:
            partner.state = PartyState.KEY_SHARED if isinstance(message, KeyShare) else PartyState.CONFIRMED
        audit(session, caller.name, f"{name.replace(' ', '-')}-posted", project.id)
        advance(project)
        if project.state is ProjectState.OPEN:
            set_expiry(project, unit.settings)
        has_taken_effect = enact_if_due(unit, session, project)
    if has_taken_effect:
        finish_amending(unit, caller.project_id)


def mailbox(unit: Unit, caller: Caller, sender: int) -> Mailbox:
    """What another party has left for the caller."""
    _require_handshake(caller)
    with reading(unit.store, caller.project_id) as (_, project):
        partner = _partner_in(project, caller, sender, may_have_left=True)
        mail = {}
        for kind, (name, inviters, partners) in _MAIL.items():
            if (column := partners if sender == partner.position else inviters) and (
                stored := getattr(partner, column)
            ):
                mail[name.replace(" ", "_")] = kind.model_validate_json(stored)
        return Mailbox.model_validate(mail)


def _partner_in(project: Project, caller: Caller, other: int, *, may_have_left: bool = False) -> Party:
    """Of the caller and the party at `other`, the one that the other has invited. If each has, the later."""
    own = caller.seat(project, incoming=True)
    if other >= len(project.parties):
        raise RefusedError(Cause.INVALID, f"The study's parties have the positions 0 to {len(project.parties) - 1}.")
    both = (own, project.parties[other])
    invited = [party for party, host in (both, both[::-1]) if (party.sponsor or 0) == host.position != party.position]
    if not invited:
        raise RefusedError(Cause.INVALID, "Mail goes only between the inviter and a partner that it has invited.")
    partner = max(invited, key=lambda party: party.amendment or 0)
    if (partner.departed or partner.locked) and not may_have_left:
        raise RefusedError(
            Cause.OUT_OF_ORDER, "That party has left the study or is locked out, and takes no more mail."
        )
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
