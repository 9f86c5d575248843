"""One error tree, arranged by what a caller does next. No message holds a cell value, key, token or filter."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any


class PivotlinkError(Exception):
    """A failure, as data: its message gives the cause, `code` names it, and `facts` are what the message tells.

    The code that raises it does not know whether its user types flags or calls functions, so it names neither. The
    face that the user sees looks up the code, and sets `advice` in its own words.
    """

    def __init__(self, *message: object, code: str = "failed", **facts: object) -> None:
        super().__init__(*message)
        self.code = code
        self.facts = facts
        self.advice = ""

    def __str__(self) -> str:
        return f"{super().__str__()} {self.advice}".rstrip()

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would call the constructor with `args`, which not every subclass takes.
        return _blank, (type(self), *self.args), vars(self)


def _blank(kind: type[PivotlinkError], *message: object) -> PivotlinkError:
    return kind.__new__(kind, *message)


class InputError(PivotlinkError):
    """A file, schema, invitation or option must be corrected."""


class Cause(StrEnum):
    """Why the linkage unit refused a request: the `code` of a problem reply."""

    BAD_REQUEST = "bad-request"
    NO_SUCH_ROUTE = "no-such-route"
    WRONG_METHOD = "wrong-method"
    WRONG_VERSION = "wrong-version"
    NO_TOKEN = "no-token"
    WRONG_API_KEY = "wrong-api-key"
    WRONG_PROJECT_OR_TOKEN = "wrong-project-or-token"
    LOCKED_OUT = "locked-out"
    INVITATION_USED = "invitation-used"
    INVITATION_EXPIRED = "invitation-expired"
    OUT_OF_ORDER = "out-of-order"
    CONFLICT = "conflict"
    INVALID = "invalid"
    WRONG_FILTER_LENGTH = "wrong-filter-length"
    POPCOUNT_OUT_OF_BOUNDS = "popcount-out-of-bounds"
    EMPTY_UPLOAD = "empty-upload"
    REPEATED_REF = "repeated-ref"
    INCOMPLETE_UPLOAD = "incomplete-upload"
    TOO_LARGE = "too-large"
    TOO_MANY_RECORDS = "too-many-records"
    TOO_MANY_SUBMISSIONS = "too-many-submissions"
    TOO_MANY_PROJECTS = "too-many-projects"
    TOO_MANY_REQUESTS = "too-many-requests"
    UNSUPPORTED_MEDIA_TYPE = "unsupported-media-type"
    DAMAGED = "damaged"
    DISK_FULL = "disk-full"
    UNAVAILABLE = "unavailable"
    INTERNAL_ERROR = "internal-error"


class RefusedError(PivotlinkError):
    """The linkage unit refused a request, and changed nothing."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail, code=code)
        self.detail = detail


def describe_faults(faults: Iterable[Mapping[str, Any]], *, whole: str = "", unknown_key: str = "") -> str:
    """Pydantic's faults in one line, each with its place and without the offending value.

    `whole` names the place of a fault in the document as a whole. The name of an unknown key is its writer's text:
    where that must not be repeated, `unknown_key` is said in its stead.
    """
    lines = []
    for fault in faults:
        path, message = fault["loc"], fault["msg"].removeprefix("Value error, ")
        if unknown_key and fault["type"] == "extra_forbidden":
            path, message = path[:-1], unknown_key
        if fault["type"] != "default_factory_not_called":  # only a consequence of another fault
            place = ".".join(map(str, path)) or whole
            lines.append(f"{place}: {message}" if place else message)
    return "; ".join(dict.fromkeys(lines))
