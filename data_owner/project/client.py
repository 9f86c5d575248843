"""The linkage unit's routes as methods. Every one is safe to repeat, so every one is retried.

`/v2` serves studies. `/v1` serves pairs, which are a study of two owners with one submission each, and `PairsClient`
shows it as that. So no other code knows that there are two sets of routes.
"""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from data_owner.messages.errors import MismatchError, ProjectEndedError, UnreachableError
from data_owner.project.attempt import Request
from data_owner.project.transport import Transport
from protocol import messages
from protocol.amendments import Acceptance, Proposal
from protocol.errors import Cause, RefusedError
from protocol.messages import MAX_PAIRS_PER_PAGE, Confirmation, Created, Join, KeyShare, Outcome, Seal, State
from protocol.studies import (
    MAX_KEYS_PER_PAGE,
    Claims,
    Corrections,
    Founded,
    Mailbox,
    OpenSubmission,
    Seated,
    StudyOutcome,
    StudyStatus,
    SubmissionSeal,
    Withdrawals,
    WrappedKey,
)
from protocol.terms import Delivery, Terms

_Reply = TypeVar("_Reply", bound=BaseModel)
_MAIL_ROUTES = {KeyShare: "key-share", Confirmation: "confirmation", WrappedKey: "wrapped-key"}
_PACKED = "application/octet-stream"


class Status(StudyStatus):
    """Where a project stands. The outcome of pairs says more than a study's."""

    state: State  # type: ignore[assignment]
    outcome: Outcome | StudyOutcome | None = Field(None, union_mode="left_to_right")  # type: ignore[assignment]


