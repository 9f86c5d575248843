"""Starting a project: one owner invites, and the other joins. Neither waits for the other, or sends a record."""

import os
import re
import secrets
from collections.abc import Callable
from contextlib import closing
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import ValidationError

from data_owner.advice import PYTHON
from data_owner.api.managing import Project, describe
from data_owner.client.address import Address, checked_address
from data_owner.client.routes import check_health, create_project
from data_owner.client.transport import Transport
from data_owner.errors import ProjectEndedError
from data_owner.home.folder import Home
from data_owner.home.state import Saved
from data_owner.keys.invitation import Agreement, Invitation, parse_invitation
from data_owner.project import handshake
from data_owner.project.session import Session
from data_owner.reporting import Reporter, ignore
from protocol.errors import Cause, InputError, RefusedError, describe_faults
from protocol.messages import Role
from protocol.schema import Schema
from protocol.terms import Measure, Method, Origin, Pairing, Terms

if TYPE_CHECKING:
    from data_owner.records.reading import SchemaSource


@PYTHON.advising()
def invite(
    server: str,
    *,
    home: str | os.PathLike[str],
    api_key: str,
    schema: "SchemaSource | None" = None,
    external_bits: int | None = None,
    measure: Measure | str | None = None,
    threshold: float | Literal["auto"] | None = None,
    floor: float | None = None,
    pairs: Pairing | str | None = None,
    method: Method | str | None = None,
    recall: float | None = None,
    max_records: int | None = None,
    max_variants: int | None = None,
    grades: bool = False,
    ca_file: str | os.PathLike[str] | None = None,
    allow_http: bool = False,
    on_note: Callable[[str], None] = ignore,
) -> str:
    """Create a project, and return the invitation for the other owner.

    Give `schema`, a schema file's path or a dict, or `external_bits`, the length of filters made elsewhere. A term
    left as None takes its default. Called again with the same arguments, it returns the same invitation.
    """
    address = checked_address(server, ca_file, allow_http=allow_http)
    chosen = {
        "measure": measure,
        "threshold": threshold,
        "floor": floor,
        "pairs": pairs,
        "method": method,
        "recall": recall,
        "max_records": max_records,
        "max_variants": max_variants,
        "grades": grades,
    }
    agreement = _draw_up(schema, external_bits, {term: value for term, value in chosen.items() if value is not None})
    if not re.fullmatch(r"[!-~]+", api_key := api_key.strip()):
        raise InputError(
            "An API key is needed, in ASCII with no spaces. The linkage unit's operator issues them.",
            code="bad-api-key",
        )

    own, reporter = Home(Path(home)), Reporter(PYTHON.notes(on_note))
    own.create()
    with own.locked(), closing(Transport(address, reporter)) as transport:
        if not own.in_use:
            created = create_project(transport, api_key, agreement.terms)
            drawn = Invitation(
                server=address.url,
                project_id=created.project_id,
                join_token=created.join_token,
                secret=secrets.token_hex(32),
                agreement=agreement.model_dump_json(),
            )
            state = _first_state(Role.INVITER, address, drawn, created.token)
            own.save(state.model_copy(update={"invitation_expires_at": created.invitation_expires_at.astimezone(UTC)}))
        session = Session(own, transport, reporter)
        saved = session.saved
        is_repeat = (saved.role, saved.address.url, session.agreement) == (Role.INVITER, address.url, agreement)
        if not (is_repeat and saved.invitation):
            raise _in_use(own)
        session.remember(address)
        handshake.introduce(session)
        session.status()
        return saved.invitation.to_text()


@PYTHON.advising()
def join(
    invitation: str,
    *,
    home: str | os.PathLike[str],
    ca_file: str | os.PathLike[str] | None = None,
    allow_http: bool = False,
    on_note: Callable[[str], None] = ignore,
) -> Project:
    """Accept an invitation, given as text, and agree on the key. It is safe to call again."""
    offer = parse_invitation(invitation)
    address = checked_address(offer.server, ca_file, allow_http=allow_http)
    own, reporter = Home(Path(home)), Reporter(PYTHON.notes(on_note))
    own.create()
    with own.locked(), closing(Transport(address, reporter)) as transport:
        if not own.in_use:
            check_health(transport)  # so that a wrong URL leaves the home free for a corrected invitation
            own.save(_first_state(Role.JOINER, address, offer, secrets.token_urlsafe(32)))
        session = Session(own, transport, reporter)
        saved = session.saved
        if (saved.role, saved.address.url, saved.project_id) != (Role.JOINER, address.url, offer.project_id):
            raise _in_use(own)
        session.remember(address)
        _take_seat(session)
        session.status()
        if session.schema and (master := handshake.agree(session)):
            handshake.confirm(session, session.schema, master)  # lets the inviter upload without waiting for us
        return describe(session)


def _take_seat(session: Session) -> None:
    """An invitation that turns out to be spent leaves the home free for the next one."""
    try:
        handshake.introduce(session)
    except ProjectEndedError:
        session.home.clear()
        raise ProjectEndedError(
            "The linkage unit does not know this invitation: its project was deleted, or has expired. "
            "Ask the other owner for a new one.",
            code="invitation-unknown",
        ) from None
    except RefusedError as refusal:
        if refusal.code in (Cause.INVITATION_USED, Cause.INVITATION_EXPIRED):
            session.home.clear()
        raise


def _draw_up(given: "SchemaSource | None", external_bits: int | None, chosen: dict[str, object]) -> Agreement:
    schema: Schema | None = None
    filters: dict[str, object]
    if given is not None and external_bits is None:
        # These load the table library, which `status` and `delete` can do without.
        from data_owner.records.reading import load_schema
        from data_owner.records.schemes import scheme_of

        schema = load_schema(given)
        filters = scheme_of(schema).terms(schema)
    elif external_bits is not None and given is None:
        filters = {"filter_bits": external_bits, "filters": Origin.EXTERNAL}
    else:
        raise InputError("A project needs a schema or a filter length, and not both.", code="schema-or-bits")
    try:
        return Agreement(terms=Terms.model_validate(filters | chosen), schema=schema)
    except ValidationError as error:
        raise InputError(f"The terms have faults: {describe_faults(error.errors())}", code="terms-faults") from None


def _first_state(role: Role, address: Address, invitation: Invitation, token: str) -> Saved:
    needs_key = Agreement.model_validate_json(invitation.agreement).terms.filters is Origin.PIVOTLINK
    return Saved(
        role=role,
        address=address,
        project_id=invitation.project_id,
        token=token,
        agreement=invitation.agreement,
        invitation=invitation,
        private_key=secrets.token_hex(32) if needs_key else None,
        ref_key=secrets.token_hex(32),
    )


def _in_use(home: Home) -> InputError:
    return InputError(
        f"{home.folder} is already the home of the {home.load().role} in a project, and was left as it is.",
        code="home-in-use",
        home=home.folder,
    )
