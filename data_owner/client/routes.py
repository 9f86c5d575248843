"""The linkage unit's routes as methods. Every one is safe to repeat, so every one is retried."""

from collections.abc import Iterator
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from data_owner.client.transport import Transport
from data_owner.errors import MismatchError, ProjectEndedError, UnreachableError
from protocol.errors import Cause, RefusedError
from protocol.messages import (
    MAX_PAIRS_PER_PAGE,
    Confirmation,
    Created,
    Handshake,
    Join,
    KeyShare,
    Pair,
    PairPage,
    Seal,
    Status,
)
from protocol.terms import Terms

_Reply = TypeVar("_Reply", bound=BaseModel)


def check_health(transport: Transport) -> None:
    transport.call("GET", "/healthz", {})


def create_project(transport: Transport, api_key: str, terms: Terms) -> Created:
    """If a reply is lost, the repeat leaves an empty project behind, which expires."""
    return _parse(Created, _call(transport, "POST", "/v1/projects", api_key, terms))


class Client:
    """One owner's calls on one project."""

    def __init__(self, transport: Transport, project_id: str, token: str) -> None:
        self._transport = transport
        self._project = f"/v1/projects/{project_id}"
        self._token = token

    def join(self, join_token: str) -> None:
        self._call("POST", "/join", Join(token=self._token), token=join_token)

    def status(self) -> Status:
        return _parse(Status, self._call("GET", ""))

    def put_key_share(self, share: KeyShare) -> None:
        self._call("PUT", "/handshake/key-share", share)

    def put_confirmation(self, confirmation: Confirmation) -> None:
        self._call("PUT", "/handshake/confirmation", confirmation)

    def handshake(self) -> Handshake:
        return _parse(Handshake, self._call("GET", "/handshake"))

    def put_chunk(self, number: int, packed: bytes) -> None:
        self._call("PUT", f"/chunks/{number}", packed)

    def discard_chunks(self) -> None:
        self._call("DELETE", "/chunks")

    def seal(self, seal: Seal) -> None:
        self._call("POST", "/seal", seal)

    def pairs(self) -> Iterator[list[Pair]]:
        offset = 0
        while True:
            page = _parse(PairPage, self._call("GET", f"/pairs?offset={offset}&limit={MAX_PAIRS_PER_PAGE}"))
            yield page.pairs
            if page.next_offset is None:
                return
            offset += len(page.pairs)
            if page.next_offset != offset or not page.pairs:
                raise MismatchError("The linkage unit's pages of pairs do not follow on. Tell its operator.")

    def delete(self) -> None:
        self._call("DELETE", "")

    def _call(self, method: str, route: str, body: BaseModel | bytes | None = None, token: str | None = None) -> bytes:
        try:
            return _call(self._transport, method, self._project + route, token or self._token, body)
        except RefusedError as refusal:
            if refusal.code != Cause.WRONG_PROJECT_OR_TOKEN:
                raise
            raise ProjectEndedError(
                "The linkage unit no longer has this project: an owner deleted it, or it expired. "
                "To start again, clear your home with `data-owner delete`, and use a new invitation."
            ) from None


def _call(transport: Transport, method: str, path: str, token: str, body: BaseModel | bytes | None) -> bytes:
    headers = {"Authorization": f"Bearer {token}"}
    if isinstance(body, BaseModel):
        headers["Content-Type"] = "application/json"
        body = body.model_dump_json().encode()
    elif body is not None:
        headers["Content-Type"] = "application/octet-stream"
    return transport.call(method, path, headers, body)


def _parse(reply: type[_Reply], body: bytes) -> _Reply:
    try:
        return reply.model_validate_json(body)
    except ValidationError:
        raise UnreachableError(
            "The server's reply is not one that this release understands. "
            "Check that the URL is that of a linkage unit, and that your Pivotlink is as new as the server's."
        ) from None