class Client:
    """One party's calls on one project. Another party is given by its position, and a submission by its number."""

    _ROOT = "/v2/projects"
    _GONE = "The linkage unit no longer has you in this study: you left it, or it was deleted or has expired."

    def __init__(self, transport: Transport, project_id: str, token: str) -> None:
        self._transport, self._project_id, self._token = transport, project_id, token

    @classmethod
    def create(cls, transport: Transport, api_key: str, terms: Terms) -> Founded:
        """If a reply is lost, the repeat leaves an empty project behind, which expires."""
        founded = _parse(Founded, transport.call(_request("POST", cls._ROOT, api_key, terms)))
        if set(founded.join_tokens) != set(terms.names[1:]):
            cause = "The linkage unit made seats for other parties than those you named. Tell its operator."
            raise MismatchError(cause, code="other-seats")
        return founded

    def join(self, join_token: str) -> str:
        """Trade the join token for this party's own, which it has drawn and saved. Returns whose seat it was."""
        return _parse(Seated, self._call("POST", "/join", Join(token=self._token), token=join_token)).party

    def status(self) -> Status:
        """Where the project stands."""
        return _parse(Status, self._call("GET", ""))

    def put_mail(self, recipient: int, mail: KeyShare | Confirmation | WrappedKey) -> None:
        """Leave a message of the key agreement for another party."""
        self._call("PUT", f"{self._mail_route(recipient)}/{_MAIL_ROUTES[type(mail)]}", mail)

    def mailbox(self, sender: int) -> Mailbox:
        """What another party has left for this one so far."""
        return _parse(Mailbox, self._call("GET", self._mail_route(sender)), extra="ignore")

    def propose(self, number: int, proposal: Proposal) -> None:
        """Open an amendment, in place of any other."""
        self._call("PUT", f"/amendments/{number}", proposal)

    def accept(self, number: int, acceptance: Acceptance) -> None:
        """Consent to the open amendment."""
        self._call("PUT", f"/amendments/{number}/acceptance", acceptance)

    def put_keep_out_list(self, packed: bytes) -> None:
        """Replace the seat's encrypted list of its withdrawn people."""
        self._call("PUT", "/withdrawn", packed)

    def keep_out_list(self) -> bytes:
        """That list, or no bytes."""
        return self._call("GET", "/withdrawn", accept=_PACKED)

    def put_chunks(
        self, submission: int, chunks: Iterable[tuple[int, bytes]], *, in_twos: bool = False
    ) -> Generator[bytes]:
        """Send packed chunks of new and corrected people, each with its number. It yields as each has arrived."""
        route = f"{self._ROOT}/{self._project_id}{self._submission_route(submission)}/chunks"
        requests = (_request("PUT", f"{route}/{number}", self._token, packed) for number, packed in chunks)
        with self._noting_the_end():
            yield from self._transport.call_in_twos(requests) if in_twos else map(self._transport.call, requests)

    def put_withdrawals(self, submission: int, number: int, withdrawals: Withdrawals) -> None:
        """Send one list of people to erase."""
        self._call("PUT", f"{self._submission_route(submission)}/withdrawals/{number}", withdrawals)

    def put_claims(self, submission: int, number: int, claims: Claims) -> None:
        """Send one list of the keys that the linkage unit has lost."""
        self._call("PUT", f"{self._submission_route(submission)}/claims/{number}", claims)

    def put_corrections(self, submission: int, corrections: Corrections) -> None:
        """Send the submission's one list of corrections."""
        self._call("PUT", f"{self._submission_route(submission)}/corrections", corrections)

    def put_note(self, submission: int, number: int, part: bytes) -> None:
        """Send one part of the submission's encrypted note."""
        self._call("PUT", f"{self._submission_route(submission)}/notes/{number}", part)

    def note(self, submission: int, number: int) -> bytes:
        """One part of a sealed submission's note."""
        return self._call("GET", f"{self._submission_route(submission)}/notes/{number}", accept=_PACKED)

    def discard(self, submission: int) -> None:
        """Have an unsealed submission forgotten."""
        self._call("DELETE", self._submission_route(submission))

    def seal(self, submission: int, seal: SubmissionSeal) -> None:
        """Close the submission for good. The home erases keys after this, so a gateway's page must not pass for it."""
        _parse(Status, self._call("POST", f"{self._submission_route(submission)}/seal", seal))

    def result(self, status: Status) -> Iterator[bytes]:
        """This party's result of the status's run, a page at a time, in rows of the terms' `row_type`.

        If a later run has taken its place, the linkage unit refuses with `Cause.CONFLICT`.
        """
        from protocol.pairs import row_type  # loads numpy, which `status` and `delete` can do without

        offset, count = 0, MAX_KEYS_PER_PAGE
        while count == MAX_KEYS_PER_PAGE:
            route = f"/keys?offset={offset}&limit={MAX_KEYS_PER_PAGE}&run={status.run}"
            page = self._call("GET", route, accept=_PACKED)
            count, spare = divmod(len(page), row_type(status.terms).itemsize)
            if spare or count > MAX_KEYS_PER_PAGE:
                cause = "The linkage unit sent a broken page of person keys. Tell its operator."
                raise MismatchError(cause, code="broken-pages")
            yield page
            offset += count

    def delete(self) -> None:
        """Leave a study, whose other parties carry on, or delete a project of pairs for both owners."""
        self._call("DELETE", "")

    def _mail_route(self, position: int) -> str:
        return f"/handshake/{position}"

    def _submission_route(self, submission: int) -> str:
        return f"/submissions/{submission}"

    def _call(
        self, method: str, route: str, body: BaseModel | bytes | None = None, token: str = "", accept: str = "*/*"
    ) -> bytes:
        with self._noting_the_end():
            path = f"{self._ROOT}/{self._project_id}{route}"
            return self._transport.call(_request(method, path, token or self._token, body, accept))

    @contextmanager
    def _noting_the_end(self) -> Iterator[None]:
        try:
            yield
        except RefusedError as refusal:
            if refusal.code == Cause.LOCKED_OUT:
                raise ProjectEndedError(refusal.detail, code="locked-out") from None
            if refusal.code != Cause.WRONG_PROJECT_OR_TOKEN:
                raise
            raise ProjectEndedError(self._GONE, code="project-gone") from None


