"""The routes of a study as methods. Every one is safe to repeat, so every one is retried."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from data_owner.client.replies import StudyStatus, parse, parse_status
from data_owner.client.routes import authorised_call
from data_owner.client.transport import Transport
from data_owner.errors import MismatchError, ProjectEndedError
from protocol.errors import Cause, RefusedError
from protocol.messages import Confirmation, Join, KeyShare
from protocol.studies import (
    KEY_BYTES,
    MAX_KEYS_PER_PAGE,
    Founded,
    Mailbox,
    Seated,
    SubmissionSeal,
    Withdrawals,
    WrappedKey,
)
from protocol.terms import Terms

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
