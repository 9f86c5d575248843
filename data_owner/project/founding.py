"""A home's first state. All of an owner's secrets are drawn here, to be saved before anything depends on them."""

import secrets
from datetime import UTC
from functools import partial

from data_owner.project.client import create_project, create_study
from data_owner.project.invitation import Agreement, Invitation
from data_owner.project.network import Address
from data_owner.project.state import Saved, Seat
from data_owner.project.study_handshake import held_with
from data_owner.project.transport import Transport
from protocol.messages import Role
from protocol.terms import Delivery


def as_inviter(transport: Transport, address: Address, api_key: str, agreement: Agreement) -> Saved:
    """Create the project on the linkage unit, and draw an invitation for each partner."""
    terms, text = agreement.terms, agreement.model_dump_json()
    invitation = partial(Invitation, server=address.url, agreement=text)
    if terms.result is Delivery.PAIRS:
        created = create_project(transport, api_key, terms)
        offer = invitation(project_id=created.project_id, join_token=created.join_token, secret=_secret())
        changes = {"token": created.token, "invitation_expires_at": created.invitation_expires_at.astimezone(UTC)}
        return _holding(Role.INVITER, address, offer).model_copy(update=changes)

    founded = create_study(transport, api_key, terms)
    seats = {
        name: Seat(
            invitation=invitation(
                project_id=founded.project_id, join_token=founded.join_tokens[name], secret=_secret(), party=name
            ),
            private_key=_private_key(agreement),
        )
        for name in terms.names[1:]
    }
    saved = Saved(
        version=2,
        role=Role.INVITER,
        party=terms.names[0],
        address=address,
        project_id=founded.project_id,
        token=founded.token,
        agreement=text,
        invitation=None,
        private_key=None,
        seats=seats,
        ref_key=_secret(),
        invitation_expires_at=founded.invitation_expires_at.astimezone(UTC),
    )
    if not agreement.record_schema:
        return saved
    return saved.model_copy(update=held_with(secrets.token_bytes(32), founded.project_id, terms.names, text))


def as_joiner(address: Address, invitation: Invitation) -> Saved:
    """The state of an owner who is about to accept this invitation."""
    return _holding(Role.JOINER, address, invitation)


def _holding(role: Role, address: Address, invitation: Invitation) -> Saved:
    return Saved(
        version=2 if invitation.party else 1,
        role=role,
        party=invitation.party,
        address=address,
        project_id=invitation.project_id,
        token=secrets.token_urlsafe(32),
        agreement=invitation.agreement,
        invitation=invitation,
        private_key=_private_key(Agreement.model_validate_json(invitation.agreement)),
        ref_key=_secret(),
    )


def _private_key(agreement: Agreement) -> str | None:
    """Owners of external filters have no key to agree on."""
    return _secret() if agreement.record_schema else None


def _secret() -> str:
    return secrets.token_hex(32)