class PairsClient(Client):
    """The same calls under `/v1`, whose routes name neither the other party nor the submission."""

    _ROOT = "/v1/projects"
    _GONE = "The linkage unit no longer has this project: an owner deleted it, or it expired."

    @classmethod
    def create(cls, transport: Transport, api_key: str, terms: Terms) -> Founded:
        created = _parse(Created, transport.call(_request("POST", cls._ROOT, api_key, terms)))
        return Founded(**created.model_dump(), join_tokens={terms.names[1]: created.join_token})

    def join(self, join_token: str) -> str:
        joined = self._call("POST", "/join", Join(token=self._token), token=join_token)
        return _parse(messages.Joined, joined).terms.names[1]

    def status(self) -> Status:
        status = _parse(messages.Status, self._call("GET", ""))
        names, upload, is_done = status.terms.names, status.upload, status.state is State.DONE
        party = names[status.role is messages.Role.JOINER]
        unsealed = [name for name in names if not (upload.sealed if name == party else status.partner_sealed)]
        return Status(
            **{name: getattr(status, name) for name in Status.model_fields.keys() & messages.Status.model_fields},
            party=party,
            waiting_for=list(names[1:]) if status.state is State.INVITED else unsealed,
            departed=[],
            sealed=int(upload.sealed),
            covered=int(is_done),
            submissions_left=int(not upload.sealed),
            submission=OpenSubmission(
                chunks=[] if upload.sealed else upload.chunks,
                records=upload.records,  # which, unlike a study's, stays when it is sealed
                lists=[],
                withdrawals=0,
            ),
            run=int(is_done),
        )

    def discard(self, submission: int) -> None:
        self._call("DELETE", "/chunks")

    def seal(self, submission: int, seal: SubmissionSeal) -> None:
        counts = Seal(chunks=seal.chunks, records=seal.records, decoys=seal.decoys, histogram=seal.histogram)
        _parse(messages.Status, self._call("POST", "/seal", counts))

    def result(self, status: Status) -> Iterator[bytes]:
        from protocol.pairs import unpack_page

        offset, more = 0, True
        while more:
            route = f"/pairs?offset={offset}&limit={MAX_PAIRS_PER_PAGE}"
            page = unpack_page(self._call("GET", route, accept=_PACKED))
            if not page or (page[1] and not page[0].content):
                cause = "The linkage unit's pages of pairs do not follow on. Tell its operator."
                raise MismatchError(cause, code="broken-pages")
            pairs, more = page
            if (pairs.graded, pairs.probabilities) != (status.terms.grades, status.terms.probabilities):
                cause = "The linkage unit's grades are not as the terms ask. Tell its operator."
                raise MismatchError(cause, code="no-grades")
            yield pairs.content
            offset += len(pairs.content) // pairs.width

    def _mail_route(self, position: int) -> str:
        return "/handshake"

    def _submission_route(self, submission: int) -> str:
        return ""


def client_for(terms: Terms) -> type[Client]:
    """The client of the routes that serve these terms."""
    return PairsClient if terms.result is Delivery.PAIRS else Client


def check_health(transport: Transport) -> None:
    """Fails unless something that answers as a linkage unit does is at the address."""
    transport.call(Request("GET", "/healthz", {}))


def _request(method: str, path: str, token: str, body: BaseModel | bytes | None, accept: str = "*/*") -> Request:
    """One call under a token. A model is sent as JSON, and bytes as they are."""
    headers = {"Authorization": f"Bearer {token}", "Accept": accept}
    if isinstance(body, BaseModel):
        headers["Content-Type"] = "application/json"
        body = body.model_dump_json().encode()
    elif body is not None:
        headers["Content-Type"] = _PACKED
    return Request(method, path, headers, body or b"")


def _parse(reply: type[_Reply], body: bytes, extra: Literal["ignore"] | None = None) -> _Reply:
    """A reply may have more keys than we know, but not its terms: an owner must have read every one of those."""
    try:
        return reply.model_validate_json(body, extra=extra)
    except ValidationError as error:
        if all(fault["loc"][:1] == ("terms",) for fault in error.errors()):
            cause = "The terms on the linkage unit differ from the invitation's, and cannot be understood."
            raise MismatchError(cause, code="terms-differ") from None
        raise UnreachableError(
            "The server's reply is not one that this release understands.", code="unknown-reply"
        ) from None
