"""The routes of a project of pairs as methods. Every one is safe to repeat, so every one is retried."""

from collections.abc import Iterator

from pydantic import BaseModel

from data_owner.client.replies import Status, parse, parse_status
from data_owner.client.transport import Transport
from data_owner.errors import MismatchError, ProjectEndedError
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
)
from protocol.pairs import PackedPairs, unpack_page
from protocol.terms import Origin, Terms


def check_health(transport: Transport) -> None:
    """Fails unless something that answers as a linkage unit does is at the address."""
    transport.call("GET", "/healthz", {})


def create_project(transport: Transport, api_key: str, terms: Terms) -> Created:
    """If a reply is lost, the repeat leaves an empty project behind, which expires."""
    try:
        return parse(Created, authorised_call(transport, "POST", "/v1/projects", api_key, terms))
    except RefusedError as refusal:
        if refusal.code != Cause.INVALID:
            raise
        # These terms are sound, so a server that finds them invalid does not know them.
        raise RefusedError(
            "unit-too-old",
            f"The linkage unit runs a release of Pivotlink that is too old for this project's terms"
            f"{f' ({named})' if (named := ', '.join(terms.later_terms)) else ''}. Ask its operator to upgrade it"
            f"{_way_round(terms)}.",
        ) from None


def _way_round(terms: Terms) -> str:
    """How to get terms that release 1 knows. Encoding 2 brings variants and calibration, and encoding 1 neither."""
    if terms.match_keys:
        return ", or use a schema without match keys"
    steps = []
    if terms.filters is Origin.PIVOTLINK and (terms.calibration or terms.max_variants > 1):
        steps.append("make `version = 1` the first line of the schema, in place of any other version")
    if terms.parties:
        steps.append("name no parties")
    if terms.grades or terms.max_variants > 1:
        steps.append("ask for no grades and no number of variants")
    return f". Or do without those terms: {', and '.join(steps)}" if steps else ""


class Client:
    """One owner's calls on one project."""

    def __init__(self, transport: Transport, project_id: str, token: str) -> None:
        self._transport = transport
        self._project = f"/v1/projects/{project_id}"
        self._token = token

    def join(self, join_token: str) -> None:
        """Trade the join token for this owner's own, which it has drawn and saved."""
        self._call("POST", "/join", Join(token=self._token), token=join_token)

    def status(self) -> Status:
        """Where the project stands."""
        return parse_status(Status, self._call("GET", ""))

    def put_key_share(self, share: KeyShare) -> None:
        """Leave the key share for the other owner."""
        self._call("PUT", "/handshake/key-share", share)

    def put_confirmation(self, confirmation: Confirmation) -> None:
        """Leave the confirmation for the other owner."""
        self._call("PUT", "/handshake/confirmation", confirmation)

    def handshake(self) -> Handshake:
        """What the other owner has left so far."""
        return parse(Handshake, self._call("GET", "/handshake"))

    def put_chunk(self, number: int, packed: bytes) -> None:
        """Send one packed chunk."""
        self._call("PUT", f"/chunks/{number}", packed)

    def discard_chunks(self) -> None:
        """Have an unsealed upload forgotten."""
        self._call("DELETE", "/chunks")

    def seal(self, seal: Seal) -> None:
        """Close the upload for good."""
        self._call("POST", "/seal", seal)

    def packed_pairs(self) -> Iterator[PackedPairs]:
        """This owner's pairs, a page at a time. A linkage unit that has no packed pages is asked for JSON instead."""
        offset, more = 0, True
        while more:
            page = unpack_page(self._call("GET", _pairs_from(offset), accept="application/octet-stream"))
            if not page and not offset:
                yield from map(PackedPairs.of, self.pairs())
                return
            if not page or (page[1] and not page[0].content):
                raise _broken_pages()
            pairs, more = page
            yield pairs
            offset += len(pairs.content) // pairs.width

    def pairs(self) -> Iterator[list[Pair]]:
        """The same pairs from pages of JSON."""
        offset = 0
        while True:
            page = parse(PairPage, self._call("GET", _pairs_from(offset)))
            yield page.pairs
            if page.next_offset is None:
                return
            offset += len(page.pairs)
            if page.next_offset != offset or not page.pairs:
                raise _broken_pages()

    def delete(self) -> None:
        """Delete the project, for both owners."""
        self._call("DELETE", "")

    def _call(
        self,
        method: str,
        route: str,
        body: BaseModel | bytes | None = None,
        token: str | None = None,
        accept: str = "*/*",
    ) -> bytes:
        try:
            return authorised_call(self._transport, method, self._project + route, token or self._token, body, accept)
        except RefusedError as refusal:
            if refusal.code != Cause.WRONG_PROJECT_OR_TOKEN:
                raise
            raise ProjectEndedError(
                "The linkage unit no longer has this project: an owner deleted it, or it expired.",
                code="project-gone",
            ) from None


def _pairs_from(offset: int) -> str:
    return f"/pairs?offset={offset}&limit={MAX_PAIRS_PER_PAGE}"


def _broken_pages() -> MismatchError:
    return MismatchError("The linkage unit's pages of pairs do not follow on. Tell its operator.", code="broken-pages")


def authorised_call(
    transport: Transport, method: str, path: str, token: str, body: BaseModel | bytes | None, accept: str = "*/*"
) -> bytes:
    """One call under a token. A model is sent as JSON, and bytes as they are."""
    headers = {"Authorization": f"Bearer {token}", "Accept": accept}
    if isinstance(body, BaseModel):
        headers["Content-Type"] = "application/json"
        body = body.model_dump_json().encode()
    elif body is not None:
        headers["Content-Type"] = "application/octet-stream"
    return transport.call(method, path, headers, body)
