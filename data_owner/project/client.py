"""The routes of a project of pairs as methods. Every one is safe to repeat, so every one is retried."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from data_owner.messages.errors import MismatchError, ProjectEndedError, UnreachableError, printable
from data_owner.project.transport import Transport
from protocol import messages, studies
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
    State,
)
from protocol.pairs import PackedPairs, unpack_page
from protocol.studies import (
    KEY_BYTES,
    MAX_KEYS_PER_PAGE,
    Founded,
    Mailbox,
    Seated,
    StudyState,
    SubmissionSeal,
    Withdrawals,
    WrappedKey,
)
from protocol.terms import Origin, Terms

# Reading replies from a linkage unit that may be of a later release.
#
# Whatever a later release adds to a reply is passed over, and a state that it adds is one more state to wait in. Terms
# are the exception: an owner who passed over a term would take part in something that it never agreed to.

_Reply = TypeVar("_Reply", bound=BaseModel)


class Status(messages.Status):
    """A status whose state and role may be words that this release does not know."""

    state: Annotated[State | str, Field(union_mode="left_to_right")]  # type: ignore[assignment]
    role: str  # type: ignore[assignment]


class StudyStatus(studies.StudyStatus):
    """A study's status, whose state may be a word that this release does not know."""

    state: Annotated[StudyState | str, Field(union_mode="left_to_right")]  # type: ignore[assignment]


class _HasTerms(BaseModel):
    terms: dict[str, Any]


def parse(reply: type[_Reply], body: bytes) -> _Reply:
    """The reply without the keys that this release does not know, at any depth."""
    try:
        return reply.model_validate_json(body, extra="ignore")
    except ValidationError:
        raise UnreachableError(
            "The server's reply is not one that this release understands. "
            "Check that the URL is that of a linkage unit, and that your Pivotlink is as new as the server's.",
            code="unknown-reply",
        ) from None


def parse_status(reply: type[_Reply], body: bytes) -> _Reply:
    """As `parse`, but every term and its value must be understood."""
    try:
        Terms.model_validate(parse(_HasTerms, body).terms)
    except ValidationError as error:
        # A default that depends on other terms fails along with any of them, and is no fault of its own.
        faults = [fault for fault in error.errors() if fault["type"] != "default_factory_not_called"]
        names = printable(", ".join(dict.fromkeys(str(name) for fault in faults for name in fault["loc"][:1])))
        if not names:  # each term is known, but they contradict each other
            raise MismatchError("The terms on the linkage unit are not sound.", code="terms-differ") from None
        raise MismatchError(
            f"The project has terms that your release of Pivotlink is too old to understand ({names[:200]}). Upgrade "
            "Pivotlink. If the invitation had no such terms, the linkage unit has changed them: do not go on.",
            code="client-too-old",
        ) from None
    return parse(reply, body)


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


# The routes of a study as methods. Every one is safe to repeat, so every one is retried.

_MAIL_ROUTES = {KeyShare: "key-share", Confirmation: "confirmation", WrappedKey: "wrapped-key"}


def create_study(transport: Transport, api_key: str, terms: Terms) -> Founded:
    """If a reply is lost, the repeat leaves an empty study behind, which expires."""
    with _naming_an_old_unit():
        founded = parse(Founded, authorised_call(transport, "POST", "/v2/projects", api_key, terms))
    if set(founded.join_tokens) != set(terms.names[1:]):
        raise MismatchError(
            "The linkage unit made seats for other parties than those you named. Tell its operator.", code="other-seats"
        )
    return founded


class StudyClient:
    """One party's calls on one study. Another party is given by its position, and a submission by its number."""

    def __init__(self, transport: Transport, project_id: str, token: str) -> None:
        self._transport = transport
        self._study = f"/v2/projects/{project_id}"
        self._token = token

    def join(self, join_token: str) -> Seated:
        """Trade the join token for this party's own, which it has drawn and saved."""
        return parse(Seated, self._call("POST", "/join", Join(token=self._token), token=join_token))

    def status(self) -> StudyStatus:
        """Where the study stands."""
        return parse_status(StudyStatus, self._call("GET", ""))

    def put_mail(self, recipient: int, mail: KeyShare | Confirmation | WrappedKey) -> None:
        """Leave a message of the key agreement for another party."""
        self._call("PUT", f"/handshake/{recipient}/{_MAIL_ROUTES[type(mail)]}", mail)

    def mailbox(self, sender: int) -> Mailbox:
        """What another party has left for this one so far."""
        return parse(Mailbox, self._call("GET", f"/handshake/{sender}"))

    def put_chunk(self, submission: int, number: int, packed: bytes) -> None:
        """Send one packed chunk of new and corrected people."""
        self._call("PUT", f"/submissions/{submission}/chunks/{number}", packed)

    def put_withdrawals(self, submission: int, number: int, withdrawals: Withdrawals) -> None:
        """Send one list of people to erase."""
        self._call("PUT", f"/submissions/{submission}/withdrawals/{number}", withdrawals)

    def discard(self, submission: int) -> None:
        """Have an unsealed submission forgotten."""
        self._call("DELETE", f"/submissions/{submission}")

    def seal(self, submission: int, seal: SubmissionSeal) -> StudyStatus:
        """Close the submission for good."""
        return parse_status(StudyStatus, self._call("POST", f"/submissions/{submission}/seal", seal))

    def keys(self, run: int) -> Iterator[bytes]:
        """This party's keys from one run, a page at a time: 16 bytes of ref and 16 of key for each person.

        If a later run has taken its place, the linkage unit refuses with `Cause.CONFLICT`.
        """
        from protocol.wire import REF_BYTES  # loads numpy, which `status` and `delete` can do without

        offset, count = 0, MAX_KEYS_PER_PAGE
        while count == MAX_KEYS_PER_PAGE:
            route = f"/keys?offset={offset}&limit={MAX_KEYS_PER_PAGE}&run={run}"
            page = self._call("GET", route, accept="application/octet-stream")
            count, spare = divmod(len(page), REF_BYTES + KEY_BYTES)
            if spare or count > MAX_KEYS_PER_PAGE:
                raise MismatchError(
                    "The linkage unit sent a broken page of keys. Tell its operator.", code="broken-pages"
                )
            yield page
            offset += count

    def delete(self) -> None:
        """Leave the study. The other parties carry on."""
        self._call("DELETE", "")

    def _call(
        self, method: str, route: str, body: BaseModel | bytes | None = None, token: str = "", accept: str = "*/*"
    ) -> bytes:
        try:
            with _naming_an_old_unit():
                return authorised_call(self._transport, method, self._study + route, token or self._token, body, accept)
        except RefusedError as refusal:
            if refusal.code != Cause.WRONG_PROJECT_OR_TOKEN:
                raise
            raise ProjectEndedError(
                "The linkage unit no longer has you in this study: you left it, or it was deleted or has expired.",
                code="project-gone",
            ) from None


@contextmanager
def _naming_an_old_unit() -> Iterator[None]:
    try:
        yield
    except RefusedError as refusal:
        if refusal.code != Cause.NO_SUCH_ROUTE:
            raise
        raise RefusedError(
            "unit-too-old",
            "The linkage unit runs a release of Pivotlink that is too old for person keys, more than two owners or a "
            "standing project. Ask its operator to upgrade it.",
        ) from None
