"""Dependencies that turn a bearer token into a caller. They run before any of the body is read."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from linkage_unit.service import Unit, access, api_keys
from protocol.errors import Cause, RefusedError
from protocol.terms import Delivery

_Credentials = HTTPAuthorizationCredentials | None


def _bearer(name: str, description: str) -> HTTPBearer:
    return HTTPBearer(scheme_name=name, description=description, auto_error=False)


_API_KEY = _bearer("ApiKey", "An API key from the linkage unit's operator.")
_JOIN_TOKEN = _bearer("JoinToken", "The join token that the inviter was given for this party.")
_OWNER_TOKEN = _bearer("OwnerToken", "The `token` that the caller was given on creating or joining the project.")


async def _unit(request: Request) -> Unit:
    unit: Unit = request.app.state.unit
    return unit


TheUnit = Annotated[Unit, Depends(_unit)]
_ProjectId = Annotated[str, Path(description="The project's ID: 32 hexadecimal digits.")]


def _token(credentials: _Credentials) -> str:
    if credentials is None:
        raise RefusedError(Cause.NO_TOKEN, "The request has no token. Send the header `Authorization: Bearer TOKEN`.")
    return credentials.credentials


def _key_name(unit: TheUnit, credentials: Annotated[_Credentials, Depends(_API_KEY)]) -> str:
    return api_keys.identify_key(unit.store, unit.settings.preset_api_key, _token(credentials))


def _invitee(
    unit: TheUnit, project_id: _ProjectId, credentials: Annotated[_Credentials, Depends(_JOIN_TOKEN)]
) -> access.Caller:
    return access.identify_invitee(unit.store, project_id, _token(credentials))


def _owner(
    unit: TheUnit, project_id: _ProjectId, credentials: Annotated[_Credentials, Depends(_OWNER_TOKEN)]
) -> access.Caller:
    return access.identify_owner(unit.store, project_id, _token(credentials))


def _in_project_of(result: Delivery, identify: Callable[..., access.Caller]) -> Callable[..., object]:
    async def check(caller: Annotated[access.Caller, Depends(identify)]) -> access.Caller:
        access.require_result(caller.terms, result)
        return caller

    return check


KeyName = Annotated[str, Depends(_key_name)]
Invitee = Annotated[access.Caller, Depends(_in_project_of(Delivery.PAIRS, _invitee))]
Owner = Annotated[access.Caller, Depends(_in_project_of(Delivery.PAIRS, _owner))]
StudyInvitee = Annotated[access.Caller, Depends(_in_project_of(Delivery.KEYS, _invitee))]
StudyOwner = Annotated[access.Caller, Depends(_in_project_of(Delivery.KEYS, _owner))]
