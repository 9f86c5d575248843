"""Reading replies from a linkage unit that may be of a later release.

Whatever a later release adds to a reply is passed over, and a state that it adds is one more state to wait in. Terms
are the exception: an owner who passed over a term would take part in something that it never agreed to.
"""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from data_owner.errors import MismatchError, UnreachableError
from data_owner.reporting import printable
from protocol import messages, studies
from protocol.messages import State
from protocol.studies import StudyState
from protocol.terms import Terms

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
